"""The state folder: whatever goes wrong with it is a fault, and alarms go on."""

import base64
import errno
import io
import json
import random
import sqlite3
import threading
from contextlib import closing

from PIL import Image

from fedfire.errors import ModelError
from fedfire.watch.config.settings import AppriseConfig
from fedfire.watch.downtime import DowntimeLog
from fedfire.watch.events.backlog import Backlog
from fedfire.watch.events.store import EventStore, StoredEvent
from fedfire.watch.notify.dispatcher import EventDispatcher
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
            full.setattr("fedfire.watch.events.media.write_atomically", no_space)
            full.setattr(EventStore, "write", fail(ModelError("database or disk is full")))
            dispatcher.dispatch(report("alarm_start", image=IMAGE))
            eventually(lambda: len(server.seen) >= 2)
            (alarm,) = [event for event in shown if event.is_alarm]
            assert dispatcher.faults.keys() == {"storage"}
        eventually(lambda: shown[-1].event == "fault_end")
    assert [event.id for event in EventStore(tmp_path, 10**8).left_open()] == [alarm.id]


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


def test_an_alarm_goes_ahead_of_the_faults_that_wait():
    shown, may_go_on = [], threading.Event()
    dispatcher = EventDispatcher(lambda event: (shown.append(event), may_go_on.wait()))
    for number in range(98):
        dispatcher.submit(report("fault_start", f"camera {number}", "lost"))
        eventually(lambda: shown)
    dispatcher.submit(report("alarm_start"))
    may_go_on.set()
    dispatcher.close(0)
    assert (len(shown), shown[1].event) == (99, "alarm_start")


def test_a_picture_is_sent_from_memory_while_its_file_cannot_be_written(tmp_path, monkeypatch):
    is_mended = threading.Event()
    writing = "fedfire.watch.events.media.write_atomically"
    monkeypatch.setattr(writing, lambda *_, **__: is_mended.wait())
    with WebServer() as server:
        chat = AppriseConfig(name="chat", url=f"json://{server.place}", snapshot=True)
        with dispatching(tmp_path, chat) as (dispatcher, _):
            dispatcher.dispatch(report("alarm_start", image=IMAGE))
            alarms = eventually(lambda: [each for each in server.seen if b"FIRE" in each.body])
            (sent,) = json.loads(alarms[0].body)["attachments"]
            is_mended.set()
    assert Image.open(io.BytesIO(base64.b64decode(sent["base64"]))).size == IMAGE.size


def test_a_full_backlog_gives_up_faults_before_alarms(tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.watch.events.backlog.MAX_EVENTS", 3)
    shown, backlog = [], Backlog(tmp_path)
    dispatcher = EventDispatcher(shown.append)
    for number, kind in enumerate(["alarm_start", *["fault_start"] * 3, "alarm_start"]):
        dispatcher.dispatch(report(kind, str(number)))
        backlog.add(StoredEvent(event=shown[-1]))
    dispatcher.close(0)
    assert [entry.event.camera for entry in backlog.batch().entries] == ["0", "3", "4"]


def test_unstored_events_that_cannot_be_read_are_set_aside_as_a_fault(tmp_path):
    (tmp_path / "unstored.json").write_text('{"format": "unstored", "entr')
    with dispatching(tmp_path) as (dispatcher, _):
        assert "unstored.damaged" in eventually(lambda: dispatcher.faults.get("storage"))
        dispatcher.dispatch(report("alarm_start"))
    assert (tmp_path / "unstored.damaged").read_text().endswith('"entr')
    assert any(event.is_alarm for event in EventStore(tmp_path, 10**8).left_open())


def test_a_watch_that_stood_still_says_so():
    now_s, told = [0.0], []
    log = DowntimeLog(lambda said, utc_s: told.append((said.transition, utc_s)), lambda: now_s[0])
    for now_s[0] in (9, 18, 618):
        log.tick()
    (start, since_s), (end, until_s) = told
    assert (start.kind, end.kind, "(0:10:00)" in start.reason) == ("fault_start", "fault_end", True)
    assert until_s - since_s >= 600
