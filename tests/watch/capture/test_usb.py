"""What FFmpeg is asked for on macOS and Windows. A stand-in answers, as no such device is here."""

import errno
from types import SimpleNamespace

import av
import pytest

from fedfire.watch.capture.errors import StreamError
from tests.support.cameras import first_frames
from tests.support.services import ffmpeg
from tests.support.views import camera


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    ffmpeg("-f", "lavfi", "-i", "testsrc=160x120:d=0.2", tmp_path / "a.mkv")
    really_open = av.open

    def plugged(driver, name, framerate=None):
        def open_device(asked, mode="r", *, format, options, **_):
            if (format, asked, options.get("framerate")) != (driver, name, framerate):
                raise av.error.OSError(errno.EIO, "Input/output error")
            return really_open(tmp_path / "a.mkv")

        monkeypatch.setattr("fedfire.watch.config.source.DEVICE_FORMAT", driver)
        monkeypatch.setattr(av, "open", open_device)

    return plugged


def test_a_mac_is_asked_for_a_rate_that_its_camera_has(plug_in):
    plug_in("avfoundation", "0", "25")
    assert first_frames(camera("usb:0"))
    plug_in("avfoundation", "0", "7.5")
    with pytest.raises(StreamError, match="the setting fps"):
        first_frames(camera("usb:0"))
    assert first_frames(camera("usb:0", fps=7.5))


def test_windows_is_given_the_name_that_a_number_stands_for(plug_in, monkeypatch):
    devices = [("@mic", "Microphone", "audio"), ("@a", "Webcam", "video"), ("@b", "Hall", "video")]
    listed = [SimpleNamespace(name=n, description=d, media_types=[t]) for n, d, t in devices]
    monkeypatch.setattr(av, "enumerate_input_devices", {"dshow": listed}.get)
    plug_in("dshow", "video=@b")
    assert first_frames(camera("usb:1"))
    with pytest.raises(StreamError, match=r"usb:0 \(Webcam\), usb:1 \(Hall\)"):
        first_frames(camera("usb:2"))
