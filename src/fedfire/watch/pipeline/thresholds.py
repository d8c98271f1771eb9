"""How far below the model's own threshold a place in a video may alarm.

That threshold is set for single pictures of anything. In a video a detection must also last, and
few things without fire keep changing in one place, so less is asked of it. The thresholds here are
logits of the score, on which 0 means that fire or smoke is as likely as not.
"""

from fedfire.data.boxes import Box
from fedfire.model.model_file import Card
from fedfire.model.prediction import logit
from fedfire.watch.motion.drift import drift_in
from fedfire.watch.motion.history import RecentMotion
from fedfire.watch.motion.movement import Movement, flickers, is_newly_lit

VIDEO = -0.5
"""For whatever is not known to stand still. A lamp behind swaying leaves flickers too."""
NEW_FLAME = -2.0
"""For a close-up of a flame that flickers where nothing glowed before."""
RISING_SMOKE = -1.8
"""For a close-up of smoke that rises."""
SIDEWAYS_SHIFT = -2
"""For a close-up of what drifts as cloud does. The whole frame and its tiles still see it."""
UNTRAINED_SHIFT = -1.5
"""For every close-up under a model that was trained on none. It has no other shift for video."""
MAX_SHIFT = 1.5
"""From a model's own threshold to `VIDEO`. A model with a far higher one has good reason for it."""


def threshold_shift(
    card: Card,
    motion: RecentMotion,
    box: Box,
    movement: Movement,
    is_close_up: bool,
    is_alight: bool,
    is_in_sight: bool,
) -> float:
    """What is added to the place's margin. A fire soon becomes part of the background, so one that
    `is_alight` counts as new for as long as its alarm is open. A flame must flicker again once it
    is no longer `is_in_sight`, or passing headlights could keep its alarm open for ever."""
    if movement in ("still", "blinking"):
        return 0
    shift = _video_shift(card)
    if not is_close_up or not motion.is_steady:
        return shift
    untrained = 0 if card.knows_close_ups else UNTRAINED_SHIFT
    return _close_up_shift(shift, motion, box, is_alight, is_in_sight) + untrained


def largest_shift(card: Card, is_close_up: bool) -> float:
    return _video_shift(card) + (VIDEO - min(NEW_FLAME, RISING_SMOKE)) * is_close_up


def _video_shift(card: Card) -> float:
    return min(max(logit(card.threshold) - VIDEO, 0), MAX_SHIFT) if card.knows_close_ups else 0


def _close_up_shift(
    shift: float, motion: RecentMotion, box: Box, is_alight: bool, is_in_sight: bool
) -> float:
    """Seen alone, a sign looks more like flame, and a wisp of cloud more like smoke."""
    if box.label == "fire":
        if not (is_in_sight or flickers(motion, box)):
            return 0
        return shift + (VIDEO - NEW_FLAME) * (is_alight or is_newly_lit(motion, box))
    drift = "up" if is_alight else drift_in(motion, box)
    return (
        SIDEWAYS_SHIFT if drift == "sideways" else shift + (VIDEO - RISING_SMOKE) * (drift == "up")
    )
