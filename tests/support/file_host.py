"""A web server on loopback that serves a folder, with ranges, and misbehaves on demand."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote


class Clock:
    """It moves only when a download pauses, and then by the whole pause at once."""

    def __init__(self):
        self._now_s = 0.0

    def monotonic(self):
        return self._now_s

    def install(self, monkeypatch):
        clock = self

        class Condition(threading.Condition):
            def wait(self, timeout=None):
                if timeout is None:
                    return super().wait()
                clock._now_s += timeout
                return False

        limiter = "fedfire.data.download.rate_limit"
        monkeypatch.setattr(f"{limiter}.time", self)
        monkeypatch.setattr(f"{limiter}.threading", SimpleNamespace(Condition=Condition))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            server.asked.append(self.path)
            server.times.append(server.clock.monotonic())
            server.ranges.append(self.headers["Range"])
            answer = server.script.pop(0) if server.script else serving()
        with suppress(ConnectionError):
            answer(self)

    do_HEAD = do_GET

    def reply(self, status, headers, body=b"", sent=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])


def serving(sent=None, ranges=True):
    """It hangs up after `sent` bytes."""

    def answer(handler):
        file, headers = handler.server.folder / unquote(handler.path[1:]), handler.server.headers
        if not file.is_file():
            return handler.reply(404, {})
        content = file.read_bytes()
        if not (ranges and handler.headers["Range"]):
            return handler.reply(200, headers, content, sent)
        start, size = int(handler.headers["Range"].removeprefix("bytes=")[:-1]), len(content)
        if start >= size:
            return handler.reply(416, {})
        part = {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
        return handler.reply(206, headers | part, content[start:], sent)

    return answer


def refusing(status, **headers):
    return lambda handler: handler.reply(status, {k.replace("_", "-"): headers[k] for k in headers})


@contextmanager
def file_host(folder, monkeypatch):
    """`script` holds the answers to the next requests. `asked`, `times` and `ranges` note each.

    The times are by a `Clock`, which the downloads use too.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.clock = Clock()
    server.clock.install(monkeypatch)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
    server.asked, server.times, server.ranges, server.script, server.headers = [], [], [], [], {}
    server.lock, server.ended = threading.Lock(), threading.Event()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.ended.set()
        server.shutdown()
        server.server_close()
