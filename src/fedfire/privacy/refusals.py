"""The ways in which a party turns down a peer's message.

Only a refusal's `code` is ever sent. Its text may name files, and stays with whoever raised it.
"""

from fedfire.errors import FedfireError


class Refusal(FedfireError):
    code: str


class Malformed(Refusal):
    code = "malformed message"


class Oversize(Refusal):
    code = "oversize message"


class WrongRoster(Refusal):
    code = "wrong roster"


class WrongSender(Refusal):
    code = "wrong sender"


class WrongRecipient(Refusal):
    code = "wrong recipient"


class WrongRound(Refusal):
    code = "wrong round"


class BadSignature(Refusal):
    code = "bad signature"


class Undecryptable(Refusal):
    code = "cannot be decrypted"


class WeakerScheme(Refusal):
    code = "weaker than the roster's scheme"


class BadCohort(Refusal):
    code = "unsafe choice of sites"


class ForgedTicket(Refusal):
    code = "forged or swapped ticket"


class SecondRequest(Refusal):
    code = "second, different request in one round"


class UnconfirmedView(Refusal):
    code = "too few sites confirmed who uploaded"


class OutsidePolicy(Refusal):
    code = "outside the site's policy"


class TooFewPictures(Refusal):
    code = "too few new pictures"


class TooManyPictures(Refusal):
    code = "more pictures than max_pictures"


class BudgetSpent(Refusal):
    code = "privacy budget spent"


class ChangedSites(Refusal):
    code = "other sites than before, which needs allow_changing_sites"


class LostLedger(Refusal):
    code = "its ledger lacks what it sent before"


class LocalFault(Refusal):
    code = "fault at the site"


CODES = frozenset(refusal.code for refusal in Refusal.__subclasses__())


class RoundFailed(FedfireError):
    """The coordinator could not open this round's sum."""


class BelowQuorum(RoundFailed):
    def __init__(self, what: str, got: int, quorum: int) -> None:
        super().__init__(f"{quorum} {what} were needed, and only {got} arrived")


class CorruptSum(RoundFailed):
    """A site sent wrong bytes under its own signature, so waiting or asking again cannot help."""


class VoidRound(CorruptSum):
    """Enough sites have signed that they will open nothing, so no picture is spent."""
