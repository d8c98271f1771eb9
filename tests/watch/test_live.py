"""Live cameras: real RTSP and HTTP servers, and a real `fedfire watch`."""

import base64
import itertools
import json
import os
import re
import signal
import socketserver
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from fedfire.watch.capture.errors import StreamError
from fedfire.watch.capture.streams import frames_from
from fedfire.watch.events.store import EventStore
from fedfire.watch.pipeline.close_ups import CloseUp
from tests.support import services
from tests.support.live import watching
from tests.support.moving import flickering
from tests.support.runs import COMMAND
from tests.support.services import (
    PASSWORD,
    RTSP_PASSWORD,
    SECRET,
    WebServer,
    eventually,
    free_port,
    publisher,
    subscribed,
)
from tests.support.views import FIRE, ByColour, camera, colour_predictor, film, jpeg

BLOB = (FIRE, 0.25, 0.25, 0.25)


@pytest.fixture(scope="module")
def rtsp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rtsp")
    film(folder / "raw.mp4", 8, lambda t: flickering(*BLOB, round(10 * t)), fps=10)
    services.ffmpeg("-i", folder / "raw.mp4", "-g", 5, "-bf", 0, "-crf", 10, folder / "fire.mp4")
    with services.rtsp_server(folder) as server:
        server.clip = folder / "fire.mp4"
        server.url = lambda path: f"rtsp://viewer@127.0.0.1:{server.port}/{path}"
        yield server


def http_camera(request):
    login = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
    if request.headers["authorization"] != f"Basic {login}":
        return request.reply(401, www_authenticate='Basic realm="camera"')
    if request.path == "/snapshot.jpg":
        return request.reply(200, jpeg(BLOB), content_type="image/jpeg")
    request.reply(200, content_type="multipart/x-mixed-replace; boundary=frame")
    for number in itertools.count():
        content = (
            jpeg(BLOB) if request.path == "/fire" else jpeg(((0, 0, 0), number % 7 / 10, 0, 0.3))
        )
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(content)}\r\n\r\n"
        request.wfile.write(head.encode() + content + b"\r\n")
        time.sleep(0.1)
    return None


def test_cameras_that_are_down_killed_or_stalled_recover_while_the_others_carry_on(
    rtsp, monkeypatch, caplog
):
    monkeypatch.setattr("fedfire.watch.pipeline.health.LOST_S", 5)
    monkeypatch.setattr("fedfire.watch.capture.streams.TIMEOUT_S", 4)
    names = ["steady", "down", "killed", "stalled"]
    publishers = {name: publisher(rtsp, name, rtsp.clip) for name in names}
    cameras = [camera(rtsp.url(name), name, RTSP_PASSWORD) for name in names]
    cameras.append(camera(rtsp.url("steady"), "locked", f"wrong{PASSWORD}"))
    with ExitStack() as stack:
        for name in names:
            stack.callback(publishers[name].stop)
            if name != "down":
                publishers[name].start()
        said, _ = stack.enter_context(watching(cameras))

        def comes_to(name, kind):
            return eventually(lambda: said(name) and said(name)[-1].kind == kind and said(name)[-1])

        assert all(comes_to(name, "alarm_start") for name in ("steady", "killed", "stalled"))
        publishers["killed"].stop()
        publishers["stalled"].process.send_signal(signal.SIGSTOP)
        assert {comes_to(name, "alarm_end").reason for name in ("killed", "stalled")} == {
            "camera blind"
        }
        assert comes_to("down", "fault_start").reason == "it has no stream at that path"
        assert comes_to("locked", "fault_start").label == "lost"
        for name in names[1:]:
            publishers[name].stop()
            publishers[name].start()
        assert all(comes_to(name, "alarm_start") for name in names)
        assert [each.kind for each in said("steady")].count("alarm_start") == 1
        eventually(
            lambda: (
                "locked at" in caplog.text and "refuses the user name or password" in caplog.text
            )
        )
    assert not [part for part in ("ss#w", "ss%23w") if part in caplog.text]


def test_an_rtsp_server_gets_a_password_with_a_colon_letter_for_letter():
    heard = []

    class Challenge(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                heard.append(line.strip())
                if line.startswith(b"CSeq"):
                    self.wfile.write(
                        b"RTSP/1.0 401 No\r\n" + line + b'WWW-Authenticate: Basic realm="r"\r\n\r\n'
                    )

    with socketserver.TCPServer(("127.0.0.1", 0), Challenge) as server:
        thread = threading.Thread(target=lambda: (server.handle_request(), server.server_close()))
        thread.start()
        with pytest.raises(StreamError, match="password"):
            next(
                frames_from(
                    camera(f"rtsp://viewer:{PASSWORD}@127.0.0.1:{server.server_address[1]}/a")
                )
            )
        thread.join()
    assert b"Authorization: Basic " + base64.b64encode(f"viewer:{PASSWORD}".encode()) in heard


def test_mjpeg_and_snapshot_cameras_behind_a_password():
    with WebServer(http_camera) as server:
        paths = ("fire", "snapshot.jpg")
        cameras = [
            camera(f"http://viewer:{PASSWORD}@{server.place}/{path}", path) for path in paths
        ]
        with watching(cameras) as (said, _):
            eventually(lambda: all(map(said, paths)))
            assert {said(path)[0].kind for path in paths} == {"alarm_start"}


@contextmanager
def overloaded(monkeypatch, gives_places):
    """Four busy cameras share one slow worker. Gives the looks once the fault is reported."""

    class Slow(ByColour):
        def infer(self, image):
            time.sleep(0.25)
            return super().infer(image)

    monkeypatch.setattr("fedfire.watch.scheduler._OVERLOAD_S", 0)
    monkeypatch.setattr("fedfire.watch.scheduler.cores", lambda: 1)
    predictor = type(colour_predictor())(colour_predictor().card, Slow(gives_places))
    with WebServer(http_camera) as server:
        source = f"http://viewer:{PASSWORD}@{server.place}/busy"
        cameras = [camera(source, name, rate=5) for name in "abcd"]
        with watching(cameras, predictor) as (said, looks):
            eventually(lambda: said(None) and len(looks) >= 12)
            yield looks
            # Asking also raises the error of any thread that has died meanwhile.
            assert said(None)[0].label == "overload"
            assert re.search(r"should be \([a-d] \d+\.\d times", said(None)[0].reason)


def test_under_overload_all_slow_down_alike_on_their_newest_frames_and_it_is_said(monkeypatch):
    # With no heat map there are no close-ups, so every camera asks for the same number of turns.
    with overloaded(monkeypatch, gives_places=False) as looks:
        eventually(lambda: len(looks) >= 32)
    turns = Counter(look.camera for look in looks[-20:])
    assert max(turns.values()) - min(turns[name] for name in "abcd") <= 2
    # Frames queued in order would fall further behind with each look.
    assert looks[-1].detections.time_s - looks[-20].detections.time_s > 19 * 0.25 / 2


def test_under_overload_every_camera_still_gets_close_ups_and_whole_frames(monkeypatch):
    def fewest(looks):
        scored = Counter(
            (look.camera, isinstance(region, CloseUp))
            for look in looks
            for region in look.detections.regions
        )
        return min(scored[pair] for pair in itertools.product("abcd", (False, True)))

    with overloaded(monkeypatch, gives_places=True) as looks:
        first = len(looks)
        eventually(lambda: fewest(looks[first:]) >= 2 or len(looks) >= first + 60)
    assert fewest(looks[first:]) >= 2


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
def test_every_alarm_arrives_though_all_was_down_and_the_watch_was_killed(
    rtsp, solved, backbone, tmp_path
):
    hook, mqtt, metrics = free_port(), free_port(), free_port()
    (tmp_path / "watch.toml").write_text(f"""
        model = '{solved.model}'
        backbone = '{backbone}'
        metrics = {metrics}
        heartbeat = "http://127.0.0.1:{hook}/alive"
        heartbeat_s = 1
        [[camera]]
        name = "yard"
        source = "{rtsp.url("yard")}"
        password = "${{YARD}}"
        sensitivity = 3
        [[webhook]]
        url = "http://127.0.0.1:{hook}/in"
        secret = "${{SECRET}}"
        [[mqtt]]
        host = "127.0.0.1"
        port = {mqtt}
    """)
    state = tmp_path / "state"
    out, errors = tmp_path / "out.jsonl", tmp_path / "errors.txt"

    @contextmanager
    def watch(how):
        command = [*COMMAND, "watch", "--config", tmp_path / "watch.toml", "--json", "--verbose"]
        secrets = {"YARD": RTSP_PASSWORD, "SECRET": SECRET}
        with out.open("ab") as stdout, errors.open("ab") as stderr:
            process = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env=os.environ | secrets
            )
        try:
            yield lambda: process.poll() is None or pytest.fail(errors.read_text())
        finally:
            process.send_signal(how)
            assert process.wait(60) == (-how if how == signal.SIGKILL else 0)

    def raised():
        return [e for e in map(json.loads, out.read_text().splitlines()) if "alarm" in e["event"]]

    with publisher(rtsp, "yard", rtsp.clip):
        with watch(signal.SIGKILL) as is_running:
            eventually(lambda: is_running() and raised())
            eventually(lambda: any(e.is_alarm for _, e in EventStore(state, 2**30).owed()))
        with (
            services.broker(tmp_path, mqtt),
            subscribed(mqtt) as (_, heard),
            watch(signal.SIGTERM) as is_running,
        ):
            eventually(lambda: is_running() and len(raised()) >= 3)
            ids = {event["id"] for event in raised()}
            with WebServer(port=hook) as server:
                eventually(lambda: ids <= {each.headers["fedfire-id"] for each in server.seen})
                eventually(lambda: "/alive" in {each.path for each in server.seen})
            eventually(
                lambda: (
                    ids
                    <= {
                        json.loads(text)["id"] for topic, text in heard if topic == "fedfire/events"
                    }
                )
            )
            page = httpx.get(f"http://127.0.0.1:{metrics}/metrics", trust_env=False).text
    first, ended, again = raised()[:3]
    assert (ended["incident"], ended["reason"]) == (first["id"], "watch restarted")
    assert (again["event"], raised()[-1]["reason"]) == ("alarm_start", "watch stopped")
    assert 'fedfire_alarm{camera="yard"} 1.0' in page
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    seen = b"".join(
        [*written, repr(heard).encode(), page.encode(), *(each.body for each in server.seen)]
    )
    assert not [secret for secret in (b"ss#w", b"ss%23w", SECRET.encode()) if secret in seen]
