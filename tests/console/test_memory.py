"""Near misses, the scene memory and masks for one class, through a real console."""

import re
import time

import pytest

from fedfire.data.dataset import load_dataset
from fedfire.storage.records import store_record
from fedfire.watch.config import drawn_masks
from fedfire.watch.config.settings import WatchConfig
from fedfire.watch.memory.store import MemoryStore
from fedfire.watch.service import WatchService
from fedfire.watch.status import CameraStatus, StatusFiles, WatchStatus, camera_key
from tests.support.console import watch_a_fire
from tests.support.views import camera, colour_predictor, film, jpeg

NAME = "<b>yard</b>"
PAGE = f"/cameras/{camera_key(NAME)}"
LAMP = [((255, 80, 0), 0.25, 0.25, 0.25)]


@pytest.fixture(autouse=True)
def published(state):
    """A watch seems to be running."""
    files = StatusFiles(state)
    files.folder.mkdir(exist_ok=True)
    one = CameraStatus(
        name=NAME, alarm=None, fault=None, boxes=(), frame_utc_s=time.time(), masks=(), drawn=()
    )
    store_record(files.status_file, WatchStatus(utc_s=time.time(), running=True, cameras=(one,)))
    files.frame_file(camera_key(NAME)).write_bytes(jpeg())


def alarms_at_the_lamp(state, fps):
    clip, events = film(state.parent / "lamp.mp4", 6, lambda t: LAMP, fps), []
    config = WatchConfig(cameras=[camera(clip, NAME)], state=state)
    WatchService(config, colour_predictor()).watch_files(events.append, None)
    return [event for event in events if event.event == "alarm_start"]


def test_a_near_miss_is_offered_and_its_mark_trains_and_is_remembered(client, state):
    assert alarms_at_the_lamp(state, fps=5) == []
    page = client.get("/near-misses").text
    (id,) = re.findall(r'action="/near-misses/(\w+)/mark"', page)
    assert (NAME not in page, "&lt;b&gt;yard" in page) == (True, True)
    assert client.get(f"/near-misses/{id}/frame.jpg").headers["content-type"] == "image/jpeg"
    assert id not in client.get("/alarms").text + client.get("/near-misses?camera=gate").text

    assert client.post(f"/near-misses/{id}/mark", data={"mark": "neutral"}).status_code == 303
    assert {picture.label for picture in load_dataset([state]).pictures} == {"neutral"}
    assert client.get(f"{PAGE}/memory/{id}.jpg").status_code == 200
    assert id in client.get(f"{PAGE}/memory").text
    assert alarms_at_the_lamp(state, fps=2) == []

    client.post(f"/near-misses/{id}/mark", data={"mark": ""})
    assert not (state / "marks.csv").exists()
    assert alarms_at_the_lamp(state, fps=2)


@pytest.mark.parametrize(
    ("address", "form"),
    [
        ("/alarms/{alarm}/mark", {"mark": ""}),
        ("/alarms/{alarm}/mark", {"mark": "fire"}),
        (f"{PAGE}/memory/forget", {}),
        (f"{PAGE}/memory/forget", {"id": "{place}"}),
        (f"{PAGE}/missed", {"mark": "fire", "corners": "0.3,0.3 0.4,0.4"}),
    ],
)
def test_a_false_alarm_is_remembered_until_a_person_says_otherwise(client, state, address, form):
    (alarm,) = alarms_at_the_lamp(state, fps=2)
    client.post(f"/alarms/{alarm.id}/mark", data={"mark": "neutral"})
    assert alarms_at_the_lamp(state, fps=2) == []
    ids = {"alarm": alarm.id, "place": MemoryStore(state).remembered(NAME)[0].place.id}
    form = {name: value.format(**ids) for name, value in form.items()}
    StatusFiles(state).frame_file(camera_key(NAME)).touch()
    assert client.post(address.format(**ids), data=form).status_code == 303
    assert alarms_at_the_lamp(state, fps=2)


def test_a_mark_teaches_only_its_own_camera(client, state):
    alarm = watch_a_fire(state, "gate")
    watch_a_fire(state, NAME)
    client.post(f"/alarms/{alarm.id}/mark", data={"mark": "neutral"})
    assert [bool(MemoryStore(state).remembered(name)) for name in ("gate", NAME)] == [True, False]


def test_each_kind_of_mask_is_kept_apart(client, state):
    for kind, x in (("masks", 0.1), ("smoke_masks", 0.2)):
        client.post(f"{PAGE}/masks?kind={kind}", data={"masks": f"0,0 {x},0 {x},1"})
    both = drawn_masks.applied(camera(name=NAME), drawn_masks.load(state))
    assert (both.masks[0][1], both.smoke_masks[0][1], both.flame_masks) == ((0.1, 0), (0.2, 0), ())
    assert "0.2,0 0.2,1" in client.get(f"{PAGE}/masks?kind=smoke_masks").text
    assert client.get(f"{PAGE}/masks?kind=steam").status_code == 400
