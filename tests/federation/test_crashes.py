"""SIGKILL around every write and every send, in a run of its own for each state of the files."""

import itertools
import multiprocessing
import os
import signal
import zlib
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


def whole_run(consortium):
    """Its result, and the moments at which a kill would leave other files than just before."""
    states = []

    def note():
        files = sorted(file for file in consortium.folder.rglob("*") if file.is_file())
        states.append([(file, zlib.crc32(file.read_bytes())) for file in files])

    with pytest.MonkeyPatch.context() as patch:
        result = run_with(note, consortium, patch.setattr)
    return result, [at for at, state in enumerate(states) if not at or state != states[at - 1]]


@pytest.mark.parametrize("scheme", ["threshold", "masked"])
def test_a_kill_at_any_moment_changes_nothing(tmp_path, monkeypatch, scheme):
    monkeypatch.setattr(os, "fsync", lambda file: None)  # What was written outlasts a kill anyway.
    expected, moments = whole_run(Recorded(tmp_path / "whole", scheme))
    for moment in moments:
        consortium = Recorded(tmp_path / str(moment), scheme)
        doomed = multiprocessing.get_context("fork").Process(
            target=run_until_killed, args=(consortium, moment)
        )
        doomed.start()
        doomed.join()
        assert doomed.exitcode == -signal.SIGKILL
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
