"""HTTP cameras: sloppy MJPEG, certificates, logins, and streams that stop making sense."""

import base64
import io
import random
import threading
import time
from contextlib import closing

import pytest
from PIL import Image

from fedfire.data.video import upright
from fedfire.watch.capture.capture_thread import CaptureThread
from fedfire.watch.capture.errors import StreamError
from fedfire.watch.capture.streams import frames_from
from tests.support.cameras import Certificate, DigestCheck, SecureWebServer, first_frames
from tests.support.services import PASSWORD, WebServer, eventually, ffmpeg
from tests.support.views import camera, jpeg, view

MULTIPART = "multipart/x-mixed-replace; boundary=frame"
HEAD = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


def with_thumbnail(picture):
    Image.new("RGB", (8, 8)).save(small := io.BytesIO(), "JPEG")
    segment = b"\xff\xe2" + (2 + small.tell()).to_bytes(2) + small.getvalue()
    return picture[:2] + segment + picture[2:]


PARTS = {
    "sound": lambda picture: HEAD % len(picture) + picture + b"\r\n",
    "boundary after": lambda picture: picture + b"\r\n" + HEAD % len(picture),
    "no boundary first": lambda picture: b"Content-Type: image/jpeg\n\n" + picture + b"\n--frame\n",
    "wrong length": lambda picture: HEAD % 99 + picture,
    "another boundary": lambda picture: b"\r\n\r\nipcamera\r\nX-Time: 1\r\n\r\n" + picture,
    "thumbnail": lambda picture: HEAD % 0 + with_thumbnail(picture) + bytes(7),
}


@pytest.mark.parametrize("path", ["video", "mjpg/video.jpg"])
@pytest.mark.parametrize("part", PARTS)
def test_each_picture_of_any_mjpeg_is_given_before_the_next_is_sent(part, path):
    taken = threading.Semaphore(0)

    def answer(request):
        request.reply(200, content_type=MULTIPART)
        for _ in range(3):
            request.wfile.write(PARTS[part](jpeg()))
            taken.acquire(timeout=60)

    with WebServer(answer) as server:
        sizes = []
        for frame, _ in frames_from(camera(f"http://{server.place}/{path}")):
            sizes.append(upright(frame).size)
            taken.release()
    assert sizes == [(160, 120)] * 3


def test_pictures_are_found_however_the_bytes_are_cut_up():
    from fedfire.watch.capture.mjpeg import pictures_in

    Image.fromarray(view()).save(progressive := io.BytesIO(), "JPEG", progressive=True)
    pictures = [with_thumbnail(jpeg()), jpeg()[:3000], progressive.getvalue(), jpeg()[:-2]]
    stream, chance = b"junk\xff" + b"".join(pictures), random.Random(0)
    for pieces in (1, 50, len(stream)):
        cuts = [0, *sorted(chance.sample(range(1, len(stream)), pieces - 1)), len(stream)]
        assert list(pictures_in(map(stream.__getitem__, map(slice, cuts, cuts[1:])))) == pictures
    with pytest.raises(StreamError, match="32 MiB"):
        list(pictures_in([jpeg()[:3000], *[bytes(2**20)] * 33]))


@pytest.mark.parametrize("name", ["a.png", "a.mp4", "a.flv", "a.mkv", "a.h264", "a.ts"])
def test_other_formats_are_read_under_any_name(tmp_path, name):
    length = ["-frames:v", 1 if name == "a.png" else 50]
    ffmpeg("-f", "lavfi", "-i", "testsrc=160x120", *length, file := tmp_path / name)
    content = file.read_bytes()
    with WebServer(lambda r: r.reply(200, content, content_length=len(content))) as server:
        assert first_frames(camera(f"http://{server.place}/live image.jpg"))[0].width == 160


def behind_basic(request):
    login = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
    if request.headers["authorization"] != f"Basic {login}":
        return request.reply(401, www_authenticate='Basic realm="camera"')
    return request.reply(200, jpeg())


@pytest.mark.parametrize("setting", ["ca_file", "fingerprint"])
def test_only_the_pinned_certificate_gets_a_request_on_any_connection(tmp_path, setting):
    own, other = (Certificate(tmp_path / f"{name}.pem", expired=True) for name in "ab")
    pin = {setting: own.file if setting == "ca_file" else own.fingerprint}

    def changing(request):
        server.certificate = other
        behind_basic(request)

    with SecureWebServer(behind_basic, own) as server:
        assert first_frames(camera(f"https://viewer@{server.place}/a", password=PASSWORD, **pin))
    with SecureWebServer(changing, own) as server:
        pinned = camera(f"https://viewer@{server.place}/a", password=PASSWORD, **pin)
        with pytest.raises(StreamError, match=f"certificate is not.*{other.fingerprint}"):
            first_frames(pinned)
    assert [request.headers["authorization"] for request in server.seen] == [None]


def test_an_authority_vouches_only_for_the_name_that_it_signed(tmp_path):
    authority = Certificate(tmp_path / "ca.pem")
    signed = Certificate(tmp_path / "signed.pem", "localhost", authority)
    with SecureWebServer(lambda request: request.reply(200, jpeg()), signed) as server:
        named = f"https://localhost:{server.server_port}/a"
        assert first_frames(camera(named, ca_file=authority.file))
        for source, trust in [(named, None), (f"https://{server.place}/a", authority.file)]:
            with pytest.raises(StreamError, match="not trusted"):
                first_frames(camera(source, ca_file=trust))
    assert len(server.seen) == 1


def test_a_redirect_keeps_the_login_on_its_host_and_never_leaves_https(tmp_path):
    def answer(request):
        moves = {"/old": "/a", "/away": f"//localhost:{server.server_port}/a"}
        if to := (moves | {"/plain": f"http://{server.place}/a"}).get(request.path):
            return request.reply(302, location=to)
        return behind_basic(request)

    own = Certificate(tmp_path / "own.pem")
    with SecureWebServer(answer, own) as server:
        base, how = f"https://viewer@{server.place}", {"password": PASSWORD, "ca_file": own.file}
        assert first_frames(camera(f"{base}/old", **how))
        for path, cause in [("away", "asks for a user name"), ("plain", "not https")]:
            with pytest.raises(StreamError, match=cause):
                first_frames(camera(f"{base}/{path}", **how))


def behind(check):
    def answer(request):
        if check.admits("GET", request.path, request.headers["authorization"]):
            return request.reply(200, jpeg())
        return request.reply(
            401, www_authenticate=", ".join(['Basic realm="r"', *check.challenges])
        )

    return answer


@pytest.mark.parametrize(
    ("offered", "qop"),
    [
        (["SHA-256"], True),
        (["SHA-256-sess"], True),
        (["SHA-512-256"], True),
        (["BLAKE2", "SHA-256", "MD5"], True),
        (["MD5"], False),
    ],
)
def test_digest_logins(offered, qop):
    with WebServer(behind(check := DigestCheck(*offered, qop=qop))) as server:
        assert first_frames(camera(f"http://viewer@{server.place}/a?b=c", password=PASSWORD))
        with pytest.raises(StreamError, match="refuses the user name or password"):
            first_frames(camera(f"http://viewer@{server.place}/a", password="wrong"))
    assert check.failures == 1


def test_a_login_of_an_unknown_kind_is_not_called_a_wrong_password():
    with WebServer(behind(DigestCheck("BLAKE2"))) as server:
        locked = camera(f"http://viewer@{server.place}/a", password=PASSWORD)
        with pytest.raises(StreamError, match="kind of login"):
            first_frames(locked)
    assert len(server.seen) == 1


class Hours:
    """In place of a feed's `stopped`: each wait passes at once, until the time is up."""

    def __init__(self, hours):
        self.now_s, self._end_s = 0, 3600 * hours

    def is_set(self):
        return self.now_s >= self._end_s

    def wait(self, seconds):
        self.now_s += max(seconds, 0)


def test_a_wrong_password_is_tried_too_seldom_for_a_lockout():
    with WebServer(behind(check := DigestCheck("MD5"))) as server:
        feed = CaptureThread(camera(f"http://viewer:wrong@{server.place}/a"), print)
        feed.run(Hours(72 / 3600))
        assert (check.failures, feed.refused) == (2, True)


def test_a_password_that_becomes_right_is_taken_up():
    hours, tried_s, seen = Hours(1), [], []

    def answer(request):
        if hours.now_s > 2000:
            return behind_basic(request)
        tried_s.extend([hours.now_s] * ("authorization" in request.headers))
        return request.reply(401, www_authenticate='Basic realm="camera"')

    def see(frame, lag_s):
        seen.append((hours.now_s, feed.refused, feed.cause))
        hours.wait(3600)

    with WebServer(answer) as server:
        locked = camera(f"http://viewer@{server.place}/a", password=PASSWORD)
        (feed := CaptureThread(locked, see, lambda: hours.now_s)).run(hours)
    assert (tried_s, seen) == ([0, 60, 360], [(2160, False, None)])


@pytest.mark.parametrize(("login", "refusals"), [("", 3), ("viewer:secret@", 1)])
def test_a_passing_refusal_that_can_lock_nothing_out_costs_seconds(login, refusals):
    hours, seen_s = Hours(20 / 3600), []

    def answer(request):
        request.reply(*[403] if 1 < len(server.seen) <= 1 + refusals else [200, jpeg()])

    with WebServer(answer) as server:
        busy = camera(f"http://{login}{server.place}/a", rate=0.2)
        CaptureThread(busy, lambda *_: seen_s.append(hours.now_s), lambda: hours.now_s).run(hours)
    assert seen_s[1] < 10


def run_until(feeds, condition):
    stopped = threading.Event()
    threads = [threading.Thread(target=feed.run, args=[stopped]) for feed in feeds]
    for thread in threads:
        thread.start()
    try:
        eventually(condition)
    finally:
        stopped.set()
        for thread in threads:
            thread.join()


def test_the_channels_of_one_recorder_do_not_lock_it_together(monkeypatch):
    monkeypatch.setattr("fedfire.watch.capture.lockout._TURN_S", 60)
    with WebServer(behind(check := DigestCheck("MD5"))) as server:
        cameras = [camera(f"http://viewer:wrong@{server.place}/{n}") for n in range(12)]
        feeds = [CaptureThread(each, print, lambda: 0) for each in cameras]
        run_until(feeds, lambda: all(feed.refused for feed in feeds))
    assert check.failures == 2


def test_one_refused_channel_does_not_keep_out_the_others():
    def answer(request):
        if request.path == "/0":
            return request.reply(401, www_authenticate='Basic realm="camera"')
        return behind_basic(request)

    seen = set()
    with WebServer(answer) as server:
        cameras = [camera(f"http://viewer@{server.place}/{n}", password=PASSWORD) for n in range(3)]
        feeds = [CaptureThread(c, lambda *_, c=c: seen.add(c.source), lambda: 0) for c in cameras]
        run_until(feeds, lambda: feeds[0].refused and len(seen) == 2)


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    folder, video = tmp_path_factory.mktemp("streams"), "-f lavfi -i testsrc={}:r=10:d=3 -g 5 -bf 0"
    for name, how in {
        "h264": video.format("160x120") + " -c:v libx264",
        "h265": video.format("128x96") + " -c:v libx265 -x265-params log-level=none:pools=none",
        "mpeg2": video.format("128x96") + " -c:v mpeg2video",
        "sound": "-f lavfi -i sine=d=1 -streamid 0:300",
    }.items():
        ffmpeg(*how.split(), folder / f"{name}.ts")
    return {file.stem: file.read_bytes() for file in folder.iterdir()}


def without_end(first, then):
    def answer(request):
        request.reply(200, first)
        while True:
            request.wfile.write(then)
            time.sleep(0.05)

    return answer


@pytest.mark.parametrize("codec", ["h265", "mpeg2"])
def test_a_change_of_codec_on_one_connection(streams, codec, monkeypatch):
    monkeypatch.setattr("fedfire.watch.capture.streams.TIMEOUT_S", 0.5)
    widths = set()

    def answer(request):
        without_end(streams["h264"] * (160 not in widths), streams[codec])(request)

    with WebServer(answer) as server:
        feed = CaptureThread(
            camera(f"http://{server.place}/a"), lambda frame, _: widths.add(frame.width)
        )
        run_until([feed], lambda: widths >= {160, 128})


@pytest.mark.parametrize("endless", ["sound", "padding", "parts", "headers"])
def test_bytes_that_hold_no_frame_do_not_keep_a_connection_open(streams, endless, monkeypatch):
    monkeypatch.setattr("fedfire.watch.capture.streams.TIMEOUT_S", 0.3)

    def headers(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while request.wfile.write(b"a"):
            time.sleep(0.05)

    answer = {
        "sound": without_end(streams["h264"], streams["sound"]),
        "padding": without_end(streams["h264"], b"G\x1f\xff\x10".ljust(188, b"\xff") * 50),
        "parts": without_end(PARTS["sound"](jpeg()), HEAD % 2 + b"no\r\n"),
        "headers": headers,
    }[endless]
    with (
        WebServer(answer) as server,
        closing(frames_from(camera(f"http://{server.place}/a"))) as frames,
        pytest.raises(StreamError, match=r"no frame that can be decoded|does not answer"),
    ):
        list(frames)
