import pytest

from fedfire.data.dataset import load_dataset
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.recipes.solve.features import Features


@pytest.fixture
def picture(scenes):
    return load_dataset([scenes / "town"]).pictures[0]


@pytest.mark.parametrize(
    "harm",
    [
        lambda content, kept: content.replace(kept[:40], bytes(40)),
        lambda content, kept: bytes(4096) + content[4096:],
        lambda content, kept: content[:4096] + bytes(4096) + content[8192:],
        lambda content, kept: content[: len(content) // 2],
        lambda content, kept: content.replace(b"content BLOB", b"cnntent BLOB"),
    ],
)
def test_a_damaged_cache_heals(backbone, picture, tmp_path, monkeypatch, harm):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    kept = Features(Dinov2(backbone)).sample(picture).to_bytes()
    (file,) = tmp_path.glob("*.sqlite")
    content = file.read_bytes()
    file.write_bytes(harm(content, kept))
    assert file.read_bytes() != content
    assert Features(Dinov2(backbone)).sample(picture).to_bytes() == kept
    monkeypatch.delattr("fedfire.recipes.solve.features.open_picture")
    assert Features(Dinov2(backbone)).sample(picture).to_bytes() == kept


def test_a_cache_that_cannot_be_written_costs_only_time(
    backbone, picture, tmp_path, monkeypatch, caplog
):
    expected = Features(Dinov2(backbone)).sample(picture).to_bytes()
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "file" / "cache"))
    features = Features(Dinov2(backbone))
    assert features.prepare([picture]) == []
    assert features.sample(picture).to_bytes() == expected
    assert caplog.text.count("FEDFIRE_CACHE") == 1
