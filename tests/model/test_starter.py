"""The model inside the package, on the real backbone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fedfire
from fedfire.data.dataset import load_dataset
from fedfire.data.pictures import in_split
from fedfire.data.scenes import draw_scene
from fedfire.errors import DataError, ModelError
from fedfire.model import starter
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import NON_COMMERCIAL, Model
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.recipe import HEADS, Solve
from fedfire.runs.base_sums import BaseSums
from fedfire.runs.settings import read_config, resolve
from tests.support.runs import QUICK_KEYS


@pytest.fixture(scope="module")
def detector():
    return fedfire.Detector()


@pytest.fixture(scope="module")
def quiet(scenes, tmp_path_factory):
    """A new site: a few neutral pictures and nothing else."""
    folder = tmp_path_factory.mktemp("quiet") / "train" / "neutral"
    folder.mkdir(parents=True)
    for file in sorted(scenes.glob("town/neutral/*"))[:3]:
        shutil.copy(file, folder)
    return folder.parents[1]


@pytest.mark.parametrize("name", starter.FOLDERS)
def test_its_sums_solve_to_its_heads(name):
    base, shipped = BaseSums.starter(name), Model.load(starter.model_path(Path(name)))
    solved = Solve(base.plan, Features(Dinov2())).model(base.checkpoint.state)
    for head in HEADS.values():
        expected = shipped.tensors[head.tensor]
        error = np.linalg.norm(solved.tensors[head.tensor] - expected) / np.linalg.norm(expected)
        assert error < 0.005


def test_it_finds_most_small_real_fires_in_a_wide_view(detector, corpus):
    pictures = sorted(in_split(load_dataset([corpus]).pictures, "val"), key=lambda p: p.digest)
    fires, woods = (
        [p.path for p in pictures if (p.site, p.label) == ("deepfire-forest", label)][:6]
        for label in ("fire", "neutral")
    )
    boxes = []
    for fire, backdrop in zip(fires, woods, strict=True):
        with Image.open(backdrop) as wide, Image.open(fire) as small:
            frame = wide.resize((960, 540))
            assert not detector.detect(frame).alarm
            frame.paste(small.resize((190, 135)), (670, 325))
        boxes += detector.detect(frame).boxes[:1]
    assert len(boxes) >= 4
    for box in boxes:
        assert 0.6 < box.x0 < box.x1 < 0.97
        assert 0.5 < box.y0 < box.y1 < 0.95


def test_a_site_with_no_fires_learns_its_scenes_and_keeps_fire(detector, quiet, tmp_path):
    result = fedfire.train(quiet, out=tmp_path, base="starter", **QUICK_KEYS)
    card, shipped = Model.load(result.model).card, Model.load(starter.FOLDER).card
    for kept in ("classes", "threshold", "tile_threshold"):
        assert getattr(card, kept) == getattr(shipped, kept)
    assert card.knows_close_ups
    assert card.warnings() == shipped.warnings() == []
    assert "non-commercial" not in result.report.read_text(encoding="utf-8")
    taught, own = fedfire.Detector(tmp_path), next(quiet.glob("*/*/*"))
    assert taught.detect(own).score < detector.detect(own).score
    assert taught.detect(draw_scene("forest", "fire", np.random.default_rng(0))).alarm
    later = BaseSums.open(tmp_path).continued(BaseSums.starter().checkpoint.history)
    assert later.history.standing_tile_threshold == shipped.tile_threshold
    assert len({name.split("/")[0] for name in later.state}) == 2


def test_the_towers_terms_pass_to_what_is_trained_from_them(quiet, tmp_path, caplog):
    result = fedfire.train(quiet, out=tmp_path, base="starter-towers", **QUICK_KEYS)
    assert NON_COMMERCIAL in caplog.text
    assert "non-commercial use only" in result.report.read_text(encoding="utf-8")
    for model in ("starter-towers", tmp_path):
        caplog.clear()
        fedfire.Detector(model)
        assert NON_COMMERCIAL in caplog.text


def test_cards_from_before_the_terms_were_recorded_are_known_for_what_they_are():
    card = Model.load(starter.FOLDER).card
    trained = [card.model_copy(update={"training": {"starter": each}}) for each in (True, False)]
    cards = [Model.load(starter.FIRST).card, *trained]
    assert [each.is_non_commercial for each in cards] == [True, True, False]


def test_it_is_suggested_when_a_class_is_scarce(train, scenes, quiet, tmp_path, caplog):
    with pytest.raises(DataError, match="--base starter"):
        train(quiet, tmp_path)
    train(scenes / "town", tmp_path)
    assert "--base starter" in caplog.text


def test_its_sums_are_not_mixed_with_another_backbones(train, quiet, tmp_path):
    with pytest.raises(ModelError, match="another backbone"):
        train(quiet, tmp_path, base="starter")


def test_the_word_names_it_and_a_path_names_a_folder(tmp_path):
    for text, expected in ((" Starter", "starter"), ("./starter", tmp_path.resolve() / "starter")):
        (tmp_path / "run.toml").write_text(f'base = "{text}"')
        settings = resolve(read_config(tmp_path / "run.toml"))
        assert settings.base == expected
        assert settings.model_validate_json(settings.model_dump_json()).base == expected
