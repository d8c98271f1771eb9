"""From a video to timed, upright frames, for training and for watching alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from fedfire.data.decoding import reading
from fedfire.data.frames import converted
from fedfire.errors import PictureError

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

MAX_FRAME_PIXELS = 36_000_000
GUESSED_FPS = 25
_LONGEST_GAP_S = 86_400
_RAW_FORMATS = ("h264", "hevc", "m4v", "mjpeg", "mpjpeg", "jpeg_pipe")
"""Pictures alone, with no container to give each its time."""
# A playlist under a clip's name would make FFmpeg open other files and addresses.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ivf,ogg,mxf,nut,"
    "dhav,hxvs,ifv,mxg,h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}


def open_input(source: Any, **how: Any) -> "InputContainer":
    """Recorders write titles in any encoding. PyAV 19 bears that, and 18 must be told to."""
    import av

    if int(av.__version__.partition(".")[0]) < 19:
        how["metadata_errors"] = "replace"
    container: InputContainer = av.open(source, "r", **how)
    return container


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


def is_raw(container: "InputContainer") -> bool:
    return container.format.name in _RAW_FORMATS


def is_rate_guessed(container: "InputContainer") -> bool:
    """A raw stream may state its rate in its codec's header. Many recorders leave that out."""
    stream = _video(container)
    return bool(stream and is_raw(container) and not stream.codec_context.framerate)


def timed(
    container: "InputContainer",
    key_frames_only: bool = False,
    fps: float | None = None,
    on_packet: Callable[[int], None] = lambda undecoded: None,
    may_skip: Callable[[], bool] | None = None,
) -> Iterator[tuple[int, "VideoFrame"]]:
    """Milliseconds that start at 0 and only go forward, whatever the recorder's clock did.

    `fps` times a raw stream. `on_packet` is called after each packet, of sound too, with the
    number of video packets that have given no frame since the last that did. While `may_skip`
    holds, frames between close key frames are left out.
    """
    from fedfire.data.frame_skipper import FrameSkipper
    from fedfire.data.video_decoder import VideoDecoder

    if not (stream := _video(container)):
        return
    if key_frames_only:
        stream.codec_context.skip_frame = "NONKEY"
    decoder = VideoDecoder.of(stream, MAX_FRAME_PIXELS)
    decode = FrameSkipper(decoder, may_skip).decode if may_skip else decoder.decode
    fps = fps if is_raw(container) else None
    tick_s = 1 / float(fps or stream.guessed_rate or GUESSED_FPS)
    clock_s, before = -tick_s, None
    for packet in _packets(container):
        for frame in decode(packet) if packet.stream.index == stream.index else ():
            now = None if fps or frame.pts is None else frame.time
            gap_s = 0 if now is None or before is None else now - before
            clock_s += gap_s if 0 < gap_s < _LONGEST_GAP_S else tick_s
            before = now
            yield round(1000 * clock_s), frame
        on_packet(decoder.undecoded)


def upright(frame: "VideoFrame") -> Image.Image:
    """The picture as a player shows it."""
    pixels = converted(frame, "rgb24").to_ndarray()
    return Image.fromarray(pixels).rotate(frame.rotation, expand=True)


def _video(container: "InputContainer") -> "VideoStream | None":
    import av

    stream = container.streams.best("video")
    return stream if isinstance(stream, av.VideoStream) and stream.codec_context else None


def _packets(container: "InputContainer") -> Iterator["Packet[Any]"]:
    """Recorders are cut off in mid-frame. At the very end, PyAV may look up a stream that began
    after the container was opened, and which it never listed."""
    import av

    with suppress(av.InvalidDataError, av.EOFError, IndexError):
        yield from container.demux()
