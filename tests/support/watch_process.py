"""A real `fedfire watch` process, with cameras, webhooks and a disk that fail on demand."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from tests.support.runs import COMMAND
from tests.support.services import SECRET, WebServer, eventually, program
from tests.support.views import FIRE, jpeg

_ROOT = Path(__file__).parents[2]
_FSYNC_SHIM = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
#define BLOCKING(name) int name(int file) { \\
    while (!access(getenv("FSYNC_BLOCKS_WHILE"), F_OK)) usleep(20000); \\
    return ((int (*)(int)) dlsym(RTLD_NEXT, #name))(file); }
BLOCKING(fsync)
BLOCKING(fdatasync)
"""


def drawn_picture(name, is_burning, number):
    passer_by = ((0, 0, 0), 0.6 + number % 7 / 30, 0.5, 0.1)
    return jpeg(passer_by, *[(FIRE, 0.25, 0.25, 0.25)] * is_burning)


class Cameras(WebServer):
    """MJPEG at /NAME. `links` may make one `down`, `stalled`, `garbage` or `damaged`."""

    def __init__(self, picture=drawn_picture, fps=5):
        self.burning, self.links = set(), {}
        self._picture, self._fps, self._is_closed = picture, fps, False
        self.request_queue_size = 256
        super().__init__(self._stream)

    def __exit__(self, *_):
        self._is_closed = True
        super().__exit__()

    def table(self, name, settings=""):
        return f'[[camera]]\nname = "{name}"\nsource = "http://{self.place}/{name}"\n{settings}\n'

    def _stream(self, request):
        name, chance = request.path[1:], random.Random(request.path)
        if self.links.get(name) == "down":
            request.reply(503)
            return
        request.reply(200, content_type="multipart/x-mixed-replace; boundary=frame")
        while (link := self.links.get(name)) != "down" and not self._is_closed:
            content = self._picture(name, name in self.burning, int(time.monotonic() * self._fps))
            if link == "garbage":
                content = chance.randbytes(len(content))
            elif link == "damaged":
                content = content[: chance.randrange(len(content) // 8, len(content) // 4)]
            if link != "stalled":
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(content)}"
                request.wfile.write(f"{head}\r\n\r\n".encode() + content + b"\r\n")
            time.sleep(1 / self._fps - time.monotonic() % (1 / self._fps))


class Receiver(WebServer):
    """A webhook that answers with `status`. At 102 it says so again and again, and never more."""

    def __init__(self, status=200):
        self.status, self.heartbeats = status, 0
        self.events = []
        """Each event that it has accepted, with the time of its arrival as `arrived_s`."""
        super().__init__(self._answer)

    def table(self, name):
        return f'[[webhook]]\nname = "{name}"\nurl = "http://{self.place}"\nsecret = "{SECRET}"\n'

    def has(self, event, **fields):
        return matching(self.events, event, **fields)

    def _answer(self, request):
        if (status := self.status) == 102:
            while True:
                request.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
                time.sleep(0.5)
        if request.command == "GET":
            self.heartbeats += 1
        elif status == 200:
            self.events.append(json.loads(request.body) | {"arrived_s": time.time()})
        request.reply(status)


def matching(events, event, **fields):
    wanted = (fields | {"event": event}).items()
    return [each for each in list(events) if wanted <= each.items()]


def seconds_of(event):
    return datetime.fromisoformat(event["utc"]).timestamp()


class WatchProcess:
    """With `timers`, those constants are replaced and red is taken for fire. With None, it is the
    product as it is installed. `prefix` goes before the command."""

    def __init__(self, folder, config, timers=None, prefix=()):
        folder.mkdir(exist_ok=True)
        self.folder, self.state, self.process = folder, folder / "state", None
        self._environment = {"FSYNC_BLOCKS_WHILE": str(folder / "fsync-blocks")}
        (folder / "watch.toml").write_text(config)
        launcher = [sys.executable, "-m", "tests.support.colour_watch", json.dumps(timers)]
        self._command = [*prefix, *(COMMAND if timers is None else launcher)]

    def with_fsync_shim(self):
        shim = self.folder / "fsync.so"
        compiling = [program("cc"), "-shared", "-fPIC", "-x", "c", "-", "-o", shim, "-ldl"]
        subprocess.run(compiling, input=_FSYNC_SHIM.encode(), check=True)
        self._environment["LD_PRELOAD"] = str(shim)
        return self

    @contextmanager
    def fsync_blocked(self):
        (flag := self.folder / "fsync-blocks").touch()
        try:
            yield
        finally:
            flag.unlink()

    @contextmanager
    def database_held(self):
        with closing(sqlite3.connect(self.state / "events.sqlite", timeout=90)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM events").fetchone()
            yield

    def start(self):
        command = [*self._command, "watch", "--config", self.folder / "watch.toml", "--json"]
        with (self.folder / "out").open("ab") as out, (self.folder / "errors").open("ab") as errors:
            self.process = subprocess.Popen(
                command, stdout=out, stderr=errors, cwd=_ROOT, env=os.environ | self._environment
            )
        return self

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(90)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    @property
    def errors(self):
        return (self.folder / "errors").read_text()

    @property
    def shown(self):
        return list(map(json.loads, (self.folder / "out").read_text().split("\n")[:-1]))

    def stored(self):
        """Empty while the database is busy, or has yet to be made."""
        address = f"{(self.state / 'events.sqlite').as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=0.2)) as db:
                return [json.loads(text) for (text,) in db.execute("SELECT json FROM events")]
        except sqlite3.OperationalError:
            return []

    def status(self):
        file = self.state / "live" / "status.json"
        return json.loads(file.read_text()) if file.exists() else {"cameras": []}

    def until(self, condition, **patience):
        def checked():
            assert self.process.poll() is None, self.errors
            return condition()

        return eventually(checked, **patience)

    def until_well(self, name):
        """The status is a new one, and calls that camera well."""
        since_s = time.time()

        def is_well():
            status = self.status()
            well = [each["name"] for each in status["cameras"] if not each["fault"]]
            return name in well and status["utc_s"] > since_s

        self.until(is_well, within_s=300)
