"""Small sets of pictures and label files, written in a line."""

from PIL import Image

from fedfire.data.dataset import load_dataset
from tests.support.layouts import put


def read_set(root, pictures, files=(), class_map=None, data=""):
    """`pictures` are paths with spaces between them. Each is 200 by 100 and its own grey."""
    for shade, picture in enumerate(pictures.split()):
        Image.new("L", (200, 100), 10 * shade).save(put(root / picture, ""))
    for name, text in dict(files).items():
        put(root / name, text)
    return load_dataset([root / data], class_map)


def seen(dataset):
    return {p.path.name: (p.label, *p.boxes) for p in dataset.pictures}
