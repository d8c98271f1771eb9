"""Every parser of a peer's bytes, reached behind valid signatures and encryption.

A target takes any bytes, and must either accept them or refuse them cleanly.
"""

import shutil
from contextlib import suppress

from fedfire.federation.task import READY, TASK, ReadyRequest, Task, TaskConfig
from fedfire.privacy import messages
from fedfire.privacy.refusals import Refusal, RoundFailed
from fedfire.privacy.roster import COORDINATOR, Roster
from fedfire.privacy.schemes.masked import LEFT_OUT
from fedfire.privacy.schemes.registry import SCHEMES
from fedfire.privacy.wire import enc
from tests.support.consortium import PLAN, Consortium
from tests.support.parties import Table, arrays_of, party

CLEAN = (Refusal, RoundFailed)


def targets(folder):
    """By name: a function of bytes, and sound bytes for it."""
    consortium = Consortium(folder, "masked")
    config = TaskConfig(plan=PLAN, job="train", step=1, scheme="masked", cohort=(1, 2, 3), quorum=3)
    invitation = ReadyRequest(plan=PLAN).model_dump_json().encode()
    task = bytes(Task(config, {"v": arrays_of(1)["variances"][:2]}).to_bytes())
    receipt = consortium.request(1, LEFT_OUT, [[2, 3, 4], []], round=9)
    site = party(consortium.roster, 1)

    def to_site(kind, body):
        return consortium.site(1).answer(
            messages.Message(kind, b"", 1, 0, 1, b"", memoryview(body))
        )

    def as_first_task(answer):
        """A site that has answered one task refuses any other before the recipe sees it."""
        shutil.rmtree(folder / "site-1", ignore_errors=True)
        return answer()

    found = {
        "envelope": (
            lambda b: messages.verify(site, COORDINATOR, b),
            bytes(consortium.request(1, READY, [b"x"])),
        ),
        "roster": (Roster, consortium.roster.content),
        "invitation": (lambda b: to_site(READY, b), enc(invitation, [receipt])),
        "sealed task": (
            lambda b: as_first_task(lambda: to_site(TASK, b)),
            bytes(messages.parse(consortium.wrap(1, task)).body),
        ),
        "task": (
            lambda b: as_first_task(lambda: consortium.answer(1, consortium.wrap(1, b))),
            task,
        ),
    }
    for scheme in SCHEMES:
        found |= _scheme_targets(scheme)
    return found


def _scheme_targets(scheme):
    table = Table(scheme, 4, 3)
    uploads = {site: table.upload(site) for site in (1, 2, 3)}
    found = {f"{scheme} upload": (lambda b: table.open(uploads | {1: b}), uploads[1])}
    answer = table.answer

    def with_history(site, phase, fields):
        reply = answer(site, phase, fields)

        def as_request(content):
            return table.sites[site].answer(table.round, phase, content, table.agreed[site])

        def as_reply(content):
            return table.open(
                uploads, relay=lambda p, s, r: content if (p, s) == (phase, site) else r
            )

        found.setdefault(f"{scheme} {phase} request", (as_request, enc(*fields)))
        if phase != LEFT_OUT:
            found.setdefault(f"{scheme} {phase} reply", (as_reply, reply))
        return reply

    table.answer = with_history
    table.open(uploads)
    del table.answer
    if table.tickets:
        found["ticket"] = (
            lambda b: table.sites[1].admit(table.round, table.encoding, b),
            table.tickets[1][1],
        )
    return found


def feed(target, content):
    """Whether the bytes were accepted. Anything but a clean refusal is raised."""
    with suppress(*CLEAN):
        target(content)
        return True
    return False
