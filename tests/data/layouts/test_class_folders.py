import os

import pytest

from fedfire.data.dataset import fingerprint, load_dataset
from fedfire.errors import DataError, UsageError
from tests.support.runs import write_pictures


def understood(*sources):
    return {p.path.name: (p.site, p.label) for p in load_dataset(sources).pictures}


def test_classes_go_by_name_in_any_spelling(tmp_path):
    write_pictures(
        tmp_path / "bank", "Fire/a.JPG", "no_fire/b.png", "烟/c.png", "Non-Fire images/d.png"
    )
    assert understood(tmp_path / "bank") == {
        "a.JPG": ("bank", "fire"),
        "b.png": ("bank", "neutral"),
        "c.png": ("bank", "smoke"),
        "d.png": ("bank", "neutral"),
    }


def test_split_folders_stand_above_or_below_the_classes(tmp_path):
    write_pictures(
        tmp_path, "Training Data/fire/a.png", "valid_images/fire/b.png", "neutral/test/c.png"
    )
    splits = {p.path.name: p.split for p in load_dataset([tmp_path]).pictures}
    assert splits == {"a.png": "train", "b.png": "val", "c.png": "test"}


def test_sites_are_arguments_or_folders_above_the_classes(tmp_path):
    write_pictures(tmp_path, "all/north/data/fire/a.png", "all/south/data/fire/b.png")
    expected = {"a.png": ("north/data", "fire"), "b.png": ("south/data", "fire")}
    assert understood(tmp_path) == expected
    assert understood(tmp_path / "all/north/data", tmp_path / "all/south/data") == expected
    with pytest.raises(UsageError, match="twice"):
        load_dataset([tmp_path, tmp_path / "all" / ".."])


def test_a_folder_inside_a_class_is_a_group_unless_it_is_the_whole_class(tmp_path):
    names = (
        "fire/v1/a.png",
        "fire/v1/b.png",
        "fire/v2/c.png",
        "smoke/all/d.png",
        "smoke/all/e.png",
    )
    write_pictures(tmp_path, *names)
    a, b, c, d, e = (picture.group for picture in load_dataset([tmp_path]).pictures)
    assert a == b != c
    assert d != e


def test_what_is_not_understood_is_reported_and_litter_is_not(tmp_path):
    write_pictures(
        tmp_path, "fire/a.png", "cats/b.png", "fire/c.mp4", "fire/._a.png", "__MACOSX/fire/d.png"
    )
    (tmp_path / "smoke").mkdir()
    dataset = load_dataset([tmp_path])
    assert [picture.path.name for picture in dataset.pictures] == ["a.png"]
    assert [skip.path.name for skip in dataset.skipped] == ["cats", "c.mp4"]
    assert dataset.notes[0] == f"The class folder {tmp_path / 'smoke'} holds no pictures."
    assert '--class-map "cats=CLASS"' in dataset.notes[1]


def test_a_class_map_names_other_folders_and_outranks_the_usual_sense(tmp_path):
    write_pictures(tmp_path, "Wild Fire/a.png", "0/b.png", "-1/c.png", "1/d.png", "default/e.png")
    dataset = load_dataset(
        [tmp_path], "wild_fire=flame, 0=neutral;1=smoke,-1=skip,default=smoke,x=fire"
    )
    assert {p.path.stem: p.label for p in dataset.pictures} == {
        "a": "fire",
        "b": "neutral",
        "d": "smoke",
        "e": "smoke",
    }
    assert [skip.path.name for skip in dataset.skipped] == ["-1"]
    assert "no effect for 'x'" in dataset.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("other", "not of the form"),
        ("other=lamp", "cannot make"),
        ("a=fire,A=smoke", "two meanings"),
    ],
)
def test_a_faulty_class_map_is_wrong_usage(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        load_dataset([tmp_path], text)


def test_advice_never_puts_a_strange_name_into_a_command(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "$(date)/b.png")
    assert '--class-map "NAME=CLASS"' in load_dataset([tmp_path]).notes[0]


def test_a_wrapping_folder_may_be_named_as_a_class(tmp_path):
    write_pictures(tmp_path, "fire_dataset/fire_images/a.png", "fire_dataset/non_fire_images/b.png")
    assert [label for _, label in understood(tmp_path).values()] == ["fire", "neutral"]


def test_a_picture_is_known_by_its_bytes_where_its_name_says_nothing(tmp_path):
    write_pictures(tmp_path, "дым/снимок", "fire/صورة.jpg_large", "fire/🔥.BMP", "fire/.DS_Store")
    (tmp_path / "fire/Thumbs.db").write_bytes(b"x")
    (tmp_path / "fire/notes.pdf").write_bytes(b"%PDF-1.4")
    dataset = load_dataset([tmp_path])
    assert [picture.label for picture in dataset.pictures] == ["fire", "fire", "smoke"]
    assert [skip.path.name for skip in dataset.skipped] == ["notes.pdf"]


def test_names_tie_copies_and_frames_into_groups(tmp_path):
    tail = ".rf." + "0123456789abcdef"
    families = [
        [f"fire/a_jpg{tail}1.jpg", f"fire/a_jpg{tail}2.jpg"],
        [f"fire/yard_mp4-3_jpg{tail}.jpg", f"neutral/yard_mp4-41_jpg{tail}.jpg"],
        ["images-224x224/fire/Ogden849.png", "images-224x224/nofire/Ogden12.png"],
        ["fire/WEB00001.jpg", "fire/WEB00001_mirror.jpg"],
        ["fire/img1.jpg"],
        ["fire/img2.jpg"],
    ]
    write_pictures(tmp_path, *(name for family in families for name in family))
    groups = {p.path: p.group for p in load_dataset([tmp_path]).pictures}
    each = [{groups[tmp_path / name] for name in family} for family in families]
    assert sum(map(len, each)) == len(set().union(*each)) == len(families)


def test_a_path_that_names_two_classes_is_refused(tmp_path):
    write_pictures(tmp_path, "neutral/smoke/a.png")
    with pytest.raises(DataError, match="more than one class"):
        load_dataset([tmp_path])


@pytest.mark.skipif(os.name != "posix", reason="it makes links and pipes")
def test_a_link_to_itself_and_a_pipe_do_not_hang(tmp_path):
    write_pictures(tmp_path, "fire/a.png")
    (tmp_path / "fire" / "again").symlink_to(tmp_path)
    (tmp_path / "fire" / "outside").symlink_to(tmp_path.parent)
    os.mkfifo(tmp_path / "fire" / "pipe.png")
    dataset = load_dataset([tmp_path])
    assert len(dataset.pictures) == 1
    assert [skip.reason for skip in dataset.skipped] == [
        "it links back to a folder above it",
        "it links back to a folder above it",
        "it is not a file",
    ]


def test_copies_that_disagree_are_skipped_and_copies_across_splits_are_noted(tmp_path):
    write_pictures(tmp_path, "train/fire/a.png", "train/fire/b.png", "test/smoke/c.png")
    (tmp_path / "test/smoke/a.png").write_bytes((tmp_path / "train/fire/a.png").read_bytes())
    (tmp_path / "train/smoke").mkdir()
    (tmp_path / "train/smoke/c.png").write_bytes((tmp_path / "test/smoke/c.png").read_bytes())
    dataset = load_dataset([tmp_path])
    assert [skip.reason for skip in dataset.skipped] == [
        "copies of it are labelled fire and smoke"
    ] * 2
    assert "1 held-out picture" in dataset.notes[0]


def test_the_fingerprint_follows_content_and_labels_not_file_names(tmp_path):
    write_pictures(tmp_path, "fire/a.png", "smoke/b.png")
    before = fingerprint(load_dataset([tmp_path]).pictures)
    (tmp_path / "fire/a.png").rename(tmp_path / "fire/z.png")
    assert fingerprint(load_dataset([tmp_path]).pictures) == before
    (tmp_path / "fire/z.png").rename(tmp_path / "smoke/z.png")
    assert fingerprint(load_dataset([tmp_path]).pictures) != before


def test_split_folders_are_not_taken_for_sites(tmp_path):
    write_pictures(tmp_path, "train/fire/a.png", "test/fire/b.png")
    with pytest.raises(UsageError, match="folder above"):
        load_dataset([tmp_path / "train", tmp_path / "test"])


def test_a_site_without_split_folders_holds_out_its_own(tmp_path):
    write_pictures(
        tmp_path, "a/train/fire/0.png", "a/test/fire/0.png", *(f"b/fire/{n}.png" for n in range(60))
    )
    assert {p.split for p in load_dataset([tmp_path]).pictures if p.site == "b"} == {
        "train",
        "val",
        "test",
    }


@pytest.mark.skipif(os.name != "posix", reason="it makes links")
def test_two_sites_may_link_to_one_folder_but_links_may_not_multiply(tmp_path):
    write_pictures(tmp_path, "quiet/n.png")
    for site in "ab":
        (tmp_path / "data" / site).mkdir(parents=True)
        (tmp_path / "data" / site / "neutral").symlink_to(tmp_path / "quiet")
    assert [picture.site for picture in load_dataset([tmp_path / "data"]).pictures] == ["a", "b"]
    for level in range(25):
        (tmp_path / str(level)).mkdir()
        for name in "xy":
            (tmp_path / str(level) / name).symlink_to(
                tmp_path / str(level - 1 if level else "quiet")
            )
    with pytest.raises(DataError, match="links"):
        load_dataset([tmp_path / "24"])
