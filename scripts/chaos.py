"""Light fires before a real watch while its disk, cameras, destinations and process fail at random.

    python -m scripts.chaos CORPUS [--seed N] [--fires N] [--keep DIR]

The seed fixes what happens and when. `scripts.chaos_verdict` says what must come of it.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from scripts.chaos_verdict import Span, Verdict
from tests.support.fire_footage import FireFootage
from tests.support.services import broker, eventually, free_port, subscribed
from tests.support.watch_process import Cameras, Receiver, WatchProcess

NAMES = [f"camera{number}" for number in range(4)]
FIRE_S, BETWEEN_FIRES_S = 12, (12, 20)
FAULT_S, BETWEEN_FAULTS_S = (40, 50), (40, 160)
OUTAGE_S, BETWEEN_OUTAGES_S = (12, 20), (60, 180)


@contextmanager
def switched(on, off):
    on()
    try:
        yield
    finally:
        off()


def paused(owner):
    send = owner.process.send_signal
    return switched(partial(send, signal.SIGSTOP), partial(send, signal.SIGCONT))


@contextmanager
def stopped(watch, how):
    """It lasts until the new watch has written its status."""
    watch.stop(how)
    yield
    since_s = time.time()
    watch.start()
    eventually(lambda: watch.status()["utc_s"] > since_s)


def faults_of(watch, cameras, odd, mqtt):
    """For each thing that can fail, its ways of failing. It fails in one at a time."""

    def link(name, how):
        return switched(lambda: cameras.links.update({name: how}), lambda: cameras.links.pop(name))

    def answering(status):
        return switched(*(partial(setattr, odd, "status", each) for each in (status, 200)))

    links = ("down", "stalled", "garbage", "damaged")
    return {
        **{name: {how: partial(link, name, how) for how in links} for name in NAMES},
        "storage": {"fsync blocked": watch.fsync_blocked, "database held": watch.database_held},
        "odd": {f"answers {status}": partial(answering, status) for status in (102, 500)},
        "mqtt": {"broker paused": partial(paused, mqtt)},
        "watch": {
            "killed": partial(stopped, watch, signal.SIGKILL),
            "stopped": partial(stopped, watch, signal.SIGTERM),
            "paused": partial(paused, watch),
        },
    }


def plan(chance, faults, fires):
    """For each camera's fires and each thing's faults, a list of spans from 0 s."""

    def spans(subject, kinds, lengths_s, gaps_s, is_enough):
        found, end_s, deck = [], chance.uniform(-gaps_s[0], 0), []
        while not is_enough(len(found), start_s := end_s + chance.uniform(*gaps_s)):
            end_s = start_s + chance.uniform(*lengths_s)
            deck = deck or chance.sample(kinds, len(kinds))
            found.append(Span(subject, deck.pop(), start_s, end_s))
        return found

    each = -(-fires // len(NAMES))
    lanes = [
        spans(name, ["fire"], (FIRE_S, FIRE_S), BETWEEN_FIRES_S, lambda done, _: done == each)
        for name in NAMES
    ]
    last_s = max(lane[-1].end_s for lane in lanes)
    for subject, kinds in faults.items():
        is_watch = subject == "watch"
        times_s = (OUTAGE_S, BETWEEN_OUTAGES_S) if is_watch else (FAULT_S, BETWEEN_FAULTS_S)
        lanes.append(spans(subject, list(kinds), *times_s, lambda _, s: s > last_s - FAULT_S[1]))
    return lanes


def play(lanes, enact):
    """Gives the spans as they really were, in seconds since 1970."""
    began_s, played = time.time(), []

    def follow(lane):
        for span in lane:
            time.sleep(max(0, began_s + span.start_s - time.time()))
            start_s = time.time()
            with enact(span):
                start_s = start_s if span.subject == "watch" else time.time()
                time.sleep(span.end_s - span.start_s)
            played.append(Span(span.subject, span.kind, start_s, time.time()))

    threads = [threading.Thread(target=follow, args=[lane], daemon=True) for lane in lanes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(played) == sum(map(len, lanes)), "a fault could not be played"
    return played


def run(stack, folder, given):
    cameras = stack.enter_context(Cameras(FireFootage(given.corpus), fps=4))
    hook, odd = (stack.enter_context(Receiver()) for _ in range(2))
    mqtt = stack.enter_context(broker(folder, port := free_port()))
    _, heard = stack.enter_context(subscribed(port))
    config = "".join(cameras.table(name, "clear_s = 3") for name in NAMES)
    config += hook.table("hook") + odd.table("odd") + '[[jsonl]]\npath = "events.jsonl"\n'
    config += f'[[mqtt]]\nname = "mqtt"\nhost = "127.0.0.1"\nport = {port}\n'
    watch = stack.enter_context(WatchProcess(folder, config).with_fsync_shim())
    for name in NAMES:
        watch.until_well(name)
    faults = faults_of(watch, cameras, odd, mqtt)

    def enact(span):
        if span.kind != "fire":
            return faults[span.subject][span.kind]()
        burning = cameras.burning
        return switched(partial(burning.add, span.subject), partial(burning.remove, span.subject))

    played = play(plan(random.Random(given.seed), faults, given.fires), enact)
    (folder / "played.json").write_text(json.dumps(played))

    def verdict():
        lines = (folder / "events.jsonl").read_text().split("\n")[:-1]
        published = [text for topic, text in list(heard) if topic == "fedfire/events"]
        received = {"hook": list(hook.events), "odd": list(odd.events), "database": watch.stored()}
        received |= {"jsonl": [*map(json.loads, lines)], "mqtt": [*map(json.loads, published)]}
        (folder / "received.json").write_text(json.dumps(received))
        return Verdict(played, received)

    with suppress(AssertionError):
        eventually(lambda: time.sleep(5) or verdict().is_settled, 120)
    return verdict()


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("corpus", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--fires", type=int, default=120)
parser.add_argument("--keep", type=Path, help="A new folder for the events and the watch's output.")
given = parser.parse_args()
with ExitStack() as stack:
    folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.mkdir(exist_ok=not given.keep)
    has_passed = run(stack, folder.resolve(), given).report()
sys.exit(not has_passed)
