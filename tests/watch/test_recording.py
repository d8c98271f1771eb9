"""The state folder: whatever goes wrong with it is a fault, and alarms go on."""

import errno
import random
import sqlite3
from contextlib import closing

from PIL import Image

from fedfire.errors import ModelError
from fedfire.watch.store import Store
from tests.support.dispatching import dispatching, report, webhook
from tests.support.services import WebServer, eventually
from tests.support.views import view

IMAGE = Image.fromarray(view(seed=0))


def test_a_full_disk_stops_recording_and_not_alarms(tmp_path, monkeypatch):
    def fail(error):
        def failing(*_, **__):
            raise error

        return failing

    with WebServer() as server, dispatching(tmp_path, webhook(server.place)) as (dispatcher, shown):
        with monkeypatch.context() as full:
            no_space = fail(OSError(errno.ENOSPC, "No space"))
            full.setattr("fedfire.watch.recording.media.write_atomically", no_space)
            full.setattr(Store, "write", fail(ModelError("database or disk is full")))
            dispatcher.dispatch(report("alarm_start", image=IMAGE))
            eventually(lambda: len(server.seen) >= 2)
            (alarm,) = [event for event in shown if event.is_alarm]
            assert dispatcher.faults.keys() == {"storage"}
        eventually(lambda: shown[-1].event == "fault_end")
    assert [event.id for event in Store(tmp_path, 10**8).left_open()] == [alarm.id]


def test_ninety_days_with_a_jumping_clock_stay_within_the_quota(tmp_path):
    chance, now_s, quota_bytes, sizes = random.Random(0), 1.8e9, 1_000_000, []
    with dispatching(tmp_path, quota_bytes=quota_bytes) as (dispatcher, shown):
        for _ in range(90):
            for _ in range(6):
                now_s += 4 * 3600 + chance.choice([0] * 8 + [-3e8, 3e8]) * (now_s > 1e9)
                dispatcher.dispatch(report("alarm_start", image=IMAGE), now_s)
                dispatcher.dispatch(report("alarm_end"), now_s)
            dispatcher.flush()
            files = [*tmp_path.glob("events.sqlite"), *tmp_path.glob("media/*.jpg")]
            sizes.append(sum(file.stat().st_size for file in files))
    assert quota_bytes * 0.8 < max(sizes) <= quota_bytes
    kept = [(tmp_path / event.snapshot).exists() for event in shown if event.snapshot]
    assert kept == sorted(kept)
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as db:
        ids = [id for (id,) in db.execute("SELECT id FROM events ORDER BY number")]
    assert 20 < len(ids) < len(shown)
    assert ids == [event.id for event in shown[-len(ids) :]]
