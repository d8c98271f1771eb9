"""RTSP cameras: transports, certificates and logins, against a real server."""

import socket
from contextlib import contextmanager, suppress

import pytest

from fedfire.watch.capture.errors import StreamError
from tests.support.cameras import (
    Certificate,
    DigestCheck,
    asking_for,
    first_frames,
    open_rtsp_server,
    rtsp_front,
)
from tests.support.services import PASSWORD, Process, eventually, ffmpeg, program
from tests.support.views import camera


@contextmanager
def serving(folder, transport, certificate=None):
    ffmpeg("-f", "lavfi", "-i", "testsrc=160x120:r=25:d=2", "-g", 2, "-bf", 0, folder / "a.mp4")
    with open_rtsp_server(folder, transport, certificate) as server:
        server.place = f"127.0.0.1:{server.port}"
        with Process(
            *(program("ffmpeg"), "-re", "-stream_loop", -1, "-i", folder / "a.mp4", "-c", "copy"),
            *("-rtsp_transport", transport, "-f", "rtsp", f"rtsp://{server.place}/a"),
        ):
            eventually(lambda: is_published(server))
            yield server


def is_published(server):
    with suppress(OSError), socket.create_connection(("127.0.0.1", server.port)) as probe:
        probe.sendall(f"DESCRIBE rtsp://{server.place}/a RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        return b" 200 " in probe.recv(16)
    return False


@pytest.fixture(scope="module")
def udp_only(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("udp"), "udp") as server:
        yield server


@pytest.fixture(scope="module")
def tcp_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tcp")
    with serving(folder, "tcp", certificate := Certificate(folder / "factory.pem")) as server:
        server.certificate = certificate
        yield server


def test_a_camera_that_serves_udp_alone(udp_only):
    assert first_frames(camera(f"rtsp://{udp_only.place}/a"))
    with pytest.raises(StreamError, match="does not offer that transport"):
        first_frames(camera(f"rtsp://{udp_only.place}/a", transport="TCP"))


@pytest.mark.parametrize("answer", ["400 Bad Request", "200 OK\r\nTransport: RTP/AVP;unicast"])
def test_one_that_refuses_tcp_in_its_own_way(udp_only, answer):
    with rtsp_front(udp_only.port, lambda request: "/TCP" in request and answer) as place:
        assert first_frames(camera(f"rtsp://{place}/a"))


def test_one_that_agrees_to_tcp_and_sends_nothing_there(udp_only, monkeypatch):
    asked = []

    def pretence(request):
        if request.startswith("SETUP"):
            asked.append("/TCP" in request)
        agreed = "200 OK\r\nSession: none\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
        if asked and not asked[-1]:
            monkeypatch.undo()
        return ("/TCP" in request or "Session: none" in request) and agreed

    def is_watched():
        monkeypatch.setattr("fedfire.watch.capture.streams.TIMEOUT_S", 1)
        with suppress(StreamError):
            return first_frames(camera(f"rtsp://{place}/a"))
        return False

    with rtsp_front(udp_only.port, pretence) as place:
        eventually(is_watched)
    assert asked[-2:] == [True, False]


@pytest.mark.parametrize("offered", [["SHA-256"], ["MD5", "SHA-256"], ["SHA-256", "MD5"]])
def test_a_digest_login_works_and_a_wrong_password_is_sent_once(tcp_only, offered):
    check = DigestCheck(*offered)
    with rtsp_front(tcp_only.port, asking_for(check)) as place:
        assert first_frames(camera(f"rtsp://viewer@{place}/a?b=c", password=PASSWORD))
        assert check.failures == 0
        with pytest.raises(StreamError, match="refuses the user name or password"):
            first_frames(camera(f"rtsp://viewer@{place}/a", password="wrong"))
    assert check.failures == 1


def test_a_sha_256_login_over_udp(udp_only):
    with rtsp_front(udp_only.port, asking_for(DigestCheck("SHA-256"))) as place:
        assert first_frames(camera(f"rtsp://viewer@{place}/a", password=PASSWORD))


def test_a_factory_certificate_is_accepted_only_when_pinned(tcp_only, tmp_path):
    source, own = f"rtsps://127.0.0.1:{tcp_only.secure_port}/a", tcp_only.certificate
    assert first_frames(camera(source, ca_file=own.file))
    assert len(first_frames(camera(source, fingerprint=own.fingerprint), 5)) == 5
    other = Certificate(tmp_path / "other.pem")
    for trust in ({}, {"ca_file": other.file}, {"fingerprint": other.fingerprint}):
        with pytest.raises(StreamError, match=f"certificate is not.*{own.fingerprint}"):
            first_frames(camera(source, **trust))


def test_ffmpeg_is_not_left_to_follow_a_redirect_unchecked(tcp_only):
    from fedfire.watch.capture.rtsp_relay import relayed

    moved = f"302 Moved\r\nLocation: rtsp://{tcp_only.place}/a"
    with (
        rtsp_front(tcp_only.port, lambda request: moved) as place,
        relayed(camera(f"rtsp://{place}/a"), 60) as relay,
        pytest.raises(StreamError),
    ):
        first_frames(camera(relay.address, transport="tcp"))
    assert "redirects" in str(relay.failure)


def test_the_relay_serves_nobody_who_lacks_its_path(tcp_only):
    from fedfire.watch.capture.rtsp_relay import relayed

    with relayed(camera(f"rtsp://{tcp_only.place}/a"), 60) as relay, pytest.raises(StreamError):
        first_frames(camera(relay.address.rpartition("/")[0] + "/a", transport="tcp"))
    assert "another program" in str(relay.failure)
