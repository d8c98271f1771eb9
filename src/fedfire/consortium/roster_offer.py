"""Getting the roster over the link. A site still accepts it only by its fingerprint."""

import shlex
from contextlib import suppress

from fedfire.consortium import enrolment
from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.settings import site_settings
from fedfire.errors import FedfireError, RunError
from fedfire.network.bulletins import fetch_bulletin
from fedfire.network.credentials import ROSTER_ROUTE
from fedfire.privacy.roster import Roster
from fedfire.progress import log
from fedfire.storage.atomic import write_atomically
from fedfire.web.address import Address


def ask_coordinator(party_folder: MemberFolder, route: str) -> bytes:
    invitation, file = party_folder.invitation, party_folder.settings_file
    address = (
        site_settings(file, {}).address if file.exists() else Address.parse(invitation.address)
    )
    return fetch_bulletin(
        party_folder.keys, address, invitation.authority, route, enrolment.MAX_BYTES
    )


def download_roster(party_folder: MemberFolder) -> Roster:
    """It is kept, so that it can be accepted when the coordinator no longer listens."""
    roster = party_folder.place_in(Roster(ask_coordinator(party_folder, ROSTER_ROUTE))).roster
    write_atomically(party_folder.offered_roster, roster.content)
    return roster


def fetch_roster(party_folder: MemberFolder) -> Roster | None:
    """The coordinator's, or else the last that came from it and is not yet accepted."""
    with suppress(FedfireError):
        return download_roster(party_folder)
    return stored_offer(party_folder)


def stored_offer(party_folder: MemberFolder) -> Roster | None:
    """The roster in force is no offer, though it is fetched and kept as any other is."""
    if not party_folder.offered_roster.exists():
        return None
    roster = party_folder.place_in(enrolment.read_roster(party_folder.offered_roster)).roster
    return None if party_folder.membership.accepted[-1:] == (roster.digest.hex(),) else roster


def roster_to_review(party_folder: MemberFolder, is_accepting: bool) -> Roster:
    """What is accepted is the roster that was last shown."""
    if is_accepting and (shown := stored_offer(party_folder)):
        return shown
    try:
        return download_roster(party_folder)
    except RunError as error:
        if known := stored_offer(party_folder) or party_folder.roster_in_force():
            log.info("%s This is the last roster that this site got.", error)
            return known
        raise RunError(
            f"{error} Have the coordinator open its port with fedfire status HUB --wait 3600, or"
            " get its roster.json and name that file."
        ) from error


def how_to_accept(party_folder: MemberFolder) -> str:
    command = shlex.join(["fedfire", "consortium", "roster", str(party_folder.path)])
    return (
        f"The coordinator has a roster that this site has not accepted. To see it, run: {command}"
    )
