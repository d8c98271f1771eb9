"""The gate and the check of labels, with the starter."""

import json
import shutil
from dataclasses import replace

import pytest

from fedfire.data.dataset import load_dataset
from fedfire.data.pictures import in_split
from fedfire.detector.gate import try_model
from fedfire.detector.opener import open_model
from fedfire.evaluation.comparison import HELD_OUT, ModelComparison, PairedAlarms
from tests.support.runs import run_cli


@pytest.fixture(scope="module")
def starter(real_backbone):
    return open_model()


def changed(predictor, **card):
    return replace(predictor, card=predictor.card.model_copy(update=card))


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"threshold": 0.9999}, "drawn pictures with fire or smoke, it catches 0"),
        ({"threshold": 1e-6}, "drawn pictures with no fire, it alarms at 12"),
        ({"tile_threshold": 0.9999}, "drawn tiles with fire or smoke, it catches 0"),
        ({"tile_threshold": None}, "scores no tiles"),
    ],
)
def test_a_site_with_no_pictures_can_still_tell_a_worse_model(starter, card, said):
    (objection,) = try_model(starter, changed(starter, **card), seed=0).objections
    assert said in objection


def test_a_few_chance_disagreements_are_no_objection():
    def objections(lost, gained):
        fires = PairedAlarms(pictures=200, old=150 + lost, new=150 + gained, both=150)
        found = ModelComparison(source="pictures", fires=fires, neutrals=PairedAlarms.of([]))
        return bool(found.objections(HELD_OUT))

    cases = [(6, 0), (7, 0), (12, 6), (0, 30)]
    assert [objections(*case) for case in cases] == [False, True, False, False]


@pytest.fixture(scope="module")
def folders(corpus, tmp_path_factory):
    """A site's real pictures, as they are and with two folders' names swapped."""
    root = tmp_path_factory.mktemp("labels")
    pictures = [p for p in in_split(load_dataset([corpus]).pictures, "val") if p.site == "dfs-web"]
    for label, other in (("fire", "neutral"), ("neutral", "fire")):
        for picture in [p for p in pictures if p.label == label][:8]:
            for folder in (root / "right" / label, root / "swapped" / other):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(picture.path, folder)
    return root


def test_inspect_and_train_notice_swapped_folders(folders, real_backbone, tmp_path):
    notes = {
        name: json.loads(run_cli("inspect", folders / name, "--json").stdout)["notes"]
        for name in ("right", "swapped")
    }
    assert (notes["right"], notes["swapped"][-1]) == ([], "The labels look swapped.")
    done = run_cli("train", folders / "swapped", "--out", tmp_path / "run")
    assert (done.returncode, "--trust-labels" in done.stderr) == (1, True)
    assert str(folders / "swapped" / "neutral") in done.stderr
    assert not (tmp_path / "run").exists()
