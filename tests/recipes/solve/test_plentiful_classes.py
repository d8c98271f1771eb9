from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import fedfire
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.settings import SiteSettings
from fedfire.data.boxes import Box
from fedfire.data.dataset import load_dataset
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import in_split
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Model
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.interface import Aggregate, LocalWork
from fedfire.recipes.solve import features, samples
from fedfire.recipes.solve.entry import SolveEntry
from fedfire.recipes.solve.features import PLENTIFUL, Features


@pytest.fixture(scope="module")
def training(scenes):
    return in_split(load_dataset([scenes]).pictures, "train")


@pytest.fixture
def views(tmp_path, monkeypatch):
    """How many views are made of each picture, from an empty cache, if every class is plentiful."""
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(features, "PLENTIFUL", 1)
    made, views_of = Counter(), samples.views_of

    def counting(picture, *arguments):
        made[picture.digest] += len(found := views_of(picture, *arguments))
        return found

    monkeypatch.setattr(samples, "views_of", counting)
    return made


def sums_of(backbone, pictures, class_sizes, epsilon=None):
    local = LocalOptions(backbone, class_sizes=class_sizes)
    recipe = SolveEntry().create({"epsilon": epsilon}, CLASSES, 0, local)
    return recipe, recipe.contribute(LocalWork(1, "a", pictures, {}))


def test_the_one_view_is_one_of_the_three_and_each_is_as_likely(backbone, training):
    one, three = (
        Features(Dinov2(backbone), dict.fromkeys(CLASSES, PLENTIFUL)),
        Features(Dinov2(backbone)),
    )
    chosen = Counter()
    for picture in training:
        same = (one.sample(picture).views == three.sample(picture).views).all(axis=(1, 2))
        chosen.update(np.flatnonzero(same).tolist())
        assert same.any()
    assert all(chosen[view] > len(training) / 4 for view in range(3))


def test_a_picture_weighs_as_much_with_one_view(backbone, training):
    recipe, one = sums_of(backbone, training, dict.fromkeys(CLASSES, PLENTIFUL))
    _, three = sums_of(backbone, training, {})
    assert recipe.update({}, Aggregate(one, "id")).pictures == len(training)
    for name in ("event/picture/gram", "neutral/picture/gram", "neutral/patch/gram"):
        assert one[name][-1] == three[name][-1]
        assert (one[name] != three[name]).any()


def test_a_scarce_class_and_a_false_alarm_keep_all_their_views(backbone, training):
    sizes = {"neutral": PLENTIFUL, "fire": PLENTIFUL - 1}
    fire, neutral = (next(p for p in training if p.label == label) for label in ("fire", "neutral"))
    marked = replace(neutral, boxes=(Box("neutral", 0.2, 0.2, 0.5, 0.5),))
    chosen, three = Features(Dinov2(backbone), sizes), Features(Dinov2(backbone))
    is_whole = [
        chosen.sample(p).to_bytes() == three.sample(p).to_bytes() for p in (fire, marked, neutral)
    ]
    assert is_whole == [True, True, False]


def test_under_noise_no_count_decides_the_views(backbone, training):
    many, few = (
        sums_of(backbone, training[:9], sizes, epsilon=4)[1]
        for sizes in (dict.fromkeys(CLASSES, PLENTIFUL), {})
    )
    assert all((many[name] == few[name]).all() for name in few)


def test_a_run_makes_one_view_and_the_same_model_at_any_sites(
    backbone, scenes, training, views, tmp_path
):
    apart = fedfire.train(scenes, out=tmp_path / "apart", backbone=backbone)
    dealt = fedfire.train(scenes, out=tmp_path / "dealt", backbone=backbone, sites=4)
    fedfire.train(out=tmp_path / "apart", resume=True)
    assert views == {picture.digest: 1 for picture in training}
    first, second = (Model.load(run.model).tensors for run in (apart, dealt))
    assert all((first[name] == second[name]).all() for name in first)


def test_a_site_prepares_the_one_view_that_it_then_sends(backbone, training, views):
    factory = RecipeFactory(SiteSettings(address="127.0.0.1:1", backbone=backbone))
    factory.prepare(training)
    plan = SolveEntry().for_preparing(LocalOptions(backbone)).plan
    factory.recipe_for(plan).contribute(LocalWork(1, "a", training, {}))
    assert views == {picture.digest: 1 for picture in training}
