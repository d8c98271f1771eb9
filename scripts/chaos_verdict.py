"""What must come of the fires and faults that `scripts.chaos` plays."""

import statistics
from collections import Counter
from typing import NamedTuple

from tests.support.watch_process import matching, seconds_of

NOTICED_S = 15
"""A camera's fault is raised after this long without frames, and so speaks for that time too."""
RECOVERY_S = 75
"""A link that has relapsed must stay sound for a minute before its fault ends."""
_SUBJECTS = {"down": "watch", "delivery to odd": "odd", "delivery to mqtt": "mqtt"}


class Span(NamedTuple):
    subject: str
    kind: str
    start_s: float
    end_s: float

    def meets(self, other, *subjects):
        is_about = other.subject in (self.subject, *subjects)
        return is_about and other.start_s < self.end_s and self.start_s < other.end_s


class Verdict:
    def __init__(self, played, received):
        """`received` has the events that each destination got. `hook` never fails."""
        self._received, self._hook = received, received["hook"]
        self._fires = [span for span in played if span.kind == "fire"]
        self._played = [span for span in played if span.kind != "fire"]
        self._ids = {event["id"] for events in received.values() for event in events}
        starts = {event["id"]: event for event in matching(self._hook, "fault_start")}
        self._reported = list(map(self._span_of, starts.values()))
        self._has_passed = True

    @property
    def is_settled(self):
        return all(f.end_s < float("inf") for f in self._reported) and not any(self._lacking())

    def report(self):
        """Prints the counts, and says whether all is as it must be."""
        self._of_fires()
        self._of_faults()
        for name, lacking in zip(self._received, self._lacking(), strict=True):
            self._count(f"Events that reached {name}", self._ids, lacking)
        return self._has_passed

    def _of_fires(self):
        sound = [f for f in self._fires if not any(f.meets(p, "watch") for p in self._played)]
        missed = [f for f in sound if not all(self._alarms(f, name) for name in self._received)]
        self._count("Fires on a sound camera that reached every destination", sound, missed)
        for name in ("hook", "odd"):
            due = [f for f in sound if not any(f.meets(p, name) for p in self._played)]
            arrivals = (
                min((e["arrived_s"] for e in self._alarms(fire, name)), default=float("inf"))
                for fire in due
            )
            delays_s = [at_s - fire.start_s for fire, at_s in zip(due, arrivals, strict=True)]
            print(
                f"  While {name} was sound, {len(due)} took a median of",
                f"{statistics.median(delays_s):.1f} s and at most {max(delays_s):.1f} s.",
            )
        others = [fire for fire in self._fires if fire not in sound]
        unseen = [fire for fire in others if not self._alarms(fire, "hook")]
        print(f"Other fires that still alarmed: {len(others) - len(unseen)} of {len(others)}")
        spoken_for = [
            f._replace(start_s=f.start_s - NOTICED_S * (f.subject != "watch"))
            for f in self._reported
        ]
        untold = [fire for fire in unseen if not any(fire.meets(f, "watch") for f in spoken_for)]
        self._count("The rest, that fell within a reported fault", unseen, untold)

    def _of_faults(self):
        print("Faults played:", dict(Counter(span.kind for span in self._played)))
        print("Faults reported:", dict(Counter(span.kind for span in self._reported)))
        outages = [span for span in self._played if span.subject == "watch"]
        due = [
            span
            for span in self._played
            if span in outages or not any(span.meets(each, "watch") for each in outages)
        ]
        silent = [span for span in due if not any(map(span.meets, self._reported))]
        self._count("Faults played wholly on a running watch, or on it, and reported", due, silent)
        lags_s = {fault: fault.end_s - self._passed_s(fault) for fault in self._reported}
        late = [fault for fault, lag_s in lags_s.items() if lag_s > RECOVERY_S]
        self._count("Reported faults that ended on recovery", lags_s, late)
        print(
            f"  The last ended {max(lags_s.values(), default=0):.0f} s after its cause had passed."
        )

    def _passed_s(self, fault):
        causes = (span.end_s for span in self._played if fault.meets(span))
        return max(causes, default=fault.start_s)

    def _span_of(self, start):
        ends = matching(self._hook, "fault_end", incident=start["id"])
        subject = start["camera"] or _SUBJECTS.get(start["label"], start["label"])
        end_s = min(map(seconds_of, ends), default=float("inf"))
        return Span(subject, start["label"], seconds_of(start), end_s)

    def _alarms(self, fire, destination):
        starts = matching(self._received[destination], "alarm_start", camera=fire.subject)
        return [event for event in starts if fire.start_s < seconds_of(event) < fire.end_s + 3]

    def _lacking(self):
        return [self._ids - {event["id"] for event in each} for each in self._received.values()]

    def _count(self, what, everything, failed):
        print(f"{what}: {len(everything) - len(failed)} of {len(everything)}")
        for each in failed:
            print("  FAILED:", each)
        self._has_passed &= not failed
