"""Labels that contradict the names of files and folders."""

import csv
from pathlib import Path

import pytest

from fedfire.data.dataset import load_dataset
from tests.support.layouts import put


@pytest.fixture
def warnings(read):
    def of(labels, class_map=None):
        pairs = [pair.split("=") for pair in labels.split()]
        files = {"list.csv": "\n".join(map(",".join, [("path", "label"), *pairs]))}
        dataset = read(" ".join(path for path, _ in pairs), files, class_map, "list.csv")
        assert len(dataset.pictures) == len(pairs)
        return " ".join(note for note in dataset.notes if "contradicts" in note)

    return of


def test_pictures_of_no_fire_that_are_boxed_whole_as_fire(read):
    stems = [f"{kind}.{number}" for kind in ("fire", "non_fire") for number in (1, 2, 3)]
    files = {f"labels/{stem}.txt": "0 0.5 0.5 1.0 1.0" for stem in stems} | {"classes.txt": "fire"}
    (note,) = read(" ".join(f"images/{stem}.png" for stem in stems), files).notes
    assert "contradicts the label fire of 3 pictures" in note
    assert "non_fire.3.png. A box round the whole frame" in note


@pytest.mark.parametrize(
    "wrong",
    [
        "NoFire007.png=fire",
        "cam2-not-fire-7_png.rf.0123456789abcdef0123.png=fire",
        "no_smoke_1.png=smoke",
        "neutral_3.png=smoke",
        "fire.3.png=neutral",
        "forest_fire_12.png=neutral",
        "Smoke_4.png=neutral",
        "火灾5.png=neutral",
        "non_fire/7.png=fire",
        "fire/day_2/7.png=neutral",
    ],
)
def test_the_contradicted_picture_is_named(warnings, wrong):
    path, label = wrong.split("=")
    said = warnings(f"1.png=fire 2.png=smoke 3.png=neutral {wrong}")
    assert f"the label {label} of 1 picture" in said
    assert str(Path(path)) in said


def test_fire_and_smoke_that_were_swapped(warnings):
    said = warnings("fire_1.png=smoke fire_2.png=smoke smoke_1.png=fire 4.png=neutral")
    assert "label fire of 1 picture" in said
    assert "label smoke of 2 pictures" in said


def test_a_class_folder_that_contradicts_a_file_name(read):
    assert "nofire_1.png" in read("fire/nofire_1.png fire/2.png neutral/3.png").notes[0]


@pytest.mark.parametrize(
    "labels",
    [
        "fire_1.png=fire fire_2.png=neutral fire_3.png=smoke fire_4.png=neutral",
        "fire/1.png=fire fire/2.png=neutral",
        "1.png=fire fire_truck_2.png=neutral smoke_detector.png=neutral fireworks.png=neutral",
        "fire_1.png=fire fire_2.png=smoke smoke_1.png=smoke smoke_2.png=fire no_fire.png=smoke",
        "1.png=neutral 2.png=neutral fire1_mp4-3.png=neutral fire1_mp4-9.png=fire",
        "default/1.png=fire dark_background.png=fire no_smoke.png=neutral casino_fire.png=fire",
        "1.png=fire 2.png=neutral smoke_1.png=neutral",
    ],
)
def test_ordinary_names_raise_no_warning(warnings, labels):
    assert warnings(labels) == ""


def test_a_word_that_the_user_redefined_is_no_witness(warnings):
    assert warnings("1.png=fire 2.png=neutral flame_1.png=flame", "flame=neutral") == ""


def test_the_corpus_under_its_sources_own_names_raises_no_warning(corpus, tmp_path):
    rows = list(csv.DictReader(corpus.read_text().splitlines()))
    lines = [[f"{row['site']}/{row['source_path']}", row["label"], row["site"]] for row in rows]
    for number, (path, _, _) in enumerate(lines):
        put(tmp_path / path, str(number))
    with put(tmp_path / "list.csv", "").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["path", "label", "site"], *lines])
    dataset = load_dataset([tmp_path / "list.csv"])
    assert len(dataset.pictures) > 6000
    assert not [note for note in dataset.notes if "contradicts" in note]
