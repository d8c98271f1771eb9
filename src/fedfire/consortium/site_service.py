"""`fedfire site`: prepare the pictures, dial the coordinator, and take part until a run is over."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import site_settings
from fedfire.consortium.site_scores import SiteScores, score_at_site
from fedfire.consortium.site_session import SiteSession
from fedfire.errors import FedfireError, RunError, UsageError
from fedfire.federation.site.data import SiteData
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.site.site import Site
from fedfire.network.client import Client, CoordinatorRestarted
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.storage.lock import lock_folder
from fedfire.storage.records import store_record

_BETWEEN_RUNS_S = 10
_STALE_S = 60
_LAST_REPLY_S = 10


class _SettingsChanged(Exception):
    """The operator has changed the settings or the roster, and they hold from now on."""


def take_part(
    path: Path, data: Sequence[Path], flags: Mapping[str, Any], forever: bool
) -> Iterator[SiteScores]:
    """Yields after each run. Without `forever` there is one."""
    MemberFolder(path).expect(coordinators=False)
    with lock_folder(path):
        told = ""
        while True:
            try:
                yield _one_run(MemberFolder(path), data, flags, forever)
                told = ""
            except _SettingsChanged:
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
    home: MemberFolder, data: Sequence[Path], flags: Mapping[str, Any], forever: bool
) -> SiteScores:
    _check(home)
    notice_changes = _change_detector(home.settings_file, home.membership_file)
    settings = site_settings(home.settings_file, flags)
    party, *earlier = home.parties()
    wait_s = math.inf if forever else settings.wait
    authority, sent = home.invitation.authority, SentLog(home.sent_log)
    client = Client(party, settings.address, authority, wait_s, while_waiting=notice_changes)
    with client.present():
        client.try_once()
        sent.note(
            f"Dialling {settings.address} every few seconds, with this site's public key, the time,"
            f" the protocol's number and the digest of the roster {party.roster.fingerprint}."
        )
        factory = RecipeFactory(settings, data)
        site_data = SiteData(factory.gather(), factory.policy, Ledger(home.ledger))
        journal = Journal(home.path, party.roster.digest)
        session = SiteSession(
            home, Site(party, site_data, journal, factory.recipe_for, earlier), sent
        )
        _serve(client, session, factory, notice_changes)
    if isinstance(session.ending, FedfireError):
        raise session.ending
    assert session.ending is not None
    scores = score_at_site(session.ending, home.model, session.site.site_data.pictures)
    store_record(home.scores, scores)
    return scores


def _serve(
    client: Client, session: SiteSession, factory: RecipeFactory, notice_changes: Callable[[], None]
) -> None:
    site, gathered_s = session.site, time.monotonic()

    def reply_to(request: Buffer) -> Buffer | None:
        notice_changes()
        reply = session.reply_to(request)
        if session.ending:  # The coordinator may be gone before it answers the last call.
            client.wait_s = _LAST_REPLY_S
        return reply

    while session.ending is None:
        client.greet()
        log.info("Connected to the coordinator as %s.", site.name)
        if time.monotonic() - gathered_s > _STALE_S:  # It may have waited a month.
            site.site_data = replace(site.site_data, pictures=factory.gather())
        try:
            while session.ending is None:
                client.serve_one(reply_to)
        except CoordinatorRestarted:
            gathered_s = -math.inf
        except RunError:
            if session.ending is None:
                raise


def _check(home: MemberFolder) -> None:
    if home.membership.role != "site":
        raise UsageError(f"{home.path} is the dealer's folder. Name a site's.")
    home.check_ledger()
    if not home.journal.exists():
        raise UsageError(
            f"{home.journal} is missing, and without it this site could be led to answer twice. Do"
            f" not restore it: delete {home.keys_file}, and enrol again in the same folder."
        )


def _change_detector(*files: Path) -> Callable[[], None]:
    def contents() -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in files]

    def notice_changes() -> None:
        if contents() != before:
            raise _SettingsChanged

    before = contents()
    return notice_changes
