"""`fedfire status` for a coordinator or a site: who is there, and whether a run could start."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.party_folder import PartyFolder
from fedfire.consortium.roster_offer import ask_coordinator, fetch_roster, how_to_accept
from fedfire.consortium.settings import site_settings
from fedfire.consortium.site_readiness import Readiness, readiness_of
from fedfire.consortium.site_standings import SiteStanding, SiteStandings, stored_standings
from fedfire.data.loading import load_and_warn
from fedfire.errors import FedfireError, UsageError, needs_extra
from fedfire.model.model_file import model_id
from fedfire.network.credentials import STANDINGS_ROUTE
from fedfire.privacy.roster import Roster
from fedfire.storage.lock import is_locked
from fedfire.storage.records import Record, load_record


class PartyStatus(Record):
    """The fields are the keys of `fedfire status --json`."""

    role: Literal["coordinator", "site"]
    fingerprint: str | None = None
    quorum: int | None = None
    sites: tuple[SiteStanding, ...] = ()
    can_start: bool | None = False
    """None at a site that cannot reach the coordinator."""
    model: str | None = None
    held: tuple[str, ...] = ()
    """Why a new model waits for a person."""
    notes: tuple[str, ...] = ()


def party_status(path: Path, data: Sequence[Path], wait_s: float) -> PartyStatus:
    party_folder = PartyFolder(path)
    party_folder.expect(coordinators=party_folder.is_coordinators)
    if party_folder.is_coordinators and data:
        raise UsageError("A coordinator has no pictures. Leave out DATA.")
    if party_folder.is_coordinators:
        status = _of_coordinator(CoordinatorFolder(path), wait_s)
    else:
        status = _of_site(MemberFolder(path), data)
    told = tuple(each.sentence for each in party_folder.withdrawals.all())
    model = model_id(party_folder.model) if party_folder.model.exists() else None
    return status.model_copy(update={"model": model, "notes": status.notes + told})


def _of_coordinator(party_folder: CoordinatorFolder, wait_s: float) -> PartyStatus:
    if not party_folder.roster_file.exists():
        advice = f"Run: fedfire consortium roster {party_folder.path} REQUEST..."
        return PartyStatus(role="coordinator", notes=(f"There is no roster yet. {advice}",))
    roster, notes = party_folder.party().roster, []
    if is_locked(party_folder.path):
        notes.append("The coordinator is running.")
    else:
        with needs_extra("network"):
            from fedfire.consortium.coordinator_service import open_coordinator
        with open_coordinator(party_folder.path, {}) as service:
            notes += service.ask_who_is_ready(wait_s)
    held = party_folder.runs.held()
    standings = stored_standings(party_folder.standings_file, roster)
    return _status("coordinator", roster, standings).model_copy(
        update={"held": held.state.objections if held else (), "notes": tuple(notes)}
    )


def _of_site(party_folder: MemberFolder, data: Sequence[Path]) -> PartyStatus:
    name, offered = party_folder.membership.name, fetch_roster(party_folder)
    accepted = party_folder.roster_in_force()
    if not (roster := offered or accepted):
        why = "it has no roster, and cannot get one from the coordinator"
        return PartyStatus(role="site", sites=(SiteStanding(name=name, why_not=why),))
    standings, notes, trouble = {}, [], ""
    try:
        told = SiteStandings.model_validate_json(ask_coordinator(party_folder, STANDINGS_ROUTE))
        standings = {site.name: site for site in told.sites}
    except FedfireError as error:
        trouble = str(error)
    except ValidationError:
        trouble = "The coordinator's answer cannot be read. Upgrade fedfire."
    own = standings.get(name, SiteStanding(name=name))
    if not is_locked(party_folder.path):  # The coordinator takes a while to miss a site.
        own = own.model_copy(update={"connected": False})
    if not accepted or accepted.digest != roster.digest:
        notes.append(how_to_accept(party_folder))
        found = {"accepted": False, "ready": False, "why_not": "it has not accepted the roster"}
    elif readiness := _readiness(party_folder, data):
        notes += readiness.shortfalls
        why_not = None if readiness.is_ready else "see the note on its pictures"
        found = {"accepted": True, "ready": readiness.is_ready, "why_not": why_not}
    else:
        notes.append("To learn whether this site has enough pictures, name them after DIR.")
        found = {"accepted": True, "why_not": own.why_not if own.connected else "it is not known"}
    unseen = {
        other: SiteStanding(name=other, why_not="it is not known")
        for other in roster.names.values()
    }
    status = _status("site", roster, unseen | standings | {name: own.model_copy(update=found)})
    if not standings:
        notes.append(f"Nothing is known of the other sites. {trouble}")
    held = party_folder.models.held()
    return status.model_copy(
        update={
            "can_start": status.can_start if standings else None,
            "held": held.objections if held else (),
            "notes": tuple(notes),
        }
    )


def _readiness(party_folder: MemberFolder, data: Sequence[Path]) -> Readiness | None:
    """Without `data`, it is what the site last found."""
    if data and party_folder.membership.role == "site":
        settings = site_settings(party_folder.settings_file, {})
        return readiness_of(
            party_folder, settings, load_and_warn(data, settings.class_map).pictures
        )
    if party_folder.readiness.exists():
        return load_record(Readiness, party_folder.readiness, "Delete it.")
    return None


def _status(
    role: Literal["coordinator", "site"], roster: Roster, known: Mapping[str, SiteStanding]
) -> PartyStatus:
    sites = tuple(known.get(name, SiteStanding(name=name)) for name in roster.names.values())
    return PartyStatus(
        role=role,
        fingerprint=roster.fingerprint,
        quorum=roster.terms.quorum,
        sites=sites,
        can_start=sum(site.ready for site in sites) >= roster.terms.quorum,
    )
