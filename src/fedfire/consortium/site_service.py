"""`fedfire site`: prepare the pictures, dial the coordinator, and take part until a run is over."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedfire.consortium.member_folder import MemberHome
from fedfire.consortium.recipe_factory import Workshop
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import site_settings
from fedfire.consortium.site_scores import HomeScores, score_at_home
from fedfire.consortium.site_session import Delegate
from fedfire.errors import FedfireError, RunError, UsageError
from fedfire.federation.site.data import Holdings
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.site.site import Site
from fedfire.network.client import Line, Restarted
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.storage.lock import alone_in
from fedfire.storage.records import store_record

_BETWEEN_RUNS_S = 10
_STALE_S = 60
_LAST_WORD_S = 10


class _Changed(Exception):
    """The operator has changed the settings or the roster, and they hold from now on."""


def take_part(
    path: Path, data: Sequence[Path], flags: Mapping[str, Any], forever: bool
) -> Iterator[HomeScores]:
    """Yields after each run. Without `forever` there is one."""
    MemberHome(path).expect(coordinators=False)
    with alone_in(path):
        told = ""
        while True:
            try:
                yield _one_run(MemberHome(path), data, flags, forever)
                told = ""
            except _Changed:
                log.info("The settings or the roster have changed. Reading them again.")
                continue
            except FedfireError as error:
                if not forever or isinstance(error, UsageError):
                    raise
                if str(error) != told:
                    log.warning("%s Still trying.", told := str(error))
            if not forever:
                return
            time.sleep(_BETWEEN_RUNS_S)


def _one_run(
    home: MemberHome, data: Sequence[Path], flags: Mapping[str, Any], forever: bool
) -> HomeScores:
    _check(home)
    notice_changes = _watch_over(home.settings_file, home.membership_file)
    settings = site_settings(home.settings_file, flags)
    party, *earlier = home.parties()
    wait_s = math.inf if forever else settings.wait
    authority, sent = home.invitation.authority, SentLog(home.sent_log)
    line = Line(party, settings.address, authority, wait_s, while_waiting=notice_changes)
    with line.present():
        line.try_once()
        sent.note(
            f"Dialling {settings.address} every few seconds, with this site's public key, the time,"
            f" the protocol's number and the digest of the roster {party.roster.fingerprint}."
        )
        workshop = Workshop(settings, data)
        holdings = Holdings(workshop.gather(), workshop.policy, Ledger(home.ledger))
        journal = Journal(home.path, party.roster.digest)
        delegate = Delegate(
            home, Site(party, holdings, journal, workshop.recipe_for, earlier), sent
        )
        _serve(line, delegate, workshop, notice_changes)
    if isinstance(delegate.ending, FedfireError):
        raise delegate.ending
    assert delegate.ending is not None
    scores = score_at_home(delegate.ending, home.model, delegate.site.holdings.pictures)
    store_record(home.scores, scores)
    return scores


def _serve(
    line: Line, delegate: Delegate, workshop: Workshop, notice_changes: Callable[[], None]
) -> None:
    site, gathered_s = delegate.site, time.monotonic()

    def reply_to(request: Buffer) -> Buffer | None:
        notice_changes()
        reply = delegate.reply_to(request)
        if delegate.ending:  # The coordinator may be gone before it answers the last call.
            line.wait_s = _LAST_WORD_S
        return reply

    while delegate.ending is None:
        line.greet()
        log.info("Connected to the coordinator as %s.", site.name)
        if time.monotonic() - gathered_s > _STALE_S:  # It may have waited a month.
            site.holdings = replace(site.holdings, pictures=workshop.gather())
        try:
            while delegate.ending is None:
                line.serve_one(reply_to)
        except Restarted:
            gathered_s = -math.inf
        except RunError:
            if delegate.ending is None:
                raise


def _check(home: MemberHome) -> None:
    if home.membership.role != "site":
        raise UsageError(f"{home.path} is the dealer's folder. Name a site's.")
    home.check_ledger()
    if not home.journal.exists():
        raise UsageError(
            f"{home.journal} is missing, and without it this site could be led to answer twice. Do"
            f" not restore it: delete {home.keys_file}, and enrol again in the same folder."
        )


def _watch_over(*files: Path) -> Callable[[], None]:
    def contents() -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in files]

    def notice_changes() -> None:
        if contents() != before:
            raise _Changed

    before = contents()
    return notice_changes
