"""The dealer of `threshold` as a party of its own, and the ticket files that it hands over."""

from pathlib import Path

from fedfire.consortium.member_folder import MemberFolder
from fedfire.errors import ModelError, UsageError
from fedfire.privacy.refusals import Malformed
from fedfire.privacy.roster import Roster
from fedfire.privacy.tickets import Dealer, Tickets, tickets_from_bytes, tickets_to_bytes
from fedfire.privacy.wire import as_text, labelled, split
from fedfire.progress import track
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.lock import lock_folder

SUFFIX = ".tickets"


def deal(path: Path, rounds: int) -> tuple[Path, range]:
    party_folder = MemberFolder(path)
    party_folder.expect(coordinators=False)
    with lock_folder(path):
        if party_folder.membership.role != "dealer":
            raise UsageError(f"{path} is a site's folder. The dealer enrols with --dealer.")
        party = party_folder.parties()[0]
        digest = party.roster.digest.hex()
        dealer = Dealer(party, first := party_folder.membership.next_rounds.get(digest, 1))
        tickets = tickets_to_bytes(dealer.deal(rounds, track))
        # Noted first: a crash may skip round numbers, but must never deal one twice.
        party_folder.note(
            next_rounds=party_folder.membership.next_rounds | {digest: dealer.next_round}
        )
        file = path / f"{digest[:8]}-{first}-{dealer.next_round - 1}{SUFFIX}"
        write_atomically(file, labelled("dealt", party.roster.digest, tickets), PRIVATE)
    return file, range(first, dealer.next_round)


def tickets_in(folder: Path, roster: Roster) -> Tickets:
    """Those of other rosters are void."""
    tickets: Tickets = {}
    for file in sorted(folder.glob(f"*{SUFFIX}")):
        try:
            label, digest, dealt = split(file.read_bytes(), 3)
            if as_text(label) != "v1/dealt":
                raise Malformed("it is of another format")
            if digest == roster.digest:
                tickets = tickets_from_bytes(bytes(dealt)) | tickets
        except Malformed as error:
            raise ModelError(f"{file} is damaged: {error}. Copy the dealer's again.") from error
    return tickets
