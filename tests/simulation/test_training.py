"""Whole runs through the Python API."""

import json
import os
import shutil
from dataclasses import replace

import pytest

import fedfire
from fedfire.data.dataset import load_dataset
from fedfire.data.pictures import in_split
from fedfire.errors import DataError, RunError, UsageError
from fedfire.federation.checkpoint import Checkpoint
from fedfire.model.model_file import Model
from fedfire.recipes.solve.recipe import Solve
from fedfire.runs.folder import RunFolder
from fedfire.simulation import setup
from tests.support.runs import TINY_FEDAVG, model_digest, write_manifest

DROPOUTS = {"sites": 7, "dropout": 0.3, "seed": 0}


def test_the_scheme_and_the_spread_of_pictures_change_no_bit(train, solved, scenes, tmp_path):
    assert solved.scheme == "masked"
    ways = [
        {"scheme": "plain"},
        {"scheme": "threshold"},
        {"sites": 1},
        {"sites": 9, "partition": "dirichlet"},
    ]
    for number, given in enumerate(ways):
        assert model_digest(train(scenes, tmp_path / str(number), **given).model) == model_digest(
            solved.model
        )


@pytest.mark.parametrize(
    ("given", "schemes"),
    [
        ({}, ("plain", "threshold", "masked", "paillier")),
        ({**TINY_FEDAVG, "freeze_backbone": True}, ("plain", "threshold", "masked", "paillier")),
        (TINY_FEDAVG, ("plain", "threshold", "masked")),
    ],
    ids=["solve", "last layer", "network"],
)
def test_all_schemes_give_one_model_with_dropouts_down_to_the_quorum(
    train, scenes, tmp_path, monkeypatch, given, schemes
):
    # Blinding takes nearly all of Paillier's time. The tests of the schemes leave it in.
    monkeypatch.setattr("phe.PaillierPublicKey.get_random_lt_n", lambda key: 1)
    results = [
        train(scenes, tmp_path / scheme, scheme=scheme, paillier_bits=1024, **DROPOUTS, **given)
        for scheme in schemes
    ]
    assert len({model_digest(result.model) for result in results}) == 1
    assert all(
        any(r.ok and len(r.sites) == r.quorum == 5 for r in result.rounds) for result in results
    )


def test_one_seed_gives_one_file_and_another_seed_another(train, scenes, tmp_path):
    runs = [
        train(scenes, tmp_path / str(n), **TINY_FEDAVG, sites_per_round=3, seed=n // 2)
        for n in range(3)
    ]
    assert runs[0].model.read_bytes() == runs[1].model.read_bytes()
    assert model_digest(runs[0].model) != model_digest(runs[2].model)
    assert {len(record.sites) for record in runs[0].rounds} == {3}
    assert len({record.sites for record in runs[0].rounds}) > 1


def test_fedavg_learns_and_its_model_detects(train, scenes, tmp_path):
    learning = {"network": "test_resnet", "lr": 0.01, "rounds": 7, "local_epochs": 3}
    result = train(scenes, tmp_path, **TINY_FEDAVG | learning | {"batch_size": 16}, sites=3)
    assert result.rounds[-1].validation.loss < result.rounds[0].validation.loss
    assert fedfire.evaluate(scenes, model=tmp_path, split="all").acc > 0.85
    assert fedfire.Detector(tmp_path).detect(scenes / "town/fire/000.jpg").label == "fire"


def test_a_failed_fedavg_round_is_passed_over(train, scenes, tmp_path):
    result = train(scenes, tmp_path, **TINY_FEDAVG | {"rounds": 6}, scheme="threshold", dropout=0.4)
    assert [record.round for record in result.rounds] == [1, 2, 3, 4, 5, 6]
    assert {record.ok for record in result.rounds} == {True, False}
    assert all(record.ok == (len(record.sites) >= 3) for record in result.rounds)


def test_the_protected_evaluation_equals_scoring_in_the_open(solved, scenes, backbone):
    assert fedfire.evaluate(scenes, model=solved.model, backbone=backbone) == solved.test
    verdict = Checkpoint.load(RunFolder(solved.model.parent).checkpoint).history.verdict
    assert verdict.test == solved.test.model_copy(update={"sites": {}})
    assert sum(site.pictures for site in solved.test.sites.values()) == solved.test.pictures > 0


def test_one_site_of_two_classes_trains_alone_and_says_what_it_lacks(
    train, scenes, tmp_path, backbone, caplog
):
    shutil.copytree(scenes / "town" / "fire", tmp_path / "data" / "Fire")
    shutil.copytree(scenes / "town" / "neutral", tmp_path / "data" / "no fire")
    caplog.set_level("INFO", "fedfire")
    result = train(tmp_path / "data", tmp_path / "run")
    assert result.scheme == "plain"
    for words in ("trains alone", "does not know smoke", "likeliest class"):
        assert words in caplog.text
        assert words in result.report.read_text()
    caplog.clear()
    assert fedfire.Detector(result.model, backbone=backbone).classes == ("fire", "neutral")
    assert "does not know smoke" in caplog.text


def test_two_sites_are_warned(train, scenes, tmp_path, caplog):
    result = train([scenes / "town", scenes / "forest"], tmp_path)
    assert result.rounds[0].sites == ("forest", "town")
    assert "each can work out" in caplog.text


def test_a_run_is_never_replaced_unasked(train, scenes, tmp_path):
    before = model_digest(train(scenes, tmp_path).model)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RunError, match="--overwrite"):
        train(scenes / "town", tmp_path)
    with pytest.raises(DataError):
        train(scenes / "missing", tmp_path, overwrite=True)
    with pytest.raises(UsageError, match="--scheme"):
        train(scenes, tmp_path, resume=True, scheme="plain")
    with pytest.raises(RunError, match="not those"):
        train(scenes / "town", tmp_path, resume=True)
    with RunFolder(tmp_path).locked(), pytest.raises(RunError, match="Another fedfire"):
        train(scenes, tmp_path, resume=True)
    assert model_digest(fedfire.train(out=tmp_path, resume=True).model) == before
    assert model_digest(train(scenes / "town", tmp_path, overwrite=True).model) != before
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_files_of_others_are_not_replaced_even_when_asked(train, scenes, tmp_path):
    for name in ("report.html", "settings.json"):
        (tmp_path / name).write_text("{}")
        with pytest.raises(fedfire.FedfireError, match=name):
            train(scenes, tmp_path, overwrite=True)
        assert (tmp_path / name).read_text() == "{}"


@pytest.mark.skipif(os.name != "posix", reason="it reads permission bits")
def test_secrets_are_readable_by_their_owner_alone(solved):
    run = solved.model.parent
    secret = [run / "checkpoint.safetensors", run / "ledger.sqlite", *run.glob("parties/*/**/*")]
    assert len(secret) > 12
    assert {file.stat().st_mode & 0o077 for file in secret} == {0}


@pytest.fixture
def half(scenes, tmp_path):
    pictures = load_dataset([scenes]).pictures
    return write_manifest(tmp_path / "half.csv", pictures[::2]), len(
        in_split(pictures[1::2], "train")
    )


@pytest.mark.parametrize("dealt", [{}, {"sites": 5, "scheme": "threshold"}])
def test_half_and_then_the_rest_is_the_whole(train, solved, scenes, half, tmp_path, dealt):
    manifest, rest = half
    train(manifest, tmp_path / "first")
    second = train(scenes, tmp_path / "second", base=tmp_path / "first", **dealt)
    assert model_digest(second.model) == model_digest(solved.model)
    assert second.rounds[0].pictures == rest
    shutil.rmtree(tmp_path / "first")
    with pytest.raises(DataError, match="already"):
        train(scenes, tmp_path / "third", base=tmp_path / "second")


def test_a_base_takes_new_sites_and_a_single_class(train, solved, scenes, tmp_path):
    pictures = load_dataset([scenes]).pictures
    late = [p for p in pictures if (p.site, p.label) == ("town", "neutral")]
    train(
        write_manifest(tmp_path / "a.csv", [p for p in pictures if p not in late]), tmp_path / "a"
    )
    added = train(write_manifest(tmp_path / "b.csv", late), tmp_path / "b", base=tmp_path / "a")
    assert model_digest(added.model) == model_digest(solved.model)


def test_an_unfinished_run_is_no_base(train, scenes, half, tmp_path):
    with pytest.raises(RunError, match="stalled"):
        train(half[0], tmp_path / "first", dropout=1)
    assert (
        json.loads((tmp_path / "first" / "record.json").read_text())["history"]["stalled"]["ok"]
        is False
    )
    with pytest.raises(RunError, match="not finished"):
        train(scenes, tmp_path / "second", base=tmp_path / "first")


def test_noise_is_fresh_and_the_model_file_holds_no_exact_count(train, solved, scenes, tmp_path):
    first, second = (train(scenes, tmp_path / name, epsilon=1) for name in "ab")
    assert model_digest(first.model) != model_digest(second.model)
    assert model_digest(first.model)[1] == 0.5
    assert first.rounds[0].pictures is None
    assert first.test.pictures == solved.test.pictures
    verdicts = [
        json.loads((tmp_path / name / "record.json").read_text())["history"]["verdict"]
        for name in "ab"
    ]
    assert verdicts[0]["test"]["confusion"] != verdicts[1]["test"]["confusion"]
    for result, noisy in zip((first, second), verdicts, strict=True):
        stated = Model.load(result.model).card.training
        assert stated["test"] == {name: noisy["test"][name] for name in stated["test"]}
        assert stated.keys() == Model.load(solved.model).card.training.keys()
    exact = [result.test.model_dump(include=set(stated["test"])) for result in (first, second)]
    assert [Model.load(result.model).card.training["test"] for result in (first, second)] != exact


def test_the_pictures_are_dealt_once_and_the_heads_solved_once(
    train, scenes, tmp_path, monkeypatch
):
    calls = []

    def count_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls.append(name) or original(*a))

    count_calls(setup, "deal_out")
    count_calls(Solve, "model")
    train(scenes, tmp_path, sites=3)
    assert calls == ["deal_out", "model"]


def test_real_pictures_through_the_real_backbone(corpus, tmp_path):
    sample = sorted(load_dataset([corpus]).pictures, key=lambda picture: picture.digest)
    pictures = in_split(sample, "train")[:50] + in_split(sample, "val")[:30]
    manifest = write_manifest(tmp_path / "sample.csv", pictures + in_split(sample, "test")[:1])
    result = fedfire.train(manifest, out=tmp_path / "run", scheme="threshold")
    assert len(result.rounds[0].sites) == 7
    assert result.rounds[0].validation.acc > 0.8


def test_with_noise_sites_that_have_nothing_new_crowd_out_none_that_has(train, scenes, tmp_path):
    train([scenes / "town", scenes / "forest"], tmp_path / "first", epsilon=4)
    added = train(scenes, tmp_path / "second", base=tmp_path / "first", epsilon=4)
    assert added.rounds[0].sites == ("forest", "harbour", "town", "warehouse")


def test_an_overwrite_that_cannot_begin_leaves_the_old_run(train, solved, scenes, tmp_path):
    run = shutil.copytree(solved.model.parent, tmp_path / "run")
    data = shutil.copytree(scenes / "town", tmp_path / "data")
    for file in (data / "neutral").iterdir():
        file.write_text(f"A stub in place of {file.name}")
    with pytest.raises(DataError, match="no neutral"):
        train(data, run, overwrite=True)
    assert model_digest(fedfire.train(out=run, resume=True).model) == model_digest(solved.model)


def test_a_base_tells_of_pictures_that_changed_label_or_split(train, scenes, tmp_path, caplog):
    town = load_dataset([scenes / "town"]).pictures
    pictures = in_split(town, "train") + [p for p in town if p.split != "train"]
    train(write_manifest(tmp_path / "a.csv", pictures[1:]), tmp_path / "a")
    pictures[1:4] = [
        replace(pictures[1], label="smoke"),
        *(replace(p, split="test") for p in pictures[2:4]),
    ]
    train(write_manifest(tmp_path / "b.csv", pictures), tmp_path / "b", base=tmp_path / "a")
    assert "old label of 1 picture" in caplog.text
    assert "trained on 2 held-out pictures" in caplog.text


def test_a_folder_named_test_is_scored_whole(solved, scenes, backbone, tmp_path):
    counts = [
        fedfire.evaluate(
            shutil.copytree(scenes / "town", tmp_path / name), model=solved.model, backbone=backbone
        ).pictures
        for name in ("test", "other")
    ]
    assert counts == [42, solved.test.sites["town"].pictures]
