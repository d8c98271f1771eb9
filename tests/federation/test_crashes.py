"""A run is resumed from the files as they are before and after every write and every send."""

import itertools
import multiprocessing
import os
import shutil
import signal
from collections import defaultdict

import pytest

from fedfire.federation.checkpoint import Checkpoint
from fedfire.federation.coordinator.spool import Spool
from fedfire.federation.site import journal
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.task import TASK
from fedfire.privacy import messages
from fedfire.privacy.schemes.masked import VIEW
from fedfire.privacy.wire import enc, split_list
from tests.support.consortium import Consortium, counted

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it forks")

STEPS = (
    (journal, "write_atomically"),
    (journal.Journal, "commit"),
    (Ledger, "record"),
    (Spool, "put"),
    (Spool, "decide"),
    (Checkpoint, "save"),
    (Consortium, "deliver"),
)


class Recorded(Consortium):
    """Site 4's first upload is always lost. What is sent goes to a file, which outlives a kill."""

    def deliver(self, index, request):
        (reply,) = super().deliver(index, request)
        with (self.folder / "sent").open("ab") as file:
            file.write(enc(request, reply))
        message = messages.parse(request)
        return [] if (index, message.round, message.kind) == (4, 1, TASK) else [reply]


def run_with(tick, consortium, patch):
    def watched(step):
        def wrapper(*arguments):
            tick()
            result = step(*arguments)
            tick()
            return result

        return wrapper

    for owner, name in STEPS:
        patch(owner, name, watched(getattr(owner, name)))
    return consortium.run()


def run_until_killed(consortium, moment):
    clock = itertools.count()
    run_with(
        lambda: next(clock) == moment and signal.raise_signal(signal.SIGKILL), consortium, setattr
    )


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in sorted(folder.rglob("*"))}


def restore(folder, files):
    shutil.rmtree(folder)
    for path, content in files.items():
        if content is False:
            path.mkdir(parents=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def whole_run(consortium):
    """Its result, and the files at each moment at which they differ from those just before."""
    states = []
    with pytest.MonkeyPatch.context() as patch:
        result = run_with(
            lambda: states.append(files_in(consortium.folder)), consortium, patch.setattr
        )
    return result, {at: now for at, now in enumerate(states) if not at or now != states[at - 1]}


def kill_at(consortium, moment):
    doomed = multiprocessing.get_context("fork").Process(
        target=run_until_killed, args=(consortium, moment)
    )
    doomed.start()
    doomed.join()
    assert doomed.exitcode == -signal.SIGKILL


@pytest.mark.parametrize("scheme", ["threshold", "masked"])
def test_a_kill_at_any_moment_changes_nothing(tmp_path, monkeypatch, scheme):
    """A kill leaves the files as they are, so most moments need only a copy of them."""
    monkeypatch.setattr(os, "fsync", lambda file: None)  # What was written outlasts a kill anyway.
    consortium = Recorded(tmp_path / "run", scheme)
    expected, moments = whole_run(consortium)
    for number, (moment, files) in enumerate(moments.items()):
        if number % 20 == 10:
            restore(consortium.folder, moments[0])
            kill_at(consortium, moment)
            assert files_in(consortium.folder).keys() == files.keys()
        else:
            restore(consortium.folder, files)
        resumed = consortium.run()
        assert counted(resumed) == [1, 2, 3]
        assert (resumed.state["values"] == expected.state["values"]).all()
        assert resumed.history.verdict.test == expected.history.verdict.test
        versions = defaultdict(set)
        for message in map(
            messages.parse, split_list((consortium.folder / "sent").read_bytes(), 999)
        ):
            if message.sender or message.kind == VIEW:
                versions[message.round, message.kind, message.sender].add(bytes(message.body))
        assert {len(bodies) for bodies in versions.values()} == {1}
    assert len(moments) > 40
