"""From a video to timed, upright frames, for training and for watching alike."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from fedfire.data.decoding import reading
from fedfire.errors import PictureError

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

MAX_FRAME_PIXELS = 36_000_000
_LONGEST_GAP_S = 86_400
# A playlist under a clip's name would make FFmpeg open other files and addresses.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,dhav,h264,hevc,ivf,mjpeg,"
    "mpjpeg,jpeg_pipe",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}


def open_input(source: Any, **how: Any) -> "InputContainer":
    """Recorders write titles in any encoding. PyAV 19 bears that, and 18 must be told to."""
    import av

    if int(av.__version__.partition(".")[0]) < 19:
        how["metadata_errors"] = "replace"
    return av.open(source, "r", **how)


@contextmanager
def opened(clip: Path) -> Iterator["InputContainer"]:
    import av

    # FFmpeg would take a name with a colon for an address.
    with reading(clip):
        file = clip.open("rb")
    try:
        with file, open_input(file, options=_OPTIONS) as container:
            yield container
    except (av.FFmpegError, OSError) as error:
        raise PictureError("it is damaged or cut short, or not a clip of a known kind") from error


def stated_length_s(container: "InputContainer") -> float:
    """0 if the file does not say."""
    return (container.duration or 0) / 1e6


def timed(
    container: "InputContainer", key_frames_only: bool = False
) -> Iterator[tuple[int, "VideoFrame"]]:
    """Milliseconds that start at 0 and only go forward, whatever the recorder's clock did."""
    import av

    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or not stream.codec_context:
        return
    stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    if key_frames_only:
        stream.codec_context.skip_frame = "NONKEY"
    tick_s = 1 / float(stream.guessed_rate or 25)
    clock_s, before = -tick_s, None
    for frame in _decoded(container, stream):
        now = None if frame.pts is None else frame.time
        gap_s = 0 if now is None or before is None else now - before
        clock_s += gap_s if 0 < gap_s < _LONGEST_GAP_S else tick_s
        before = now
        yield round(1000 * clock_s), frame


def upright(frame: "VideoFrame") -> Image.Image:
    return Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)


def _decoded(container: "InputContainer", stream: "VideoStream") -> Iterator["VideoFrame"]:
    """Recorders drop packets, and are cut off in mid-frame."""
    import av

    with suppress(av.InvalidDataError, av.EOFError):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError, av.ArgumentError):
                yield from stream.decode(packet)
