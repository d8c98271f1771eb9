"""Decoding only the key frames of a stream, for as long as its reader needs no more."""

from collections.abc import Callable
from typing import Any

from av import Packet, VideoFrame

from fedfire.data.frames import is_damaged, note_skipped
from fedfire.data.video_decoder import VideoDecoder

_MAX_KEY_GAP_S = 2.1
"""A stream whose key frames lie further apart is decoded in full."""
_MAX_HELD, _MAX_HELD_BYTES = 150, 2**23


class FrameSkipper:
    """The packets after a key frame are held, and are dropped only once the next key frame has
    come. So if that is late, or every frame is wanted again, the decoder can still catch up."""

    def __init__(self, decoder: VideoDecoder, may_skip: Callable[[], bool]) -> None:
        self._decoder, self._may_skip = decoder, may_skip
        self._held: list[Packet[Any]] = []
        self._held_bytes = 0
        self._key_s: float | None = None
        self._keys_are_close = False

    def decode(self, packet: "Packet[Any]") -> list[VideoFrame]:
        time_s = _time_s(packet)
        is_soon = (
            time_s is not None
            and self._key_s is not None
            and 0 < time_s - self._key_s <= _MAX_KEY_GAP_S
        )
        if is_restart := self._decoder.restarts_at(packet):
            self._key_s, self._keys_are_close = time_s, is_soon
        elif is_soon and self._can_hold(packet) and self._may_skip():
            self._held.append(packet)
            self._held_bytes += packet.size
            return []
        held, self._held, self._held_bytes = self._held, [], 0
        caught_up = () if is_restart else (f for each in held for f in self._decoder.decode(each))
        had_damage = sum(map(is_damaged, caught_up)) > 0  # `any` would leave some undecoded.
        frames = self._decoder.decode(packet)
        if held and frames:
            note_skipped(frames[0], len(held), had_damage)
        return frames

    def _can_hold(self, packet: "Packet[Any]") -> bool:
        has_room = len(self._held) < _MAX_HELD and self._held_bytes < _MAX_HELD_BYTES
        return self._keys_are_close and has_room and self._decoder.may_lose(packet)


def _time_s(packet: "Packet[Any]") -> float | None:
    return float(packet.pts * packet.time_base) if packet.pts is not None else None
