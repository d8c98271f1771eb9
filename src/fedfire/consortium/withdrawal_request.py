"""A site's side of a withdrawal: the file that hands its updates over, and the receipt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.withdrawal_log import Withdrawal
from fedfire.errors import ModelError, RunError
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.task import TASK
from fedfire.privacy import messages
from fedfire.privacy.keys import Keys
from fedfire.privacy.primitives import seal, unseal
from fedfire.privacy.refusals import Malformed, Refusal
from fedfire.privacy.roster import COORDINATOR, Party, Roster
from fedfire.privacy.schemes.interface import RoundContext
from fedfire.privacy.schemes.masked import VIEW
from fedfire.privacy.wire import as_integers, as_text, enc_large, labelled, split
from fedfire.progress import count
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import read_small_file
from fedfire.storage.tensor_file import Arrays

WITHDRAW, WITHDRAWN = "withdraw", "withdrawn"
_FORMAT = "v1/withdrawal"
START_AFRESH = (
    "To take its pictures out, the consortium must start afresh: the coordinator removes the site"
    " from the roster, the other sites set allow_repeat = true, and the coordinator runs fedfire"
    " coordinator HUB --fresh and then deletes the earlier folders under runs, with their backups."
    " The sites then remove allow_repeat again."
)


@dataclass(frozen=True)
class WithdrawalRequest:
    roster: Roster
    site: int
    updates: Arrays
    """Each array's name begins with the id of its sum, as in a run's state."""

    @property
    def name(self) -> str:
        return self.roster.names[self.site]

    @property
    def sums(self) -> set[str]:
        return {name.partition("/")[0] for name in self.updates}

    def save(self, party: Party, file: Path) -> None:
        """Only the coordinator can read it."""
        label = labelled(WITHDRAW, self.roster.digest, self.site)
        sealed = seal(self.roster.keys_of(COORDINATOR).sealing, label, save(dict(self.updates)))
        message = messages.sign(party, WITHDRAW, 0, COORDINATOR, [sealed])
        write_atomically(file, enc_large(_FORMAT, self.roster.content, message), PRIVATE)

    @classmethod
    def load(cls, keys: Keys, file: Path) -> Self:
        """The caller must check that it knows the roster."""
        content = read_small_file(file, "withdrawal", messages.MAX_MESSAGE_BYTES)
        try:
            format, listed, signed = split(content, 3)
            roster, site = Roster(bytes(listed)), messages.parse(signed).sender
            message = messages.verify_between(roster, site, COORDINATOR, signed)
            if (as_text(format), message.kind) != (_FORMAT, WITHDRAW) or site not in roster.names:
                raise Malformed("it is another kind of file")
            label = labelled(WITHDRAW, roster.digest, site)
            updates = load(bytes(unseal(keys.sealing, label, split(message.body, 1)[0])))
        except (Refusal, SafetensorError, KeyError) as error:
            raise ModelError(
                f"{file} is not a withdrawal for this coordinator ({error}). Ask the site for the"
                " file that fedfire consortium withdraw made."
            ) from error
        return cls(roster, site, updates)


def prepare_withdrawal(party_folder: MemberFolder) -> tuple[WithdrawalRequest, list[str]]:
    """The request, and what the operator must know before it is written."""
    party_folder.check_ledger()
    party, name = party_folder.parties()[0], party_folder.membership.name
    sums = {
        sum_id: epsilon
        for sum_id, epsilon in Ledger(party_folder.ledger).training_sums().items()
        if name not in party_folder.withdrawals.gone_from(sum_id)
        and sum_id not in party_folder.withdrawals.unused_sums()
    }
    if not sums:
        raise RunError(f"{name} has no pictures in any solve, so there is nothing to withdraw.")
    if any(sums.values()):
        raise RunError(f"{name} sent a sum with noise, which cannot be undone. {START_AFRESH}")
    if lacking := [file for file in map(party_folder.updates.file, sums) if not file.exists()]:
        raise RunError(
            f"{name} has no copy of {count(len(lacking), 'update')} that it sent, such as"
            f" {lacking[0]}. The first release kept none. {START_AFRESH}"
        )
    remaining = [_remaining_in(party_folder, sum_id) for sum_id in sums]
    rest = (
        "This site's journal no longer says how many sites remain in its sums, and they may be too"
        " few to hide one another."
        if None in remaining
        else f"Each sum will keep at least {count(min(filter(None, remaining)), 'other site')},"
        " which hide one another less well than before. That is true only if no other site is"
        " withdrawing too, so ask the others directly."
    )
    updates = {
        f"{sum_id}/{part}": array
        for sum_id in sums
        for part, array in party_folder.updates.load(sum_id).items()
    }
    return WithdrawalRequest(party.roster, party.index, updates), [
        f"A withdrawal SHOWS THE COORDINATOR all that {name} added to {count(len(sums), 'sum')}:"
        " how many pictures of each class it had, their average features, and how those vary."
        " With a copy of a picture, the coordinator could then test whether this site used it.",
        rest,
        "Nothing can prove that the coordinator deletes its older copies.",
    ]


def write_withdrawal(party_folder: MemberFolder, request: WithdrawalRequest) -> Path:
    file = party_folder.path / f"{request.name}.withdrawal"
    SentLog(party_folder.sent_log).note(
        f"Wrote {file.name}, which shows the coordinator this site's updates in"
        f" {count(len(request.sums), 'sum')}."
    )
    request.save(party_folder.parties()[0], file)
    return file


def check_receipt(party_folder: MemberFolder, file: Path) -> Withdrawal:
    content = read_small_file(file, "receipt", messages.SLACK_BYTES)
    try:
        digest = messages.parse(content).roster
        party, *_ = sorted(party_folder.parties(), key=lambda each: each.roster.digest != digest)
        if (message := messages.verify(party, COORDINATOR, content)).kind != WITHDRAWN:
            raise Malformed("it is another kind of message")
        withdrawal = Withdrawal.model_validate_json(bytes(split(message.body, 1)[0]))
    except (Refusal, ValidationError) as error:
        why = error if isinstance(error, Refusal) else "it cannot be read"
        raise ModelError(
            f"{file} is not the coordinator's receipt for this site ({why}). Ask for it again."
        ) from error
    party_folder.withdrawals.add([withdrawal])
    return withdrawal


def _remaining_in(party_folder: MemberFolder, sum_id: str) -> int | None:
    """The other sites in that sum. It raises if they are too few."""
    number = int(sum_id.rpartition("-")[2])
    for party in party_folder.parties():
        agreed = Journal(party_folder.path, party.roster.digest).subjects(number)
        if party.roster.sum_id(number) != sum_id or TASK not in agreed:
            continue
        round = RoundContext.from_bytes(agreed[TASK])
        summed = as_integers(agreed.get(VIEW, b""), len(round.cohort)) or round.cohort
        others = {party.roster.names[site] for site in summed if site != party.index}
        left = len(others - party_folder.withdrawals.gone_from(sum_id))
        if left < round.quorum:
            raise RunError(too_few_remain(party_folder.membership.name, left, round.quorum))
        return left
    return None


def too_few_remain(name: str, left: int, quorum: int) -> str:
    return (
        f"{name} cannot withdraw. A sum would keep only {count(left, 'site')}, and it takes the"
        f" quorum of {quorum} to hide them. {START_AFRESH}"
    )
