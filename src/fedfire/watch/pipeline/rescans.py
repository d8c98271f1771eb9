"""Which of the whole frame and its tiles need scoring again, and which may rest.

A region rests while its last score was far from an alarm and nothing in it has changed for good.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from fedfire.data.boxes import WHOLE, Region
from fedfire.watch.motion.history import DEPARTED, Levels, RecentMotion

WHOLE_REST_S, TILE_REST_S = 12, 60
"""The longest that a region rests."""
_CHANGED_SHARE = 0.002
"""Of a region. It is half of one of the backbone's patches, and more than a clock's seconds."""


@dataclass
class _Scan:
    time_s: float
    picture: Levels
    rested_s: float = float("-inf")
    """When it was last seen to need no scoring."""
    is_resting: bool = False


class RescanPlanner:
    def __init__(self) -> None:
        self._scans: dict[Region, _Scan] = {}

    def note_scanned(self, regions: Iterable[Region], motion: RecentMotion, time_s: float) -> None:
        self._scans.update((region, _Scan(time_s, motion.lasting)) for region in regions)

    def note_cold(self, regions: Collection[Region]) -> None:
        for region in self._scans.keys() & regions:
            self._scans[region].is_resting = True

    def wake(self, motion: RecentMotion, time_s: float) -> None:
        """End the rest of each region that has changed, or has rested for long enough."""
        for region, scan in self._scans.items():
            if scan.is_resting:
                longest_s = WHOLE_REST_S if region == WHOLE else TILE_REST_S
                scan.rested_s = time_s
                scan.is_resting = (
                    time_s - scan.time_s < longest_s
                    and _change(scan.picture, motion, region) <= _CHANGED_SHARE
                )

    def wake_all(self, time_s: float) -> None:
        for scan in self._scans.values():
            if scan.is_resting:
                scan.is_resting, scan.rested_s = False, time_s

    def urgency(self, region: Region, time_s: float, interval_s: float) -> float:
        """A rest does not count as being late."""
        if (scan := self._scans.get(region)) is None:
            return np.inf
        since_s = max(scan.time_s, scan.rested_s - interval_s)
        return 0 if scan.is_resting else (time_s - since_s) / interval_s

    def in_turn(self, regions: Iterable[Region], motion: RecentMotion) -> list[Region]:
        """As `awake`. Of those that have waited equally long, the most changed comes first."""

        def turn(region: Region) -> tuple[float, float]:
            scan = self._scans.get(region)
            return (scan.time_s, -_change(scan.picture, motion, region)) if scan else (-np.inf, 0)

        return sorted(self.awake(regions), key=turn)

    def awake(self, regions: Iterable[Region]) -> list[Region]:
        """Those that have waited longest come first."""
        scans = {region: self._scans.get(region) for region in regions}
        times_s = {
            r: s.time_s if s else -np.inf for r, s in scans.items() if not (s and s.is_resting)
        }
        return sorted(times_s, key=times_s.__getitem__)


def _change(before: Levels, motion: RecentMotion, region: Region) -> float:
    """The share of the region that has changed for good."""
    if before.shape != motion.lasting.shape:
        return 1
    rows, columns = motion.cells_of(region)
    change = np.abs(motion.lasting[:, rows, columns] - before[:, rows, columns]).sum(axis=0)
    return float(np.mean(change > DEPARTED))
