"""Something fails beside a real watch and stays so. A fire must get out all the same."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import httpx
import pytest

from tests.support.services import free_port, program
from tests.support.watch_process import Cameras, Receiver, WatchProcess, matching, seconds_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library")
QUICK = "persist_s = 0.5\nclear_s = 1\nrate = 3"
TIMERS = {"events.storage_monitor.STALL_S": 2, "events.storage_monitor.NOTICE_S": 2}


@pytest.fixture
def cameras():
    with Cameras() as server:
        yield server


@pytest.fixture
def hook():
    with Receiver() as server:
        yield server


def ends(watch, hook, start):
    return watch.until(lambda: hook.has("fault_end", incident=start["incident"]))


def test_with_every_fsync_blocked_a_fire_is_sent_and_outlasts_a_kill(tmp_path, cameras, hook):
    with Receiver(503) as late:
        config = cameras.table("yard", QUICK) + hook.table("hook") + late.table("late")
        with WatchProcess(tmp_path, config, TIMERS).with_fsync_shim() as watch:
            watch.until_well("yard")
            with watch.fsync_blocked():
                cameras.burning.add("yard")
                alarm = watch.until(lambda: hook.has("alarm_start"))[0]
                fault = watch.until(lambda: hook.has("fault_start", label="storage"))[0]
                unstored = watch.state / "unstored.json"
                watch.until(lambda: fault["id"] in unstored.read_text())
                watch.stop()
            late.status = 200
            watch.start().until(lambda: late.has("alarm_start", id=alarm["id"]))
            watch.until(lambda: matching(watch.stored(), "alarm_start", id=alarm["id"]))
            ends(watch, hook, fault)
    assert "the disk has not answered" in fault["reason"]


def test_a_reader_of_the_database_holds_up_no_alarm_while_many_cameras_go_down(
    tmp_path, cameras, hook
):
    others = [f"c{number}" for number in range(98)]
    cameras.links = dict.fromkeys(others, "down")
    config = "".join(cameras.table(name, QUICK) for name in ["yard", *others]) + hook.table("hook")
    with WatchProcess(tmp_path, config, TIMERS | {"pipeline.health.LOST_S": 6}) as watch:
        watch.until(lambda: (watch.state / "events.sqlite").exists() and watch.status()["cameras"])
        with watch.database_held():
            watch.until(lambda: len(hook.has("fault_start", label="lost")) >= 98)
            cameras.burning.add("yard")
            alarm = watch.until(lambda: hook.has("alarm_start"))[0]
            held = "another program holds events.sqlite"
            fault = watch.until(lambda: hook.has("fault_start", label="storage"))[-1]
            watch.until(lambda: held in watch.status()["faults"].get("storage", ""))
        ends(watch, hook, fault)
        watch.until(lambda: matching(watch.stored(), "alarm_start", id=alarm["id"]))


def test_a_webhook_that_never_finishes_is_a_fault_and_then_gets_what_it_missed(
    tmp_path, cameras, hook
):
    timers = {"notify.web_client.TIMEOUT_S": 2, "notify.worker.DOWN_S": 3}
    cameras.burning.add("yard")
    with Receiver(102) as odd:
        config = cameras.table("yard", QUICK) + odd.table("odd") + hook.table("hook")
        with WatchProcess(tmp_path, config, timers) as watch:
            alarm = watch.until(lambda: hook.has("alarm_start"))[0]
            fault = watch.until(lambda: hook.has("fault_start", label="delivery to odd"))[0]
            odd.status = 200
            watch.until(lambda: odd.has("alarm_start", id=alarm["id"]))
            ends(watch, hook, fault)
    assert fault["reason"] == "events are waiting, since it does not answer"


def test_a_read_only_state_folder_is_a_fault_until_it_can_be_written(tmp_path, cameras, hook):
    (tmp_path / "state").mkdir(0o500)
    as_a_user = () if os.geteuid() else (program("setpriv"), "--bounding-set=-dac_override")
    cameras.burning.add("yard")
    config = cameras.table("yard", QUICK) + hook.table("hook")
    with WatchProcess(tmp_path, config, {}, as_a_user) as watch:
        alarm = watch.until(lambda: hook.has("alarm_start"))[0]
        fault = watch.until(lambda: hook.has("fault_start", label="storage"))[0]
        watch.state.chmod(0o700)
        ends(watch, hook, fault)
        watch.until(lambda: matching(watch.stored(), "alarm_start", id=alarm["id"]))
    assert "Permission denied" in fault["reason"]


def test_an_owed_alarm_whose_row_is_damaged_is_still_delivered(tmp_path, cameras, hook):
    hook.status = 503
    cameras.burning.add("yard")
    with WatchProcess(tmp_path, cameras.table("yard", QUICK) + hook.table("hook"), {}) as watch:
        alarm = watch.until(lambda: matching(watch.stored(), "alarm_start"))[0]
        watch.stop(signal.SIGTERM)
        with closing(sqlite3.connect(watch.state / "events.sqlite")) as db, db:
            db.execute("UPDATE events SET json = x'7bff00' WHERE id = ?", [alarm["id"]])
        hook.status = 200
        again = watch.start().until(lambda: hook.has("alarm_start", id=alarm["id"]))[0]
        fault = watch.until(lambda: hook.has("fault_start", label="storage"))[0]
        watch.until(lambda: len({each["id"] for each in hook.has("alarm_start")}) > 1)
    assert (again["camera"], again["label"]) == ("yard", "fire")
    assert "damaged row" in fault["reason"]


def test_a_deleted_state_folder_is_made_again_and_lets_no_second_watch_in(tmp_path, cameras, hook):
    cameras.links["hall"] = "down"
    config = cameras.table("yard", QUICK) + cameras.table("hall") + hook.table("hook")
    with WatchProcess(tmp_path, config, {"pipeline.health.LOST_S": 3}) as watch:
        watch.until(lambda: matching(watch.stored(), "fault_start", camera="hall"))
        watch.process.send_signal(signal.SIGSTOP)
        shutil.rmtree(watch.state)
        with WatchProcess(tmp_path, config, {}) as second:
            assert second.process.wait(90) == 1
        watch.process.send_signal(signal.SIGCONT)
        cameras.burning.add("yard")
        watch.until(lambda: matching(watch.stored(), "alarm_start"))
        watch.until(lambda: hook.has("fault_start", label="storage"))
    assert "Another fedfire" in watch.errors
    assert not hook.has("fault_end", camera="hall")


def test_the_time_that_a_watch_was_down_is_told_when_it_is_back(tmp_path, cameras, hook):
    def told(how):
        return [e for e in hook.has("fault_start", label="down") if how in e["reason"]]

    config = cameras.table("yard") + hook.table("hook")
    with WatchProcess(tmp_path, config, {}) as watch:
        for how, words in [(signal.SIGKILL, "it was killed"), (signal.SIGTERM, "it was stopped")]:
            watch.until_well("yard")
            assert not told(words)
            watch.stop(how)
            last_s = watch.status()["utc_s"]
            fault = watch.start().until(lambda words=words: told(words))[0]
            assert seconds_of(fault) == pytest.approx(last_s, abs=1)
            assert seconds_of(ends(watch, hook, fault)[0]) > last_s


def test_nothing_calls_a_blind_watch_well(tmp_path, cameras, hook):
    port = free_port()
    config = f'heartbeat = "http://{hook.place}"\nheartbeat_s = 1\nmetrics = {port}\n'
    config += cameras.table("yard") + hook.table("hook")

    def metrics():
        return httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    def stops(why):
        watch.until(lambda: f"The heartbeat has stopped, since {why}" in watch.errors)
        return hook.heartbeats

    config += cameras.table("hall")
    with WatchProcess(tmp_path, config, {"notify.heartbeat._QUIET_S": 2}) as watch:
        watch.until(lambda: hook.heartbeats and 'fedfire_fault{camera="hall"} 0' in metrics())
        cameras.links = dict.fromkeys(("yard", "hall"), "damaged")
        watch.until(lambda: len(hook.has("fault_start", label="damaged")) >= 2)
        watch.until(
            lambda: all(f'fault{{camera="{name}"}} 1' in metrics() for name in cameras.links)
        )
        heartbeats = stops("no camera is healthy")
        watch.until(lambda: all(each["fault"] for each in watch.status()["cameras"]))
        assert hook.heartbeats == heartbeats
        cameras.links = {"hall": "damaged"}
        watch.until(lambda: hook.heartbeats > heartbeats, within_s=200)


def test_the_heartbeat_stops_while_a_fault_has_reached_nobody(tmp_path, cameras, hook):
    cameras.links["hall"] = "down"
    timers = {"notify.heartbeat._QUIET_S": 1, "pipeline.health.LOST_S": 3}
    with Receiver(503) as only:
        config = f'heartbeat = "http://{hook.place}"\nheartbeat_s = 1\n' + only.table("only")
        config += cameras.table("yard") + cameras.table("hall")
        with WatchProcess(tmp_path, config, timers) as watch:
            watch.until(lambda: "no destination has been told of a fault" in watch.errors)
            heartbeats, only.status = hook.heartbeats, 200
            watch.until(lambda: hook.heartbeats > heartbeats)
            assert only.has("fault_start", camera="hall")
