import pytest

from fedfire.data.boxes import Box
from fedfire.data.dataset import load_dataset
from fedfire.errors import DataError
from tests.support.layouts import put
from tests.support.runs import write_pictures

CLEAN = "train: images/a\nval: images/b\nnc: 2\nnames:\n  0: smoke\n  1: fire\n"
FIRE = Box("fire", 0.4, 0.0, 0.6, 0.5)


@pytest.fixture
def read(tmp_path):
    write_pictures(tmp_path, "images/a/f.png", "images/a/n.png", "images/b/s.png")

    def load(files, class_map=None):
        labels = {
            "labels/a/f.txt": "1 0.5 0.25 0.2 0.5\n",
            "labels/a/n.txt": "",
            "labels/b/s.txt": "0 0.5 0.5 1 1\n",
        }
        for name, text in (labels | files).items():
            if text is not None:
                put(tmp_path / name, text)
        return load_dataset([tmp_path], class_map)

    return load


def labels_of(dataset):
    return "".join(f"{p.path.stem}={p.label} " for p in dataset.pictures).strip()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("  ", "\t"),
        CLEAN.upper().replace("IMAGES/A", "images/a").replace("IMAGES/B", "images/b"),
        'path: "C:\\Users\\Li\\set"\n' + CLEAN.replace("/", "\\"),
        CLEAN.replace("images/b", '"D:\\new\\images\\b"'),
        "# Our set\n---\n" + CLEAN.replace("  0: smoke\n  1: fire", "  1: fire\n  '0': smoke"),
        CLEAN.replace("\n  0: smoke\n  1: fire", ' ["\\u70df", 火]'),
        CLEAN.replace("\n  0: smoke\n  1: fire", " smoke, fire"),
        CLEAN.replace("images/b", "&held [images/b]\nextra: *held"),
    ],
)
def test_a_data_yaml_as_people_save_it(read, saved):
    dataset = read({"Data.YAML": saved})
    assert labels_of(dataset) == "f=fire n=neutral s=smoke"
    assert [p.path.stem for p in dataset.pictures if p.split == "val"] == ["s"]
    assert dataset.pictures[0].boxes == (FIRE,)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "\ufeffSmoke \r\n\r\nFire\r\n\r\n"),
        ("labels/classes.txt", "smoke,fire"),
        ("labels/a/classes.txt", "1: fire\n0: smoke"),
        ("cfg/mine.names", "# classes\nsmoke\nfire"),
        ("notes.json", '{"categories": [{"id": 1, "name": "fire"}, {"id": 0, "name": "smoke"}]}'),
    ],
)
def test_other_files_of_names(read, name, text):
    assert labels_of(read({name: text})) == "f=fire n=neutral s=smoke"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no data.yaml, classes.txt or obj.names"),
        ({"data.yaml": "nc: 2"}, "--class-map"),
        ({"data.yaml": "Our set\n" + CLEAN}, "line 2 is not valid YAML"),
        ({"data.yaml": CLEAN.replace("nc: 2", "nc: 3")}, "nc: 3 but has 2 names"),
        ({"data.yaml": CLEAN + "Names: [fire, smoke]"}, "'names' stands twice"),
        ({"data.yaml": CLEAN.replace("1:", "0:")}, "'0' stands twice"),
        ({"data.yaml": "names:\n  0:smoke\n  1:fire"}, "neither a list nor numbered"),
        ({"data.yaml": "names: [smoke; fire]"}, "several names in one"),
        ({"data.yaml": "names: {1: smoke, 2: fire}"}, "off by one"),
        ({"data.yaml": CLEAN.encode("utf-16")}, "not UTF-8"),
        ({"data.yaml": CLEAN, "labels/a/classes.txt": "fire\nsmoke"}, "Class 0 is 'fire' in"),
        ({"classes.txt": "Our classes\nsmoke\nfire"}, "If that line is a title"),
    ],
)
def test_names_in_doubt_are_refused_with_the_cause(read, files, cause):
    with pytest.raises(DataError, match=cause):
        read(files)


def test_the_user_may_name_the_numbers(read):
    assert labels_of(read({}, "0=smoke,1=fire")) == "f=fire n=neutral s=smoke"
    assert labels_of(read({}, "1=smoke")) == "f=smoke n=neutral"
    assert labels_of(read({"data.yaml": "names: [no, yes]"}, "no=neutral,yes=fire")) == (
        "f=fire n=neutral s=neutral"
    )


def test_an_unknown_name_or_a_missing_file_is_never_neutral(read):
    files = {"data.yaml": "names: [haze, fire]", "labels/a/n.txt": None, "labels/a/gone.txt": ""}
    dataset = read(files | {"labels/a/f.txt": "1 0.5 0.25 0.2 0.5\n0 .5 .5 .1 .1"})
    assert labels_of(dataset) == "f=fire"
    assert {skip.path.name: skip.reason for skip in dataset.skipped} == {
        "gone.txt": "the picture 'gone' is not there",
        "s.png": "'haze' is not a known class",
        "n.png": "no label file mentions it",
    }


def test_only_the_user_can_say_that_no_label_file_means_neutral(read):
    files = {"data.yaml": CLEAN, "labels/a/n.txt": None}
    assert '--class-map "no label file=neutral"' in read(files).notes[0]
    assert labels_of(read(files, "no label file=neutral")) == "f=fire s=smoke n=neutral"


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff\r\n1\t0.5\t0.25\t0.2\t0.5\r\n\r\n",
        "1 0,5 0,25 0,2 0,5",
        "1,0.5,0.25,0.2,0.5",
        "1, 0.5, 0.25, 0.2, 0.5",
        "1;0,5;0,25;0,2;0,5",
        "1.0 5e-1 .25 .2 .5 0.93",
        "fire 0.5 0.25 0.2 0.5",
        "1 0.4 0.1 0.5 -0.02 0.6 0.3 0.5 0.5",
        "1 0.5 0.25 0.2 0.5\n0 0.5 0.5 0 0.1",
    ],
)
def test_a_label_file_as_tools_write_it(read, line):
    assert read({"data.yaml": CLEAN, "labels/a/f.txt": line}).pictures[0].boxes == (FIRE,)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("1 40 20 10 10", "in pixels"), ("1 0.5 0.5", "too short"), ("1 .5 .5 inf .1", "no number")],
)
def test_a_faulty_label_file_costs_its_own_picture(read, line, cause):
    dataset = read({"data.yaml": CLEAN, "labels/a/f.txt": line})
    assert labels_of(dataset) == "n=neutral s=smoke"
    assert cause in dataset.skipped[0].reason


def test_a_box_without_area_still_gives_the_class(read):
    dataset = read({"data.yaml": CLEAN, "labels/a/f.txt": "1 0.5 0.5 0 0"})
    assert (dataset.pictures[0].label, dataset.pictures[0].boxes) == ("fire", ())
    assert "dropped from 1 picture" in dataset.notes[0]


def test_one_site_does_not_lend_its_names_to_another(tmp_path):
    for site in ("north", "wildfire"):
        write_pictures(tmp_path, f"{site}/images/a.png")
        put(tmp_path / site / "labels/a.txt", "0 .5 .5 .2 .2")
    put(tmp_path / "north/data.yaml", "names: [fire]")
    with pytest.raises(DataError, match=r"wildfire.labels use 0"):
        load_dataset([tmp_path])


def test_a_data_yaml_may_point_to_another_folder(read, tmp_path):
    read({}, "0=fire,1=fire")
    file = put(tmp_path / "cfg/set.yaml", f"path: {tmp_path}\n{CLEAN}")
    assert labels_of(load_dataset([file])) == "f=fire n=neutral s=smoke"


def test_a_copy_of_fasdd_with_other_numbers_shows_by_its_file_names(tmp_path):
    for name, text in {"fire_CV01": "1 .5 .5 .2 .2", "neitherFireNorSmoke_CV02": ""}.items():
        write_pictures(tmp_path, f"images/{name}.jpg")
        put(tmp_path / f"labels/{name}.txt", text)
    (skip,) = load_dataset([tmp_path]).skipped
    assert skip.reason == "its name says fire, but its label file says smoke"


def test_text_files_in_class_folders(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "smoke/b.png", "neutral/c.png")
    put(tmp_path / "fire/a.txt", "A barn on fire, seen from the road at night")
    put(tmp_path / "smoke/b.txt", "")
    assert labels_of(load_dataset([tmp_path])) == "a=fire c=neutral b=smoke"
    put(tmp_path / "fire/a.txt", "1 0.5 0.25 0.2 0.5")
    put(tmp_path / "smoke/b.txt", "0 .5 .5 .2 .2")
    assert "Until then the folders give the classes" in load_dataset([tmp_path]).notes[0]
    put(tmp_path / "classes.txt", "smoke\nfire")
    assert load_dataset([tmp_path]).pictures[0].boxes == (FIRE,)
    put(tmp_path / "classes.txt", "fire\nsmoke")
    swapped = load_dataset([tmp_path])
    assert labels_of(swapped) == "c=neutral"
    assert swapped.skipped[0].reason == "its folder says fire, but YOLO says smoke"


def test_class_folders_side_by_side_label_what_has_no_boxes_yet(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "fire/b.png")
    put(tmp_path / "fire/a.txt", "0 0.5 0.25 0.2 0.5")
    put(tmp_path / "fire/classes.txt", "fire")
    assert labels_of(load_dataset([tmp_path])) == "a=fire"
    write_pictures(tmp_path, "neutral/c.png")
    dataset = load_dataset([tmp_path])
    assert (labels_of(dataset), dataset.notes) == ("a=fire b=fire c=neutral", [])
    assert len({picture.site for picture in dataset.pictures}) == 1
