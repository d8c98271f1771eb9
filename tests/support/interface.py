"""All that a user's program can rely on, as JSON: python -m tests.support.interface FOLDER.

It uses nothing but the commands and the four public names, so it runs against any release. FOLDER
gets the runs, and its `cache` is the feature cache.
"""

import inspect
import json
import os
import pkgutil
import shutil
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import av
import typer
from PIL import Image
from typer.testing import CliRunner

import fedfire
from fedfire.cli.app import app
from tests.support.backbone import write_tiny_dinov2

_TESTS = Path(__file__).parents[1]
_MODEL = ("--model", "run", "--backbone", "backbone")
_EVERY_WATCH_SETTING = """
model = "run"
backbone = "backbone"
state = "state"
quota_mb = 50
heartbeat = "http://127.0.0.1:9/unused"
heartbeat_s = 30
metrics = 9

[[camera]]
name = "yard"
source = "clip.mp4"
sensitivity = 3
night_sensitivity = 3
rate = 4
masks = ["0,0 0.1,0 0,0.1"]
persist_s = 0.5
clear_s = 5
repeat_s = 60
frozen_s = 30
ca_file = "clip.mp4"

[[jsonl]]
name = "log"
path = "events.jsonl"
"""


def flags_of(command, name="fedfire"):
    """Each command's arguments and options, with what they take and their defaults."""
    found = {
        name: {
            " ".join([*each.opts, *each.secondary_opts]): [
                each.type.name,
                each.nargs,
                each.multiple,
                each.required,
                each.default,
            ]
            for each in command.params
        }
    }
    for own, below in getattr(command, "commands", {}).items():
        found |= flags_of(below, f"{name} {own}")
    return found


def parameters_of(function):
    """The kind of each, and its default."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name: [each.kind.name, repr(each.default)] for each in parameters}


def routes():
    pages = import_module("fedfire.console.pages")
    modules = (f"{pages.__name__}.{each.name}" for each in pkgutil.iter_modules(pages.__path__))
    return {
        f"{method} {route.path}": True
        for module in modules
        for route in import_module(module).routes.routes
        for method in route.methods
    }


def printed(*arguments):
    done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_clip(file, image):
    with av.open(file, "w") as container:
        stream = container.add_stream("mpeg4", 2, width=image.width, height=image.height)
        for _ in range(8):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def write_inputs():
    """Nine pictures to train on, with boxes on the fires; one to validate; two to test."""
    data = shutil.copytree(_TESTS / "fixtures" / "v1" / "data", Path("data"))
    rows = ["path,label,site,split,x0,y0,x1,y1"]
    for file in sorted(data.glob("*/train/*/0.png")):
        box = "0.25,0.25,0.75,0.75" if file.parent.name == "fire" else ",,,"
        rows.append(f"{file.as_posix()},{file.parent.name},{file.parts[1]},train,{box}")
    for site, label, split in [
        ("town", "neutral", "val"),
        ("town", "fire", "test"),
        ("forest", "neutral", "test"),
    ]:
        rows.append(f"data/{site}/test/{label}/0.png,{label},{site},{split},,,,")
    Path("pictures.csv").write_text("\n".join(rows))
    write_clip("clip.mp4", Image.open(data / "town/test/fire/0.png").resize((160, 120)))
    Path("clips.csv").write_text("path,label,onset_s\nclip.mp4,fire,0")
    Path("watch.toml").write_text(_EVERY_WATCH_SETTING)
    write_tiny_dinov2(Path("backbone"))


def interface():
    """`exact` must stay as it is. Of `shapes`, whose numbers vary by processor, the keys must."""
    write_inputs()
    keys = ("--rsa-bits", "1024", "--insecure-paper-parameters")
    (trained,) = printed("train", "pictures.csv", "--out", "run", "--backbone", "backbone", *keys)
    settings = json.loads(Path("run/settings.json").read_text())["settings"]
    detector = fedfire.Detector("run", backbone="backbone")
    picture = "data/town/test/fire/0.png"
    exact = {
        "flags": flags_of(typer.main.get_command(app)),
        "routes": routes(),
        "python": {
            "names": dict.fromkeys(fedfire.__all__, True),
            "train": parameters_of(fedfire.train),
            "evaluate": parameters_of(fedfire.evaluate),
            "Detector": parameters_of(fedfire.Detector),
            "detect": parameters_of(detector.detect),
            "classes": detector.classes,
        },
        "settings": settings | {"backbone": None, "threads": None},
        "inspect": printed("inspect", "pictures.csv"),
        "test": trained["test"],
        "evaluate": printed("evaluate", "pictures.csv", *_MODEL),
    }
    shapes = {
        "train": trained,
        "record": json.loads(Path("run/record.json").read_text()),
        "detect": printed("detect", picture, "missing.jpg", "--annotate", "marked", *_MODEL),
        "detected": asdict(detector.detect(picture)),
        "export": printed("export", "--out", "model.onnx", *_MODEL),
        "watch": printed("watch", "--config", "watch.toml"),
        "clips": printed("evaluate", "clips.csv", *_MODEL),
    }
    return {"exact": exact, "shapes": shapes}


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    os.environ["FEDFIRE_CACHE"] = "cache"
    Path("interface.json").write_text(json.dumps(interface(), indent=1, default=str) + "\n")
