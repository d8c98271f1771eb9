import onnx
import pytest

from fedfire import Detector
from fedfire.errors import ModelError


def test_an_export_cannot_have_other_files_read(tmp_path):
    tensor = onnx.TensorProto(name="t", data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="keys")
    node = onnx.helper.make_node("Constant", [], ["features"], value=tensor)
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "graph", [], []))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="refers to other files"):
        Detector(tmp_path / "model.onnx")
