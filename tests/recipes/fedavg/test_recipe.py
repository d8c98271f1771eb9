import numpy as np
import pytest
import timm
import torch
from flwr.server.strategy.aggregate import aggregate

from fedfire.data.dataset import load_dataset
from fedfire.privacy.encoding import Encoding
from fedfire.recipes.fedavg import timm_network
from fedfire.recipes.interface import Aggregate, LocalWork
from fedfire.runs.settings import resolve
from tests.support.runs import TINY_FEDAVG, new_recipe


@pytest.fixture(scope="module")
def pictures(scenes):
    return load_dataset([scenes]).pictures


def recipe_for(pictures, **given):
    return new_recipe(resolve({**TINY_FEDAVG, "device": "cpu", **given}), pictures)


def averaged(recipe, state, contributions):
    encoding = Encoding(recipe.slots(), len(contributions))
    total = encoding.zeros()
    for arrays in contributions:
        encoding.add(total, encoding.encode(arrays).data)
    return recipe.update(state, Aggregate(encoding.decode(total), "id")), encoding


def test_averaging_resnet18_agrees_with_flower_within_the_stated_error(pictures):
    recipe = recipe_for(pictures, network="resnet18", pretrained=True)
    state, sizes = recipe.initial_state(), [1, 2, 9, 31]
    contributions, trained = [], []
    for site, size in enumerate(sizes):
        contributions.append(
            recipe.contribute(LocalWork(1, str(site), pictures[site::4][:size], state))
        )
        after = timm_network.arrays_of(recipe._network)
        trained.append(([after[name].astype(np.float64) for name in state], size))
    update, encoding = averaged(recipe, state, contributions)
    assert (update.pictures, update.clipped) == (sum(sizes), 0)
    for (name, ours), theirs in zip(update.state.items(), aggregate(trained), strict=True):
        assert (ours.dtype, ours.shape) == (state[name].dtype, state[name].shape)
        assert (ours != state[name]).any()
        stated = len(sizes) * 2.0 ** (-encoding.scale_bits(encoding.slots[name]) - 1) / sum(sizes)
        allowed = 0.5 if ours.dtype == np.int64 else stated + np.spacing(np.abs(ours))
        assert (np.abs(ours - theirs) <= allowed).all(), name


def test_a_pretrained_network_starts_from_its_published_weights(pictures):
    state = recipe_for(pictures, network="resnet18", pretrained=True).initial_state()
    published = timm.create_model("resnet18", pretrained=True).state_dict()
    assert state.keys() == published.keys()
    for name in state.keys() - {"fc.weight", "fc.bias"}:
        np.testing.assert_array_equal(state[name], published[name])


def test_clipping_is_counted_and_a_large_variance_is_not_clipped(pictures):
    recipe = recipe_for(pictures)
    state = recipe.initial_state()
    after = {**state, "bn1.running_var": state["bn1.running_var"] + 569}
    after["classifier.bias"] = state["classifier.bias"] + np.float32([-9, 9, 1])
    update, _ = averaged(recipe, state, [recipe.weigh(state, after, 7)])
    assert update.clipped == 2
    assert update.state["classifier.bias"] - state["classifier.bias"] == pytest.approx([-4, 4, 1])
    assert (update.state["bn1.running_var"] == after["bn1.running_var"]).all()


def test_work_depends_on_seed_step_and_site_and_on_nothing_before_it(pictures):
    recipe = recipe_for(pictures, augment="full")

    def change(step, site):
        work = LocalWork(step, site, pictures[::8], recipe.initial_state())
        return recipe.contribute(work)["classifier.weight"].tobytes()

    threads, chance = torch.get_num_threads(), torch.get_rng_state()
    first = change(1, "a")
    assert len({first, change(2, "a"), change(1, "b")}) == 3
    assert change(1, "a") == first
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), chance)


@pytest.mark.parametrize(
    "other",
    [
        {"optimiser": "sgd"},
        {"optimiser": "momentum"},
        {"augment": "none"},
        {"local_epochs": 2},
        {"batch_size": 1},
        {"lr": 0.1},
    ],
)
def test_each_setting_changes_the_training(pictures, other):
    recipes = recipe_for(pictures), recipe_for(pictures, **other)
    usual, changed = (
        r.contribute(LocalWork(1, "a", pictures[::8], r.initial_state())) for r in recipes
    )
    assert (usual["classifier.weight"] != changed["classifier.weight"]).any()


@pytest.mark.parametrize("name", ["test_efficientnet", "test_vit"])
def test_a_frozen_backbone_sends_the_last_layer_alone(pictures, name):
    recipe = recipe_for(pictures, network=name, freeze_backbone=True)
    state = recipe.initial_state()
    recipe.contribute(LocalWork(1, "a", pictures[::8], state))
    before, after = recipe.model(state).tensors, timm_network.arrays_of(recipe._network)
    assert {key for key in before if (before[key] != after[key]).any()} == set(state)
    assert len(state) == 2


def test_the_learning_rate_schedules(pictures):
    table_4 = recipe_for(
        pictures, preset="paper", rounds=50, lr=0.01, final_lr=0.001, decay_rounds=5
    )
    rates = [table_4.plan.lr_at(step) for step in (1, 2, 3, 4, 5, 6, 50)]
    assert rates == pytest.approx([0.01, 0.00775, 0.0055, 0.00325, 0.001, 0.001, 0.001])
    assert recipe_for(pictures, preset="paper").plan.lr_at(3) == 0.001
    cosine = recipe_for(pictures, rounds=4).plan
    assert list(map(cosine.lr_at, range(1, 5))) == pytest.approx([1e-3, 7.75e-4, 3.25e-4, 1e-4])
