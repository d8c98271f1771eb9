"""The commands, as real processes."""

import json
import shlex
import shutil
import socket
import subprocess
import sys
import time

import pytest

from fedfire.model.model_file import Model
from fedfire.runs.settings import Settings
from tests.support.runs import COMMAND, QUICK_KEYS, TINY_FEDAVG, flags, model_digest, run_cli

SCORES = {"pictures", "acc", "tpr", "fpr", "auc", "acc3", "confusion", "sites"}


@pytest.fixture
def quick(backbone):
    return flags(backbone=backbone, **QUICK_KEYS)


def assert_short_error(done, status, words):
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert len(done.stderr.splitlines()) <= 3


def test_train_evaluate_and_detect_print_only_json(scenes, solved, backbone, quick, tmp_path):
    data, run = shutil.copytree(scenes, tmp_path / "数据 é"), tmp_path / "run"
    (data / "town" / "fire" / "torn.jpg").write_bytes(
        (data / "town/fire/000.jpg").read_bytes()[:900]
    )
    (tmp_path / "run.toml").write_text('scheme = "plain"\nquorum = 4\n')
    done = run_cli(
        "train",
        data,
        "--out",
        run,
        "--config",
        tmp_path / "run.toml",
        "--scheme",
        "threshold",
        "--json",
        *quick,
    )
    assert done.returncode == 0
    assert "torn.jpg: it is damaged" in done.stderr
    trained = json.loads(done.stdout)
    assert (trained["recipe"], trained["scheme"], trained["rounds"][0]["quorum"]) == (
        "solve",
        "threshold",
        4,
    )
    assert trained["rounds"][0]["sites"] == ["forest", "harbour", "town", "warehouse"]
    assert model_digest(trained["model"]) == model_digest(solved.model)

    model = ["--model", run, "--backbone", backbone]
    scores = json.loads(run_cli("evaluate", data, *model, "--json").stdout)
    assert scores == trained["test"]
    assert scores.keys() >= SCORES
    assert f"{scores['acc']:.1%}" in run_cli("evaluate", data, *model).stdout

    done = run_cli("detect", data / "town" / "fire", tmp_path / "gone.jpg", *model, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [set(line) for line in lines] == [{"path", "label", "alarm", "score", "boxes"}] * 14 + [
        {"path", "error"}
    ] * 2


def test_every_setting_has_a_flag_and_help_loads_nothing_heavy():
    done = run_cli("train", "--help", COLUMNS="200", PYTHONPROFILEIMPORTTIME="1")
    assert all(f"--{name.replace('_', '-')} " in done.stdout for name in Settings.model_fields)
    assert "typer" in done.stderr
    assert not any(heavy in done.stderr for heavy in ("numpy", "pydantic", "cryptography"))


def test_help_says_what_a_positional_argument_is():
    assert "Pictures, folders of them" in run_cli("detect", "--help", COLUMNS="200").stdout


def test_usual_mistakes_get_a_short_message_and_leave_nothing(scenes, solved, backbone, tmp_path):
    out = ["--out", tmp_path / "run"]
    assert_short_error(run_cli("train", tmp_path / "gone", *out), 1, "no folder or manifest")
    shutil.copytree(scenes / "town" / "neutral", tmp_path / "data" / "neutral")
    (tmp_path / "data" / "fire").mkdir()
    empty = run_cli("train", tmp_path / "data", *out)
    assert_short_error(empty, 1, "no fire or smoke pictures")
    assert "fire holds no pictures" in empty.stderr
    assert_short_error(
        run_cli("train", scenes, *out, "--preset", "paper", "--quorum", 7), 2, "Lower --quorum"
    )
    (tmp_path / "model").write_bytes(solved.model.read_bytes()[:-5])
    assert_short_error(run_cli("detect", scenes, "--model", tmp_path / "model"), 1, "is damaged")
    assert not (tmp_path / "run").exists()


def test_an_unreachable_hub(scenes, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{unheard.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        assert_short_error(
            run_cli("train", scenes, "--out", tmp_path / "run", **hub), 1, "as --backbone"
        )


def test_a_stalled_solve_exits_1_and_resume_finishes_it(scenes, solved, quick, tmp_path):
    command = [
        "train",
        scenes,
        "--out",
        tmp_path,
        "--scheme",
        "threshold",
        "--dropout",
        0.9,
        *quick,
    ]
    stalled = run_cli(*command)
    assert (stalled.returncode, (tmp_path / "model.safetensors").exists()) == (1, False)
    assert "--resume" in stalled.stderr
    assert run_cli(*command, "--resume").returncode == 0
    assert model_digest(tmp_path) == model_digest(solved.model)


def test_a_run_with_no_successful_round_exits_1(scenes, tmp_path):
    done = run_cli(
        "train",
        scenes,
        "--out",
        tmp_path,
        "--json",
        *flags(**TINY_FEDAVG, trust_labels=True, **QUICK_KEYS, dropout=1),
    )
    assert (done.returncode, [r["ok"] for r in json.loads(done.stdout)["rounds"]]) == (
        1,
        [False] * 3,
    )
    assert "untrained" in done.stderr
    assert "untrained" in Model.load(tmp_path).card.warnings()[0]


@pytest.mark.parametrize(
    ("given", "moments"),
    [
        ({"scheme": "threshold"}, ["settings.json", "parties/site-2/journal.sqlite"]),
        (
            {**TINY_FEDAVG, "rounds": 5, "dropout": 0.15},
            ["**/round-[23]/task-?", "**/round-[45]/view-?"],
        ),
    ],
    ids=["solve", "fedavg"],
)
def test_a_killed_run_resumes_to_the_same_model(train, scenes, backbone, tmp_path, given, moments):
    run, settings = tmp_path / "killed", flags(**{"backbone": backbone, **QUICK_KEYS, **given})
    for moment in moments:
        command = [*COMMAND, "train", str(scenes), "--out", str(run), "--resume", *settings]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as doomed:
            while not _exists(run, moment):
                assert doomed.poll() is None
                time.sleep(0.002)
            doomed.kill()
        assert not (run / "report.html").exists()
    fresh = (
        {} if given else {"PYTHONHASHSEED": "7"}
    )  # An interpreter that shares nothing with this.
    assert run_cli("train", "--out", run, "--resume", **fresh).returncode == 0
    assert model_digest(run) == model_digest(train(scenes, tmp_path / "whole", **given).model)


def _exists(folder, pattern):
    try:
        return any(folder.glob(pattern))
    except FileNotFoundError:  # The run removed a folder as it was being searched.
        return False


def test_the_demo_needs_no_pytorch_and_its_next_command_works(backbone, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    bare = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path)}
    done = run_cli("demo", "--backbone", backbone, **bare)
    assert done.returncode == 0
    assert "not how accurate it is" in done.stdout
    assert (tmp_path / "runs" / "demo" / "report.html").exists()
    python, *arguments = shlex.split(done.stdout.splitlines()[-1].removeprefix("Next:"))
    assert python == sys.executable
    assert "fire" in run_cli(*arguments[2:], **bare).stdout.split()[:2]
    lacking = run_cli("train", "runs/demo/scenes", "--out", "other", "--recipe", "fedavg", **bare)
    assert_short_error(lacking, 1, 'pip install ".[torch]"')


def test_verbose_prints_the_papers_four_steps(scenes, quick, tmp_path):
    done = run_cli("train", scenes, "--out", tmp_path, "--scheme", "threshold", "--verbose", *quick)
    steps = [line.strip()[0] for line in done.stderr.splitlines() if line.startswith("  ")]
    assert steps == list("1234" * 2)
