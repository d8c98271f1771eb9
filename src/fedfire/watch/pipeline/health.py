"""A camera's health: each way in which it can go blind is a fault."""

from av import VideoFrame

from fedfire.watch.events.transition import FaultTimer, Transition
from fedfire.watch.pipeline.camera_movement import CameraMovementDetector
from fedfire.watch.pipeline.damage import BreakMeter, DamageMeter, is_predicted
from fedfire.watch.pipeline.freeze import FrozenUnderClockDetector, RepeatedFrameDetector
from fedfire.watch.pipeline.thumbnail import Thumbnail, sampled_rows

LOST_S = 15
_DARK_S = 10
_WELL_S = 2
_DOUBTFUL_S, _SUSPECT_S = 3, 10
"""How long a picture must stand still before it is watched closely, and before it may be frozen."""
_UNSCORED_S = 30
_NUMBERS_S = 10
"""A model that fails now and then must go this long without, or the fault would flap."""
_MIN_DETAIL = 3.5
_COLLAPSE = 0.25
"""A view that has less than this share of its usual detail is covered, or far out of focus."""
_USUAL_S = 120
_MODE_S = 20
"""A switch restarts an alarm's evidence, so a flickering flame must not cause many."""
_GREY, _COLOURED = 1.0, 1.6
_ALL_MASKED = 0.98


class CameraHealth:
    def __init__(self, frozen_s: float, started_s: float) -> None:
        self.lost, self.frozen = FaultTimer("lost"), FaultTimer("frozen", over_s=_WELL_S)
        self.black, self.covered = (
            FaultTimer("black", over_s=_WELL_S),
            FaultTimer("covered", over_s=_WELL_S),
        )
        self.damaged, self.unscored = FaultTimer("damaged"), FaultTimer("unscored")
        self.masked, self.movement = FaultTimer("masked"), CameraMovementDetector()
        self.is_night = False
        self._frozen_s = frozen_s
        self._repeated, self._under_clock = (
            RepeatedFrameDetector(started_s),
            FrozenUnderClockDetector(frozen_s, started_s),
        )
        self._damage, self._breaks = DamageMeter(), BreakMeter()
        self._is_repeating = self._has_broken = False
        self._frame_s = self._thumbnail_s = self._scored_s = started_s
        self._switched_s = self._no_numbers_s = float("-inf")
        self._back_s: float | None = float("-inf")
        """When its frames last resumed, until one of them has been whole and scored."""
        self._obscurity: FaultTimer | None = None
        """Black or covered just now, even if not for long enough to be a fault."""
        self._obscured_s = self._obscurity_s = started_s
        self._usual_detail: float | None = None

    @property
    def fault(self) -> str | None:
        faults = (
            self.lost,
            self.frozen,
            self.damaged,
            self.black,
            self.covered,
            self.movement.moved,
        )
        found = (fault.label for fault in (*faults, self.masked, self.unscored) if fault.is_open)
        return next(found, None)

    @property
    def is_proven(self) -> bool:
        """A whole frame has been scored since its frames began, or last came back."""
        return self._back_s is None

    @property
    def has_no_new_frames(self) -> bool:
        """A picture that is frozen under a clock is still scored, since it may be merely still."""
        return self.lost.is_open or self._is_repeating

    @property
    def is_blind(self) -> bool:
        faults = (self.frozen, self.damaged, self.black, self.covered, self.unscored)
        return bool(self._obscurity) or any(fault.is_open for fault in faults)

    @property
    def is_smeared(self) -> bool:
        return self._damage.is_smeared

    @property
    def may_be_frozen(self) -> bool:
        """It has stood still for a while, but not yet for long enough to tell."""
        return self._unchanged_s >= _SUSPECT_S and not self.is_blind

    @property
    def is_in_doubt(self) -> bool:
        """It has a fault, or shows the first sign of one, and so every frame is needed."""
        has_sign = self._obscurity or self._damage.has_recent_damage or self.movement.is_off
        return bool(self.fault or has_sign) or self._unchanged_s >= _DOUBTFUL_S

    @property
    def _unchanged_s(self) -> float:
        now_s = self._frame_s
        return max(now_s - self._repeated.alive_s, self._under_clock.still_s(now_s))

    def add_frame(self, frame: VideoFrame, time_s: float, flagged: bool) -> list[Transition]:
        rows, had_none, gap_s = sampled_rows(frame), self.has_no_new_frames, time_s - self._frame_s
        if self.lost.is_open and self._has_broken:  # An outage does not count towards a freeze.
            self._repeated.skip(gap_s)
            self._under_clock.skip(gap_s)
        self._repeated.update(rows, time_s, self.black.is_open)
        self._under_clock.update(rows, time_s, not is_predicted(frame), self.black.is_open)
        self._damage.update(frame, time_s, flagged)
        if self._has_broken:
            self._breaks.add(time_s, gap_s)
        self._breaks.update(time_s)
        self._frame_s, self._has_broken = time_s, False
        repeats = time_s - self._repeated.alive_s >= self._frozen_s
        frozen = f"it has sent the same picture for {self._frozen_s:g} s"
        if not repeats:
            frozen = f"nothing but its clock has changed for {self._frozen_s:g} s"
        damaged = "many of its frames arrive damaged; check its network link"
        if self._breaks.keeps_breaking:
            damaged = "its connection keeps breaking; check its network link and its power"
        is_damaged = self._damage.is_damaged or self._breaks.keeps_breaking
        transitions = [
            *self.frozen.note(repeats or self._under_clock.is_frozen, time_s, frozen),
            *self.damaged.note(is_damaged, time_s, damaged),
        ]
        if gap_s < LOST_S:  # Frames that come further apart can never raise an alarm.
            transitions += self.lost.note(False, time_s)
        self._is_repeating = repeats
        if had_none:
            self._back_s = self._scored_s = time_s
        return transitions

    def add_thumbnail(
        self, thumbnail: Thumbnail, time_s: float, moves: bool, alight: bool
    ) -> list[Transition]:
        night = thumbnail.colour < (_COLOURED if self.is_night else _GREY)
        detail, black = thumbnail.detail, thumbnail.is_black
        usual = self._usual_detail or 0
        covered = not black and detail < max(_MIN_DETAIL, _COLLAPSE * usual)
        if not (black or covered):  # Dusk is slow, and the usual follows it.
            weight = min(1, (time_s - self._thumbnail_s) / _USUAL_S) if usual else 1
            self._usual_detail = usual + weight * (detail - usual)
        if night != self.is_night and time_s - self._switched_s >= _MODE_S:
            self.is_night, self._switched_s = night, time_s
        self._thumbnail_s = time_s
        transitions = self._obscured(
            self.black if black else self.covered if covered else None, time_s
        )
        if moves:
            return transitions + self.movement.forget(time_s)
        if self._obscurity or self.damaged.is_open:
            self.movement.pause()
            return transitions
        return transitions + self.movement.check(thumbnail, time_s, alight)

    def _obscured(self, now: FaultTimer | None, time_s: float) -> list[Transition]:
        """A view that goes from black to covered, or wavers between them, is blind throughout."""
        if self._obscurity is None:
            self._obscured_s = time_s
        if now is not self._obscurity:
            self._obscurity, self._obscurity_s = now, time_s
        told = next((f for f in (now, self.black, self.covered) if f and f.is_open), None)
        since_s = self._obscurity_s if told else self._obscured_s
        shown = now and (now if time_s - since_s >= _DARK_S else told)
        return [
            *self.black.note(shown is self.black, time_s, "its picture is black"),
            *self.covered.note(
                shown is self.covered, time_s, "it is covered, fogged or far out of focus"
            ),
        ]

    def note_masked(self, share: float, time_s: float) -> list[Transition]:
        return self.masked.note(
            share >= _ALL_MASKED, time_s, "its masks cover nearly all of its picture"
        )

    def note_scored(self, frame_s: float, is_complete: bool) -> list[Transition]:
        """The frame that came at `frame_s` has been scored."""
        self._scored_s = max(self._scored_s, frame_s)
        is_whole = is_complete and not (self._obscurity or self.is_smeared)
        if is_whole and self._back_s is not None and frame_s >= self._back_s:
            self._back_s = None
        if not is_complete:
            self._no_numbers_s = frame_s
        elif self._frame_s - frame_s > _UNSCORED_S:  # A job that hung proves nothing of now.
            return []
        fails = frame_s - self._no_numbers_s < _NUMBERS_S
        return self.unscored.note(fails, frame_s, "the model's scores for it are not numbers")

    def tick(self, time_s: float, cause: str | None, refused: bool) -> list[Transition]:
        transitions, self._has_broken = [], self._has_broken or bool(cause)
        if refused:
            transitions = self.lost.note(True, time_s, cause or "it refuses the login")
        elif time_s - self._frame_s >= LOST_S:
            transitions = self.lost.note(
                True, time_s, cause or f"it has sent no frame for {LOST_S} s"
            )
        if time_s - self._scored_s > _UNSCORED_S and not self.has_no_new_frames:
            transitions += self.unscored.note(True, time_s, "its frames are not being scored")
        return transitions
