"""An old run goes only once the new one is safe."""

import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

import fedfire
from fedfire.errors import RunError
from tests.support.runs import TINY_FEDAVG, model_digest

STORED = Path(__file__).parents[1] / "fixtures" / "v1"
OLD, DATA = STORED / "finished", STORED / "data" / "town"


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def new(train, tmp_path_factory):
    return train(DATA, tmp_path_factory.mktemp("new")).model


def files_in(folder):
    """Without those of a replacement."""
    files = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    return {f: (folder / f).read_bytes() for f in files if not f.parts[0].startswith(".")}


def failing(monkeypatch, name, is_due, error):
    real = getattr(os, name)

    def call(*arguments, **named):
        if is_due(*arguments):
            raise error
        return real(*arguments, **named)

    monkeypatch.setattr(os, name, call)


@pytest.mark.parametrize("file", ["keys", "model.safetensors", "report.html"])
def test_a_disk_that_fills_up_leaves_the_old_run_whole(train, tmp_path, monkeypatch, file):
    run, full = shutil.copytree(OLD, tmp_path / "run"), OSError(errno.ENOSPC, "No space")
    failing(monkeypatch, "open", lambda path, *_: Path(path).name.startswith(f".{file}."), full)
    with pytest.raises(OSError, match="No space"):
        train(DATA, run, overwrite=True)
    assert files_in(run) == files_in(OLD)


@pytest.mark.parametrize("moves", [0, 1, 2, 6])
def test_a_kill_while_the_new_run_moves_in_leaves_a_model_and_resumes(
    train, new, tmp_path, monkeypatch, moves
):
    run, made = shutil.copytree(OLD, tmp_path / "run"), count()
    with monkeypatch.context() as patch:
        failing(patch, "replace", lambda _, to: to.parent == run and next(made) == moves, Killed)
        with pytest.raises(Killed):
            train(DATA, run, overwrite=True)
    assert model_digest(run) in (model_digest(OLD), model_digest(new))
    with pytest.raises(RunError, match="being replaced"):
        train(STORED / "data", tmp_path / "added", base=run)
    assert model_digest(fedfire.train(out=run, resume=True).model) == model_digest(new)
    assert {path.name for path in run.iterdir()} == {path.name for path in new.parent.iterdir()}
    assert not (run / "parties" / "site-2").exists()


def test_a_stalled_replacement_leaves_the_old_model_and_is_resumed(train, tmp_path):
    run = shutil.copytree(OLD, tmp_path / "run")
    with pytest.raises(RunError, match="stalled"):
        train(STORED / "data", run, overwrite=True, dropout=0.3, seed=0)
    assert files_in(run) == files_in(OLD)
    resumed = fedfire.train(out=run, resume=True)
    assert (resumed.model, len(resumed.rounds[0].sites)) == (run / "model.safetensors", 3)
    assert model_digest(run) != model_digest(OLD)


def test_a_run_that_learnt_nothing_replaces_nothing(train, tmp_path):
    run, nobody = shutil.copytree(OLD, tmp_path / "run"), {"rounds": 1, "dropout": 0.99}
    result = train(STORED / "data", run, overwrite=True, **TINY_FEDAVG | nobody)
    assert not result.rounds[0].ok
    assert files_in(run) == files_in(OLD)
