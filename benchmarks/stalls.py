"""How long a fire takes to reach a sound webhook while something else has stalled.

    python -m benchmarks.stalls CORPUS [TRIALS]

Each trial is a new `fedfire watch` with the starter model and the default settings.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.fire_footage import FireFootage
from tests.support.services import eventually
from tests.support.watch_process import Cameras, Receiver, WatchProcess

PATIENCE_S = 60
FAULTS = {
    "nothing is wrong": None,
    "every fsync is blocked": "storage",
    "a reader holds events.sqlite while 98 cameras go down": "storage",
    "another webhook never finishes its answer": "delivery to odd",
}


def arrival_s(hook, event, **fields):
    with suppress(AssertionError):
        return eventually(lambda: hook.has(event, **fields), PATIENCE_S)[0]["arrived_s"]
    return float("inf")


def trial(condition, footage):
    """The seconds from the fire's start to its alarm, and from the stall's start to its fault."""
    others = [f"other{number}" for number in range(98 * ("98" in condition))]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cameras, hook, odd = map(stack.enter_context, (Cameras(footage), Receiver(), Receiver()))
        config = "".join(map(cameras.table, ["yard0", *others])) + odd.table("odd")
        watch = WatchProcess(folder, config + hook.table("hook")).with_fsync_shim()
        stack.enter_context(watch).until_well("yard0")
        time.sleep(5)
        stalled_s = time.time()
        if others:
            stack.enter_context(watch.database_held())
            cameras.links = dict.fromkeys(others, "down")
            time.sleep(13)  # The alarm then comes just behind their faults.
        elif "fsync" in condition:
            stack.enter_context(watch.fsync_blocked())
        elif "webhook" in condition:
            odd.status = 102
        cameras.burning.add("yard0")
        lit_s, label = time.time(), FAULTS[condition]
        alarm_s = arrival_s(hook, "alarm_start", camera="yard0") - lit_s
        return alarm_s, label and arrival_s(hook, "fault_start", label=label) - stalled_s


footage, trials = FireFootage(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else 3
usual_s = None
for condition, label in FAULTS.items():
    alarms_s, faults_s = zip(*(trial(condition, footage) for _ in range(trials)), strict=True)
    usual_s = usual_s or statistics.median(alarms_s)
    print(
        f"When {condition}: the alarm comes after {', '.join(f'{s:.1f}' for s in alarms_s)} s,",
        f"at worst {max(alarms_s) - usual_s:+.1f} s on the usual median.",
        f"The fault '{label}' comes within {max(faults_s):.0f} s." if label else "",
        flush=True,
    )
