"""How far an export, run by ONNX Runtime alone, is from the product's whole-frame scores."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import in_split
from fedfire.detector.export import export
from fedfire.detector.opener import open_model
from fedfire.model.onnx.runtime import open_session
from fedfire.parallel import parallel_map

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--pictures", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export(options.model, Path(folder, "fire.onnx"))
        session = open_session(Path(folder, "fire.onnx").read_bytes())
    predictor = open_model(options.model)

    def gap(picture):
        with Image.open(picture.path) as image:
            (score,) = session.run(["score"], {"picture": np.asarray(image.convert("RGB"))})
        return abs(score - predictor.infer(open_picture(picture)).score)

    test = sorted(in_split(load_dataset([options.data]).pictures, "test"), key=lambda p: p.digest)
    gaps = list(parallel_map(gap, test[: options.pictures]))
    print(f"The scores of {len(gaps)} pictures differ by at most {max(gaps):.1e}.")
