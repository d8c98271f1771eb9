"""What check_installs.py runs inside each install, in an empty folder: `plain` or `extras`."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import av
import httpx
import numpy as np
import typer.main
from typer.testing import CliRunner

from fedfire.cli.app import app
from fedfire.data.scenes import draw_scene

COMMAND = Path(sys.executable).with_name("fedfire")
PASSWORD = "a password for this check"


def fedfire(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=600)
    if done.returncode != status or re.search(r"Traceback|\w+Warning: ", done.stderr):
        sys.exit(f"fedfire {' '.join(arguments)} exited {done.returncode}:\n{done.stderr}")
    return done


def json_lines(*arguments):
    return [json.loads(line) for line in fedfire(*arguments, "--json").stdout.splitlines()]


def scene(label, seed=3):
    return draw_scene("town", label, np.random.default_rng(seed))


def commands_under(command, words=()):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands_under(inner, (*words, name))


def help_and_mistakes():
    every = list(commands_under(typer.main.get_command(app)))
    assert ("consortium", "init") in every, every
    for words in every:
        done = CliRunner().invoke(app, [*words, "--help"], catch_exceptions=False)
        assert (done.exit_code, "Usage" in done.output) == (0, True), words
    assert version("fedfire") in fedfire("--version").stdout
    assert "--colour" in fedfire("detect", "--colour", status=2).stderr
    assert ".[console]" in fedfire("console", "--state", "state", status=1).stderr
    print(f"{len(every)} pages of help are shown.")


def detect():
    scene("fire").save("fire.jpg")
    scene("neutral").save("quiet.png")
    fire, quiet = json_lines("detect", "fire.jpg", "quiet.png", "--annotate", "marked")
    assert (fire["alarm"], fire["label"], quiet["alarm"]) == (True, "fire", False), (fire, quiet)
    assert any(Path("marked").iterdir())
    print(f"A drawn fire scores {fire['score']:.2f}, and the same town without it is quiet.")


def draw_clip():
    pixels, rng = np.asarray(scene("fire").resize((320, 240)), int), np.random.default_rng(0)
    with av.open("fire.mp4", "w") as container:
        stream = container.add_stream("libx264", 2, width=320, height=240)
        for _ in range(10):
            noisy = (pixels + rng.integers(-4, 5, pixels.shape)).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy)))
        container.mux(stream.encode())
    return "fire.mp4"


def watch(clip):
    events = json_lines("watch", clip, "--state", "state")
    alarms = [event for event in events if event["event"] == "alarm_start"]
    assert alarms, f"{clip} raised no alarm: {events}"
    assert all(Path("state", alarms[0][kept]).stat().st_size for kept in ("snapshot", "clip"))
    print(f"{Path(clip).name} alarms at {alarms[0]['time_s']:.1f} s.")


def train():
    """Two sites, so that the sum is masked."""
    wanted = [("a", "train", "fire"), ("b", "train", "neutral")]
    wanted += [("a", "test", "fire"), ("b", "test", "neutral")]
    for seed, (site, split, label) in enumerate(wanted):
        (folder := Path(site, split, label)).mkdir(parents=True)
        scene(label, seed).save(folder / "picture.jpg")
    (run,) = json_lines("train", "a", "b", "--base", "starter", "--out", "run")
    assert (run["scheme"], run["test"]["pictures"]) == ("masked", 2), run
    assert "<img" in Path("run", "report.html").read_text("utf-8")
    print("Two sites train a model under masks.")


def deliver():
    bodies = {}

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path] = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place = f"127.0.0.1:{server.server_port}"
    Path("watch.toml").write_text(
        f"[[webhook]]\nurl = 'http://{place}/hook'\nsecret = '{PASSWORD}'\n"
        f"[[apprise]]\nurl = 'json://{place}/apprise'\n"
    )
    fedfire("watch", "--config", "watch.toml", "--test-alarm")
    assert bodies.keys() == {"/hook", "/apprise"}, bodies
    print("A test alarm reaches a webhook, and a service through Apprise.")


def serve_console():
    command = [COMMAND, "console", "--state", "state", "--port", "0"]
    environment = os.environ | {"FEDFIRE_CONSOLE_PASSWORD": PASSWORD}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as console:
        try:
            url = console.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=600) as client:
                assert client.get("/alarms").status_code == 401
                assert client.post("/login", data={"password": PASSWORD}).status_code == 303
                alarm = re.search(r'href="(/alarms/\w+)"', client.get("/alarms").text)[1]
                for page in (alarm, "/", "/live", "/model", "/static/live.js"):
                    client.get(page).raise_for_status()
        finally:
            console.terminate()
    print("The console shows the alarm.")


def main(part, clip=None):
    if part == "plain":
        shown = ", ".join(f"{name} {version(name)}" for name in ("av", "onnxruntime", "typer"))
        print(f"Python {platform.python_version()}, {shown}.")
        help_and_mistakes()
        detect()
        watch(clip or draw_clip())
        train()
    else:
        deliver()
        serve_console()


if __name__ == "__main__":
    main(*sys.argv[1:])
