"""Opening a camera that is plugged into this machine."""

from typing import TYPE_CHECKING

import av

from fedfire.data.video import MAX_FRAME_PIXELS, open_input
from fedfire.progress import some
from fedfire.watch.capture.errors import StreamError
from fedfire.watch.config import source
from fedfire.watch.config.settings import CameraConfig

if TYPE_CHECKING:
    from av.container import InputContainer

_USUAL_RATES = (30, 29.97, 25, 24, 20, 15, 10, 60, 50, 5)
"""AVFoundation takes only a rate that is exactly the top of one of the camera's ranges."""


def open_device(camera: CameraConfig, timeout_s: float) -> "InputContainer":
    driver, name = source.DEVICE_FORMAT, camera.source.target
    if driver == "dshow" and (number := name.removeprefix("video=")).isdecimal():
        name = f"video={_directshow_name(int(number))}"

    def at(fps: float | None) -> "InputContainer":
        options = {"max_pixels": str(MAX_FRAME_PIXELS)} | ({"framerate": f"{fps:g}"} if fps else {})
        return open_input(name, format=driver, timeout=timeout_s, options=options)

    if camera.fps or driver != "avfoundation":
        return at(camera.fps)
    for fps in _USUAL_RATES:
        try:
            return at(fps)
        except av.error.OSError:
            continue
    raise StreamError(
        "it opens at no usual frame rate; check its number and this program's access to cameras,"
        " or give its rate as the setting fps"
    )


def _directshow_name(number: int) -> str:
    """DirectShow takes no numbers. This name, unlike the one shown, tells two of a make apart."""
    cameras = [each for each in av.enumerate_input_devices("dshow") if "video" in each.media_types]
    if number >= len(cameras):
        there = some(f"usb:{at} ({each.description})" for at, each in enumerate(cameras))
        raise StreamError(f"there is no such device; there are: {there or 'none'}")
    return cameras[number].name
