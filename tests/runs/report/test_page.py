import re
from dataclasses import replace

import pytest

from fedfire.data.dataset import load_dataset
from fedfire.runs.report.record import RunRecord
from fedfire.runs.report.wording import warnings_of
from tests.support.runs import TINY_FEDAVG, write_manifest


@pytest.fixture
def blank_plots():
    """Here they are drawn."""


def test_the_report_shows_the_run_loads_nothing_and_keeps_names_as_text(train, scenes, tmp_path):
    pictures = [replace(p, site=f"<script>{p.site}") for p in load_dataset([scenes]).pictures]
    manifest = write_manifest(tmp_path / "list.csv", pictures)
    result = train(manifest, tmp_path / "run", **TINY_FEDAVG, scheme="threshold", sites_per_round=3)
    page = result.report.read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;town" in page
    assert [source[:18] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == [
        "data:image/svg+xml"
    ] * 3
    for shown in (
        f"{result.test.acc:.1%}",
        "INSECURE",
        "can read each one",
        "not a certified fire alarm",
    ):
        assert shown in page
    for hidden in (".jpg", str(scenes), str(tmp_path)):
        assert hidden not in page


def test_a_threshold_that_misses_many_fires_is_pointed_out(solved):
    record = RunRecord.model_validate_json(solved.model.with_name("record.json").read_bytes())
    assert not any("--target-fpr" in caution for caution in warnings_of(record))
    verdict = record.history.verdict
    scores = verdict.validation.model_copy(update={"tpr": verdict.validation.tpr - 0.2})
    history = record.history.model_copy(
        update={"verdict": verdict.model_copy(update={"validation": scores})}
    )
    assert "--target-fpr" in " ".join(warnings_of(record.model_copy(update={"history": history})))
