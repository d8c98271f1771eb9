"""Whole studies at the smoke scale, on the tiny backbone."""

import csv
import json
import shutil
from dataclasses import replace

import pytest

from fedfire.errors import FedfireError
from fedfire.recipes.fedavg.recipe import Fedavg
from fedfire.study.context import Study
from fedfire.study.runner import PARTS, StudyRequest, run_study
from fedfire.study.scales import SCALES
from tests.support import layouts
from tests.support.backbone import write_tiny_dinov2
from tests.support.runs import run_cli
from tests.support.samples import Sample


@pytest.fixture(scope="module")
def durham(scenes, tmp_path_factory):
    files = [*sorted(scenes.glob("*/fire/*")), *sorted(scenes.glob("*/neutral/*"))]
    splits = ("train", "val", "test")
    samples = [Sample(f, f.parent.name, splits[n % 3], ()) for n, f in enumerate(files)]
    layouts.durham(samples, root := tmp_path_factory.mktemp("durham"))
    return root


def rows_of(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def test_every_part_runs_on_the_corpus_and_its_clips(corpus, backbone, tmp_path):
    how = ("--scale", "Smoke", "--backbone", backbone, "--json")
    done = run_cli("study", "--data", corpus, "--out", tmp_path, *how, OMP_NUM_THREADS="1")
    assert done.returncode == 0, done.stderr
    claims = json.loads(done.stdout)["claims"]
    assert {claim["part"] for claim in claims} == set(PARTS)
    assert [row["Verdict"] for row in rows_of(tmp_path / "claims.csv")] == [
        c["verdict"] for c in claims
    ]
    assert [c["verdict"] for c in claims if c["says"] == "Protection costs no accuracy"] == [
        "holds"
    ]
    everything = next(row for row in rows_of(tmp_path / "data.csv") if row["Pictures"] == "all")
    assert sum(int(everything[split]) for split in layouts.SPLITS) == len(rows_of(corpus))
    central = [
        r for r in rows_of(tmp_path / "convergence-rounds.csv") if r["Training"] == "central, K = 2"
    ]
    assert [row["Pictures"] for row in central] == ["48", "96"]
    assert len(rows_of(tmp_path / "rivals-clips.csv")) == 5
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('<img src="data:') == len(list(tmp_path.glob("*.svg"))) == 9
    assert "Not run yet" not in page
    assert "verdicts mean nothing" in page
    assert "verdicts mean nothing" in done.stderr


def test_on_durhams_layout_the_yolo_rival_says_that_it_has_no_boxes(durham, backbone, tmp_path):
    report, done = run_study(StudyRequest([durham], tmp_path, scale="smoke", backbone=backbone))
    assert list(done) == list(PARTS)
    assert "no boxes to learn from" in report.read_text("utf-8")
    assert not any("YOLO" in row["Method"] for row in rows_of(tmp_path / "rivals.csv"))


def test_a_study_resumes_and_more_seeds_run_only_what_is_new(durham, tmp_path, monkeypatch):
    request, steps, update = (
        StudyRequest([durham], tmp_path, ["convergence"], "smoke"),
        [],
        Fedavg.update,
    )

    def counted(recipe, *arguments):
        steps.append(recipe.plan.seed)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return update(recipe, *arguments)

    monkeypatch.setattr(Fedavg, "update", counted)
    with pytest.raises(KeyboardInterrupt):
        run_study(request)
    run_study(replace(request, scale=None, seeds=2))
    assert (steps.count(0), steps.count(1)) == (4 * 2 + 1, 4 * 2)
    assert "ACC deviation between seeds" in rows_of(tmp_path / "convergence.csv")[0]


def test_what_would_mix_two_studies_or_cannot_run_is_refused(durham, scenes, tmp_path):
    request = StudyRequest([durham], tmp_path / "out", ["data"], "smoke")
    run_study(request)
    shutil.copytree(scenes / "town/fire", tmp_path / "fires/fire")
    for change, why in (
        ({"scale": "cpu", "data": [scenes]}, "begun with --scale smoke"),
        ({"data": [scenes]}, "begun with other pictures"),
        ({"out": tmp_path}, "not a study"),
        ({"parts": ["rival"]}, "Did you mean rivals"),
        ({"clips": durham / "none.csv"}, "not a CSV file of clips"),
        ({"data": [tmp_path / "fires"]}, "needs both neutral"),
    ):
        with pytest.raises(FedfireError, match=why):
            run_study(replace(request, **change))


def test_a_kept_run_serves_the_same_weights_anywhere_and_no_others(backbone, tmp_path):
    def place(folder):
        study = Study(tmp_path, SCALES["smoke"], [], [], range(1), "cpu", folder, tmp_path)
        with pytest.raises(FedfireError, match="--network-weights takes a folder"):
            study.identity(study.fedavg(network="resnet18", pretrained=True))
        return study.place_for(study.identity(study.solve()))

    assert place(backbone) == place(shutil.copytree(backbone, tmp_path / "moved"))
    assert place(backbone) != place(write_tiny_dinov2(tmp_path / "other", seed=1))
