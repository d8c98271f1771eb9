import pytest

from fedfire.data.boxes import Box
from fedfire.data.dataset import fingerprint, load_dataset
from fedfire.errors import DataError
from tests.support.runs import write_pictures

CLEAN = """path,label,site,split,group
x/a.png,fire,bank,train,one
x/b.png,neutral,bank,val,two
x/é.png,smoke,forest,test,three
"""


@pytest.fixture
def read(tmp_path):
    write_pictures(tmp_path, "x/a.png", "x/b.png", "x/é.png")

    def load(text, encoding="utf-8", class_map=None):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return load_dataset([tmp_path / "list.csv"], class_map)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("/", "\\"),
        'Our "best" pictures, 2026\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("path,label", "File Name,CLASS")
        .replace("fire", "FIRE")
        .replace("val", "Validation"),
        CLEAN.replace("bank,val", "Bank,val"),
        CLEAN.replace("x/a.png", "X\\A.PNG").replace("é", "e\u0301"),
        CLEAN.replace("x/", "D:\\Fire pictures\\x\\"),
        CLEAN.replace("fire", '"smoke, fire"'),
        CLEAN.replace("x/b.png", CLEAN.partition("\n")[0] + '\n"x/b.png"'),
    ],
)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(read, saved):
    dataset = read(saved)
    assert [(p.path.name, p.label, p.site, p.split, p.group) for p in dataset.pictures] == [
        ("a.png", "fire", "bank", "train", "one"),
        ("b.png", "neutral", "bank", "val", "two"),
        ("é.png", "smoke", "forest", "test", "three"),
    ]
    assert dataset.skipped == []


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace("neutral", "0"), "line 3: '0' is not a class"),
        (CLEAN.replace("val", "later"), "line 3: 'later' is not a split"),
        (CLEAN.replace("forest", ""), "line 4 names no site"),
        (CLEAN.replace("two", "two,three"), "line 3 has more cells"),
        (CLEAN.replace("one", '"one'), "line 2 opens a quotation"),
        (CLEAN.replace("group", "label"), "two columns"),
        (CLEAN.partition("\n")[2], "no header row"),
        (CLEAN.partition("\n")[0], "lists no pictures"),
        (CLEAN.replace("x/", "y/"), "None of the pictures"),
    ],
)
def test_a_refusal_names_its_cause(read, saved, cause):
    with pytest.raises(DataError, match=cause):
        read(saved)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_not_guessed(read, encoding):
    with pytest.raises(DataError, match="UTF-8"):
        read(CLEAN, encoding)


def test_a_manifest_and_its_boxes_may_come_from_another_machine(read, tmp_path):
    boxes = "path,label,cx,cy,w,h\n/home/li/set/x/a.png,fire,.5,.5,.2,.2"
    (tmp_path / "boxes.csv").write_text(boxes)
    pictures = read(CLEAN.replace("x/", "/home/li/set/x/")).pictures
    assert [(p.path.parent, len(p.boxes)) for p in pictures] == [
        (tmp_path / "x", boxes) for boxes in (1, 0, 0)
    ]


def test_an_absolute_path_that_is_gone_gets_no_stand_in(read, tmp_path):
    dataset = read(f"path,label\n{tmp_path}/x/a.png,fire\n/gone/x/b.png,neutral")
    assert [picture.path.name for picture in dataset.pictures] == ["a.png"]
    with pytest.raises(DataError, match="None of the pictures"):
        read("path,label\n/gone/north/x/a.png,fire\n/gone/south/x/a.png,fire")


def test_a_missing_file_or_label_is_reported_never_taken_as_neutral(read):
    dataset = read("path,label\nx/a.png,fire\nx/b.png,\nx/gone.png,fire\n")
    assert [(picture.site, picture.label) for picture in dataset.pictures] == [("list", "fire")]
    assert [skip.reason for skip in dataset.skipped] == [
        "line 3 has no label",
        "no such file or directory",
    ]


def test_boxes_come_from_a_file_beside_the_manifest_and_change_the_fingerprint(read, tmp_path):
    before = fingerprint(read(CLEAN).pictures)
    (tmp_path / "boxes.csv").write_text(
        f"path,label,cx,cy,w,h\n{tmp_path}/x/a.png,smoke,.5,.25,.2,.5\nunlisted.png,fire,.5,.5,1,1"
    )
    pictures = read(CLEAN).pictures
    assert [p.boxes for p in pictures] == [(Box("smoke", 0.4, 0.0, 0.6, 0.5),), (), ()]
    assert fingerprint(pictures) != before


@pytest.mark.parametrize(
    "saved",
    [
        "Boxes\r\n\r\nPath;Label;CX;CY;W;H\r\nx\\a.png;Fire;0,5;0,25;0,5;0,5\r\n;;;;;\r\n",
        "file,class,x0,y0,x1,y1\nx/a.png,fire,.25,0,.75,.5\nx/b.png,default,0,0,1,1",
        "filename,class,xmin,ymin,xmax,ymax\nx/a.png,fire,2,0,6,4",
    ],
)
def test_boxes_as_people_save_them(read, tmp_path, saved):
    (tmp_path / "Boxes.CSV").write_bytes(saved.encode())
    assert [p.boxes for p in read(CLEAN).pictures] == [(Box("fire", 0.25, 0, 0.75, 0.5),), (), ()]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("path,label,cx,cy,w,h\nx/a.png,fire,4,4,2,2", "line 2: cx, cy, w, h must be fractions"),
        ("path,label,cx,cy,w,h\nx/a.png,fire,.5,nan,.1,.1", "line 2: 'nan' is no number"),
        ("path,label,x,y,w,h\nx/a.png,fire,.5,.5,.1,.1", "needs the columns"),
    ],
)
def test_boxes_that_are_unclear_are_refused(read, tmp_path, saved, cause):
    (tmp_path / "boxes.csv").write_text(saved)
    with pytest.raises(DataError, match=cause):
        read(CLEAN)


def test_boxes_that_contradict_the_label_are_dropped_and_noted(read, tmp_path):
    (tmp_path / "boxes.csv").write_text("path,label,cx,cy,w,h\nx/b.png,fire,.5,.5,.2,.2")
    dataset = read(CLEAN)
    assert not any(picture.boxes for picture in dataset.pictures)
    assert "contradicts the label of 1" in dataset.notes[0]


def test_numbers_count_once_the_user_has_said_what_they_mean(read):
    dataset = read("path,label\nx/a.png,1.0\nx/b.png,0", class_map="0=neutral,1=fire")
    assert [picture.label for picture in dataset.pictures] == ["fire", "neutral"]


def test_a_column_for_each_class(read):
    text = "filename;Smoke;Fire;Unlabeled;by\nx/a.png;1;1;0;Li\nx/b.png;0;0;0;Li\nx/é.png;0;0;1;Li"
    dataset = read(text)
    assert [picture.label for picture in dataset.pictures] == ["fire", "neutral"]
    assert dataset.skipped[0].reason == "'Unlabeled' is not a known class"
    assert (
        read("file,fire,smoke\nx/a.png,0,1\nx/b.png,,").skipped[0].reason == "line 3 has no label"
    )
    with pytest.raises(DataError, match="line 2: '2' under 'fire'"):
        read("file,fire,smoke\nx/a.png,2,0")


def test_a_table_that_only_lies_beside_class_folders_cannot_overrule_them(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "neutral/b.png")
    (tmp_path / "weather.csv").write_text("day,wind\n1,3")
    (tmp_path / "guesses.csv").write_text("path,label\nfire/a.png,0")
    dataset = load_dataset([tmp_path])
    assert len(dataset.pictures) == 2
    assert "line 2: '0' is not a class" in dataset.skipped[0].reason
    (tmp_path / "guesses.csv").write_text("path,label\nfire/a.png,fire\nneutral/b.png,fire")
    assert [skip.reason for skip in load_dataset([tmp_path]).skipped] == [
        "its folder says neutral, but CSV manifest says fire"
    ]
