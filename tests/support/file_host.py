"""A web server on loopback that serves a folder, with ranges, and misbehaves on demand."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            server.asked.append(self.path)
            server.times.append(time.monotonic())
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
def file_host(folder):
    """`script` holds the answers to the next requests. `asked`, `times` and `ranges` note each."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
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
