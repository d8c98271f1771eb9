import pytest

from fedfire.data.dataset import fingerprint, load_dataset
from fedfire.data.pictures import Box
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

    def load(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return load_dataset([tmp_path / "list.csv"])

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
        (CLEAN.replace("neutral", "0"), "line 3: '0' is no class"),
        (CLEAN.replace("val", "later"), "line 3: 'later' is no split"),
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
