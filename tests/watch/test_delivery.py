"""Events on their way out, to a real broker and web server, and into the state folder."""

import errno
import hmac
import json
import random
import sqlite3
from contextlib import closing, contextmanager

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from PIL import Image

from fedfire.errors import ModelError
from fedfire.watch.archive import Archive
from fedfire.watch.clerk import Clerk
from fedfire.watch.config import Apprise, Config, JsonLines, Mqtt, Webhook
from fedfire.watch.delivery.courier import Status
from fedfire.watch.delivery.destinations import open_destination, try_each
from fedfire.watch.happening import Happening
from fedfire.watch.sentry import Report
from fedfire.watch.store import Store
from tests.support.services import WebServer, broker, eventually, free_port
from tests.support.views import view

SECRET = "a secret of some length"
IMAGE = Image.fromarray(view(seed=0))


def webhook(place):
    return Webhook(name="hook", url=f"http://{place}/in", secret=SECRET)


def report(kind, camera="yard", label="fire", image=None):
    reason = "clear" if kind == "alarm_end" else "why" if kind == "fault_start" else None
    return Report(camera, Happening(kind, label, 1, reason, 0.9), image)


@contextmanager
def clerking(folder, *addresses):
    shown, destinations = [], [open_destination(each, folder, True) for each in addresses]
    clerk = Clerk(shown.append, Archive(folder, 10**8), destinations)
    clerk.start()
    try:
        yield clerk, shown
    finally:
        clerk.close(0)


@contextmanager
def subscribed(port):
    heard, client = [], Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.append(
        (message.topic, message.payload.decode())
    )
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    yield client, heard
    client.disconnect()


def test_a_webhook_is_signed_and_gets_the_live_alarm_first(tmp_path):
    port = free_port()
    with clerking(tmp_path, webhook(f"127.0.0.1:{port}")) as (clerk, shown):
        for kind, name in [
            ("fault_start", "a"),
            ("alarm_start", "b"),
            ("alarm_end", "b"),
            ("alarm_start", "c"),
        ]:
            clerk.report(report(kind, name))
        eventually(lambda: len(shown) == 4)
        with WebServer(port=port) as server:
            eventually(lambda: len(server.seen) == 4)
    assert [json.loads(each.body)["id"] for each in server.seen] == [
        shown[at].id for at in (3, 1, 2, 0)
    ]
    first = server.seen[0]
    signed = f"{first.headers['fedfire-timestamp']}.".encode() + first.body
    assert (
        first.headers["fedfire-signature"]
        == hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
    )


def test_the_last_word_on_a_burning_camera_is_not_that_an_earlier_fire_is_over(tmp_path):
    port = free_port()
    with clerking(tmp_path, webhook(f"127.0.0.1:{port}")) as (clerk, shown):
        for kind in ("alarm_start", "alarm_end", "alarm_start"):
            clerk.report(report(kind))
        eventually(lambda: len(shown) == 3)
        with WebServer(port=port) as server:
            eventually(lambda: not clerk.couriers[0].waiting)
    assert [each.headers["fedfire-id"] for each in server.seen] == [
        shown[at].id for at in (2, 0, 1, 2)
    ]


def test_neither_a_reader_of_the_store_nor_a_mistyped_address_holds_up_an_alarm(tmp_path, caplog):
    mistyped = webhook("127.0.0..1:9").model_copy(update={"name": "odd"})
    with WebServer() as server, clerking(tmp_path, mistyped, webhook(server.place)) as (clerk, _):
        with closing(sqlite3.connect(tmp_path / "events.sqlite")) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM events")
            clerk.report(report("alarm_start"))
            eventually(lambda: server.seen, within_s=45)
        eventually(lambda: "Cannot deliver to odd" in caplog.text)
        assert clerk.is_alive


def test_what_is_refused_for_good_is_set_aside_as_a_fault_and_holds_up_nothing(tmp_path):
    def answer(request):
        request.reply(422 if b'"bad"' in request.body or b"fault_start" in request.body else 200)

    with WebServer(answer) as server, clerking(tmp_path, webhook(server.place)) as (clerk, shown):
        clerk.report(report("alarm_start", "bad"))
        eventually(lambda: len(server.seen) == 2)
        clerk.report(report("alarm_start", "good"))
        eventually(lambda: len(server.seen) == 4 and not clerk.couriers[0].waiting)
    assert [event.event for event in shown[1::2]] == ["fault_start", "fault_end"]
    assert shown[1].reason == "an event is set aside, since it answers with status 422"
    assert Store(tmp_path, 10**8).owed() == []
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as db:
        assert (shown[0].id,) in db.execute("SELECT id FROM owed WHERE refused NOT NULL").fetchall()


def test_home_assistant_survives_restarts_of_the_broker_and_of_itself(tmp_path):
    port = free_port()
    server = broker(tmp_path, port)
    destination = open_destination(Mqtt(name="m", host="127.0.0.1", port=port), None, live=True)
    destination.show({"yard/#1": Status("fire", None)})
    for _ in range(2):  # This broker keeps nothing when it stops.
        with server, subscribed(port) as (_, heard):
            eventually(lambda: ("fedfire/status", "online") in heard)
    with server:
        eventually(destination._connected.is_set)
        with subscribed(port) as (client, heard):
            eventually(lambda: len(heard) == 4)
            topics = dict(heard)
            (alarm,) = [json.loads(text) for topic, text in heard if topic.endswith("alarm/config")]
            assert (alarm["device"]["name"], alarm["device_class"]) == ("yard/#1", "smoke")
            assert json.loads(topics[alarm["state_topic"]]) == {"alarm": "fire", "fault": None}
            client.publish("homeassistant/status", "online")
            eventually(lambda: len(heard) == 9)
            destination.show({"yard/#1": Status(None, "lost")})
            eventually(lambda: (alarm["state_topic"], '{"alarm": null, "fault": "lost"}') in heard)
            destination._client.socket().shutdown(2)
            eventually(lambda: ("fedfire/status", "offline") in heard)
    destination.close()


def test_a_test_alarm_tries_each_destination(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite fedfire/#\n")
    port = free_port()
    with WebServer() as server, broker(tmp_path, port, f"acl_file {tmp_path / 'acl'}"):
        destinations = [
            JsonLines(name="file", path=tmp_path / "events.jsonl"),
            webhook(f"127.0.0.1:{free_port()}"),
            Mqtt(name="allowed", host="127.0.0.1", port=port),
            Mqtt(name="forbidden", host="127.0.0.1", port=port, topic="other"),
            Apprise(name="chat", url=f"json://{server.place}/chat"),
        ]
        assert dict(try_each(Config(destinations=destinations))) == {
            "file": None,
            "hook": "it cannot be reached",
            "allowed": None,
            "forbidden": "the broker says: Not authorized",
            "chat": None,
        }
    assert "There is no fire" in json.loads(server.seen[0].body)["title"]
    assert json.loads((tmp_path / "events.jsonl").read_text())["reason"] == "test"


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_picture_leaves_only_if_asked_for(tmp_path, snapshot):
    with WebServer() as server:
        chat = Apprise(name="chat", url=f"json://{server.place}", snapshot=snapshot)
        with clerking(tmp_path, chat) as (clerk, _):
            clerk.report(report("alarm_start", image=IMAGE))
            eventually(lambda: server.seen)
    assert len(json.loads(server.seen[0].body)["attachments"]) == snapshot


def test_a_full_disk_stops_recording_and_not_alarms(tmp_path, monkeypatch):
    def fail(error):
        def failing(*_):
            raise error

        return failing

    with WebServer() as server, clerking(tmp_path, webhook(server.place)) as (clerk, shown):
        with monkeypatch.context() as full:
            full.setattr(
                "fedfire.watch.media.write_atomically", fail(OSError(errno.ENOSPC, "No space"))
            )
            full.setattr(Store, "add", fail(ModelError("database or disk is full")))
            clerk.report(report("alarm_start", image=IMAGE))
            eventually(lambda: len(server.seen) >= 2)
            assert [(e.event, e.label, e.snapshot) for e in shown[:2]] == [
                ("alarm_start", "fire", None),
                ("fault_start", "storage", None),
            ]
        eventually(lambda: shown[-1].event == "fault_end")
    assert [event.id for event in Store(tmp_path, 10**8).left_open()] == [shown[0].id]


def test_ninety_days_with_a_jumping_clock_stay_within_the_quota(tmp_path):
    chance, now_s, quota_bytes, sizes = random.Random(0), [1.8e9], 1_000_000, []
    shown = []
    clerk = Clerk(shown.append, Archive(tmp_path, quota_bytes), utc_s=lambda: now_s[0])
    for _ in range(90 * 6):
        now_s[0] += 4 * 3600 + chance.choice([0] * 8 + [-3e8, 3e8]) * (now_s[0] > 1e9)
        clerk.file(report("alarm_start", image=IMAGE))
        clerk.file(report("alarm_end"))
        sizes.append(sum(file.stat().st_size for file in tmp_path.rglob("*.*")))
    assert quota_bytes * 0.8 < max(sizes) <= quota_bytes
    kept = [(tmp_path / event.snapshot).exists() for event in shown[::2]]
    assert kept == sorted(kept)
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as db:
        ids = [id for (id,) in db.execute("SELECT id FROM events ORDER BY number")]
    assert 20 < len(ids) < len(shown)
    assert ids == [event.id for event in shown[-len(ids) :]]
