from fedfire.data.dataset import load_dataset
from tests.support.runs import write_pictures


def test_an_export_that_lost_all_its_tags_is_not_silently_neutral(tmp_path):
    write_pictures(tmp_path, "images/a.png", "images/b.png")
    (tmp_path / "labels").mkdir()
    (tmp_path / "classes.txt").write_text("fire\nsmoke\n")
    for name in "ab":
        (tmp_path / "labels" / f"{name}.txt").touch()
    assert "all count as neutral" in " ".join(load_dataset([tmp_path]).notes)
    (tmp_path / "labels" / "a.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert "all count as neutral" not in " ".join(load_dataset([tmp_path]).notes)
