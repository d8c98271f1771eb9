"""The folder of a site or the dealer: enrolling, and accepting a roster."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from fedfire.consortium import enrolment
from fedfire.consortium.enrolment import Invitation, JoinRequest
from fedfire.consortium.party_folder import RSA_BITS, PartyFolder
from fedfire.consortium.settings import site_file
from fedfire.consortium.site_models import SiteModels
from fedfire.errors import FedfireError, RunError, UsageError
from fedfire.federation.site import journal, ledger
from fedfire.federation.site.kept_updates import KeptUpdates
from fedfire.network import credentials
from fedfire.privacy.keys import Keys
from fedfire.privacy.roster import COORDINATOR, DEALER, Party, Roster
from fedfire.privacy.schemes.registry import SCHEMES
from fedfire.recipes.registry import DEFAULT_RECIPE
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record, load_record, store_record
from fedfire.web.address import Address


class Membership(Record):
    format: Literal["membership"] = "membership"
    version: Literal[1] = 1
    name: str
    role: Literal["site", "dealer"]
    accepted: tuple[str, ...] = ()
    """The digests of the rosters that the operator accepted. The last is in force."""
    next_rounds: dict[str, int] = {}  # noqa: RUF012
    """The dealer's first round that is not dealt yet, by roster."""


class MemberFolder(PartyFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.membership_file = path / "membership.json"
        self.settings_file = path / "site.toml"
        self.ledger = path / ledger.FILE_NAME
        self.journal = path / journal.FILE_NAME
        self.sent_log = path / "sent.log"
        self.scores = path / "scores.json"
        self.readiness = path / "readiness.json"
        self.offered_roster = path / "offered-roster.json"
        self.models = SiteModels(path)
        self.updates = KeptUpdates(path / "updates")
        self._rosters = path / "rosters"

    @cached_property
    def membership(self) -> Membership:
        return load_record(
            Membership,
            self.membership_file,
            "Delete the keys, and enrol again.",
            enrolment.MAX_BYTES,
        )

    def note(self, **changes: object) -> None:
        self.membership = self.membership.model_copy(update=changes)
        store_record(self.membership_file, self.membership)

    def check_ledger(self) -> None:
        if self.membership.role == "site" and not self.ledger.exists():
            raise UsageError(
                f"{self.ledger} is missing, so pictures could enter a second sum. Restore it. With"
                " no backup, enrol in a new folder, and give it only pictures that were never sent."
            )

    def place_in(self, roster: Roster) -> Party:
        """Checks all that a party can check alone. The fingerprint covers the rest."""
        invitation, name = self.invitation, self.membership.name
        index = next((site.index for site in roster.sites if site.name == name), None)
        if self.membership.role == "dealer":
            index = DEALER if roster.dealer else None
        problems = {
            "it is of another consortium than the invitation": (
                roster.keys_of(COORDINATOR) != invitation.coordinator
            ),
            f"its scheme is {roster.terms.scheme}, not {invitation.scheme} as in the invitation": (
                roster.terms.scheme != invitation.scheme
            ),
            "it allows keys that can be broken": roster.terms.insecure_paper_parameters,
            "its quorum lets one site make up a sum": roster.terms.quorum < 2,
            "a site's name in it is not plain text": not all(
                map(enrolment.NAME.fullmatch, roster.names.values())
            ),
            f"it leaves out {name}": index is None,
            f"its entry for {name} holds other keys than {self.keys_file}": index
            and roster.keys_of(index).model_dump() != self.keys.public.model_dump(),
        }
        for problem, present in problems.items():
            if present:
                raise RunError(
                    f"The roster is refused: {problem}. Take that up with the coordinator."
                )
        assert index is not None
        return Party(roster, index, self.keys)

    def accept(self, roster: Roster, fingerprint: str) -> None:
        self.place_in(roster)
        given, own = re.sub(r"[\W_]", "", fingerprint).lower(), roster.fingerprint.replace(" ", "")
        if len(given) != len(own):
            raise RunError(
                f"The roster is refused: a fingerprint has {len(own)} characters, and you gave"
                f" {len(given)}. Type all ten groups."
            )
        if given != own:
            raise RunError(
                "The roster is refused: its fingerprint is not the one that you gave. If you typed"
                " that correctly, the sites hold different rosters. Do not take part."
            )
        digest = roster.digest.hex()
        self._rosters.mkdir(exist_ok=True)
        write_atomically(self._rosters / f"{digest}.json", roster.content)
        self.note(accepted=(*(d for d in self.membership.accepted if d != digest), digest))
        self.offered_roster.unlink(missing_ok=True)

    def parties(self) -> list[Party]:
        """Its place in each roster that it accepted, the one in force first."""
        if not self.membership.accepted:
            raise UsageError(
                f"No roster is accepted yet. Run: fedfire consortium roster {self.path}"
            )
        return [self.place_in(self._accepted(d)) for d in reversed(self.membership.accepted)]

    def roster_in_force(self) -> Roster | None:
        """None too if its file was changed, so that it can be accepted again."""
        with suppress(FedfireError, IndexError):
            return self._accepted(self.membership.accepted[-1])
        return None

    def _accepted(self, digest: str) -> Roster:
        file = self._rosters / f"{digest}.json"
        roster = enrolment.read_roster(file)
        if roster.digest.hex() != digest:
            raise RunError(
                f"{file} is not the roster that was accepted. Find out who changed it, and accept"
                " the roster again."
            )
        return roster


def enrol(
    path: Path,
    invitation_file: Path,
    name: str,
    dealer: bool,
    recipes: Sequence[str] = (DEFAULT_RECIPE,),
) -> Path:
    """Returns the request. A ledger and settings in the folder stay, as after lost keys."""
    party_folder, name = MemberFolder(path), name.strip()
    if party_folder.keys_file.exists() or party_folder.is_coordinators:
        raise UsageError(
            f"{path} holds a party's keys already. Name a new folder, or to replace a site's keys,"
            f" delete {party_folder.keys_file} first."
        )
    if party_folder.membership_file.exists():
        party_folder.check_ledger()
    if not enrolment.NAME.fullmatch(name):
        raise UsageError(
            f"--name cannot be {name!r}. Use up to 64 letters and digits, with spaces, dots or"
            " hyphens between them."
        )
    invitation = load_record(
        Invitation, invitation_file, "Ask the coordinator for invitation.json.", enrolment.MAX_BYTES
    )
    address = Address.parse(invitation.address)
    if dealer and not SCHEMES[invitation.scheme].needs_dealer:
        raise UsageError(f"This consortium uses {invitation.scheme}, which has no dealer.")
    party_folder.make()
    keys = Keys.generate(RSA_BITS)
    role: Literal["site", "dealer"] = "dealer" if dealer else "site"
    request = JoinRequest(
        consortium=invitation.coordinator.ed25519,
        role=role,
        name=name,
        keys=keys.public,
        link_key=credentials.as_hex(credentials.link_key(keys).public_key()),
    )
    if not dealer:
        if not party_folder.settings_file.exists():
            write_atomically(party_folder.settings_file, site_file(address, recipes).encode())
        # From now on a missing ledger or journal is a lost one. SQLite takes an empty file as new.
        party_folder.journal.unlink(missing_ok=True)
        for file in (party_folder.ledger, party_folder.journal):
            file.touch(0o600)
    party_folder.offered_roster.unlink(missing_ok=True)  # It lists the keys that are replaced.
    store_record(party_folder.invitation_file, invitation)
    store_record(party_folder.membership_file, Membership(name=name, role=role))
    store_record(request_file := path / f"{name}.request.json", request)
    party_folder.store(keys)
    return request_file
