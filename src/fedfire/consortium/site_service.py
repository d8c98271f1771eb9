"""`fedfire site`: prepare the pictures, connect to the coordinator, and take part in a run."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.roster_offer import fetch_roster, how_to_accept
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import SiteSettings, site_settings
from fedfire.consortium.site_labels import check_labels
from fedfire.consortium.site_readiness import Readiness, readiness_of
from fedfire.consortium.site_scores import SiteScores, score_at_site, write_report
from fedfire.consortium.site_session import SiteSession
from fedfire.data.dataset import load_dataset
from fedfire.data.loading import load_and_warn, without_skipped
from fedfire.data.pictures import Picture
from fedfire.errors import DataError, FedfireError, RunError, UsageError
from fedfire.federation.site.data import SiteData
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.site.site import Site
from fedfire.network.client import Client, CoordinatorRestarted
from fedfire.privacy.wire import Buffer
from fedfire.progress import count, log
from fedfire.storage.lock import lock_folder
from fedfire.storage.records import store_record

_BETWEEN_RUNS_S = 10
_STALE_S = 60
_LAST_REPLY_S = 10


class _SettingsChanged(Exception):
    """The operator has changed the settings or the roster, and they hold from now on."""


def take_part(
    path: Path,
    data: Sequence[Path],
    flags: Mapping[str, Any],
    forever: bool,
    trust_labels: bool = False,
) -> Iterator[SiteScores]:
    """Yields after each run. Without `forever` there is one. `trust_labels` holds only for the
    pictures that are there now."""
    MemberFolder(path).expect(coordinators=False)
    with lock_folder(path):
        if trust_labels:
            _confirm_labels(MemberFolder(path), data, flags)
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
                    log.warning("%s fedfire will keep trying.", told := str(error))
            if not forever:
                return
            time.sleep(_BETWEEN_RUNS_S)


def _one_run(
    party_folder: MemberFolder, data: Sequence[Path], flags: Mapping[str, Any], forever: bool
) -> SiteScores:
    _check(party_folder)
    notice_changes = _change_detector(party_folder.settings_file, party_folder.membership_file)
    settings = site_settings(party_folder.settings_file, flags)
    if not party_folder.membership.accepted and fetch_roster(party_folder):
        raise UsageError(how_to_accept(party_folder))
    party, *earlier = party_folder.parties()
    loaded = _load(party_folder, data, settings)
    wait_s = math.inf if forever else settings.wait
    authority, sent = party_folder.invitation.authority, SentLog(party_folder.sent_log)
    client = Client(party, settings.address, authority, wait_s, while_waiting=notice_changes)
    with client.present():
        client.try_once()
        sent.note(
            f"Connecting to {settings.address} every few seconds, with this site's public key, the"
            f" time, the protocol's number and the digest of the roster {party.roster.fingerprint}."
        )
        factory = RecipeFactory(settings)
        prepare = partial(_prepare, party_folder, settings, factory, forever)
        pictures, models = prepare(loaded), party_folder.models
        if models.candidate.exists() and not models.held():  # It was stopped while it tested one.
            models.adopt_or_hold(settings, pictures)
        site_data = SiteData(pictures, settings, Ledger(party_folder.ledger), party_folder.updates)
        journal = Journal(party_folder.path, party.roster.digest)
        site = Site(party, site_data, journal, factory.recipe_for, earlier)
        session = SiteSession(party_folder, site, sent, settings.lost_ledger)
        _serve(
            client, session, lambda: prepare(_load(party_folder, data, settings)), notice_changes
        )
    if isinstance(session.ending, FedfireError):
        raise session.ending
    assert session.ending is not None
    pictures = list(site.site_data.pictures)
    outcome = models.adopt_or_hold(settings, pictures)
    scores = score_at_site(session.ending, outcome, pictures)
    store_record(party_folder.readiness, readiness_of(party_folder, settings, pictures))
    if outcome.is_news or not models.report.exists():
        store_record(party_folder.scores, scores)
        write_report(party_folder, scores, outcome, session.summed_with)
    return scores


def _confirm_labels(
    party_folder: MemberFolder, data: Sequence[Path], flags: Mapping[str, Any]
) -> None:
    _check(party_folder)
    class_map = site_settings(party_folder.settings_file, flags).class_map
    Ledger(party_folder.ledger).confirm(load_dataset(data, class_map).pictures)


def _load(
    party_folder: MemberFolder, data: Sequence[Path], settings: SiteSettings
) -> list[Picture]:
    """All that DATA holds now. The operator is told what the site lacks."""
    pictures = load_and_warn(data, settings.class_map).pictures
    readiness = readiness_of(party_folder, settings, pictures)
    store_record(party_folder.readiness, readiness)
    if readiness.shortfalls:
        log.warning(" ".join(readiness.shortfalls))
    if readiness.is_ready:
        log.info("This site has %s to train on.", count(readiness.pictures, "new picture"))
    else:
        log.info("It connects all the same, to receive the model.")
    return pictures


def _prepare(
    party_folder: MemberFolder,
    settings: SiteSettings,
    factory: RecipeFactory,
    forever: bool,
    pictures: Sequence[Picture],
) -> list[Picture]:
    try:
        check_labels(party_folder, settings, pictures)
    except DataError as doubt:
        store_record(party_folder.readiness, Readiness(pictures=0, shortfalls=(str(doubt),)))
        if not forever:
            raise
        log.warning("%s Until then, this site only receives models.", doubt)
        return []
    return sorted(without_skipped(pictures, factory.prepare(pictures)), key=lambda p: p.digest)


def _serve(
    client: Client,
    session: SiteSession,
    gather: Callable[[], list[Picture]],
    notice_changes: Callable[[], None],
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
            site.site_data = replace(site.site_data, pictures=gather())
        try:
            while session.ending is None:
                client.serve_one(reply_to)
        except CoordinatorRestarted:
            gathered_s = -math.inf
        except RunError:
            if session.ending is None:
                raise


def _check(party_folder: MemberFolder) -> None:
    if party_folder.membership.role != "site":
        raise UsageError(f"{party_folder.path} is the dealer's folder. Name a site's.")
    party_folder.check_ledger()
    if party_folder.restore_notice.exists():
        raise UsageError(
            f"{party_folder.path} comes from a backup, so pictures that were sent since could enter"
            f" a second sum. Follow the steps in {party_folder.restore_notice}."
        )
    if not party_folder.journal.exists():
        raise UsageError(
            f"{party_folder.journal} is missing, and without it this site could be led to answer"
            f" twice. Do not restore it. Delete {party_folder.keys_file}, and enrol again in the"
            " same folder."
        )


def _change_detector(*files: Path) -> Callable[[], None]:
    def contents() -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in files]

    def notice_changes() -> None:
        if contents() != before:
            raise _SettingsChanged

    before = contents()
    return notice_changes
