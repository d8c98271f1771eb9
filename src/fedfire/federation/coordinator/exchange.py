"""One round's traffic: sign each request, and verify and spool each reply."""

from collections.abc import Callable
from contextlib import suppress

from fedfire.federation.coordinator.receipts import Receipts
from fedfire.federation.coordinator.spool import Spool, SpooledReplies
from fedfire.federation.link import Link, Requests
from fedfire.federation.task import REFUSED
from fedfire.privacy import messages, refusals
from fedfire.privacy.roster import Party
from fedfire.privacy.schemes.interface import PhaseRequest
from fedfire.privacy.wire import Buffer, as_text, split

SILENT = "no reply"


class Exchange:
    def __init__(
        self, party: Party, link: Link, spool: Spool, round: int, receipts: Receipts | None = None
    ) -> None:
        self.party = party
        self.spool = spool
        self.round = round
        self.absent: dict[int, str] = {}
        """Why each site gave nothing usable, the first time that it did not."""
        self.bytes_down = 0
        self.bytes_up = 0
        self._link = link
        self._receipts = receipts

    def ask(
        self,
        ask: PhaseRequest,
        array_bytes: int = 0,
        on_reply: Callable[[str, str | None], None] = lambda name, problem: None,
    ) -> SpooledReplies:
        """The replies. A site whose reply is on disk from an earlier try is not asked again."""
        max_bytes = array_bytes + messages.SLACK_BYTES
        names = self.party.roster.names
        waiting = {names[site]: site for site in ask.sites}
        reasons = {}
        for name, site in list(waiting.items()):
            with suppress(refusals.Refusal):
                if not self._problem_with(
                    ask.phase, site, self.spool.get(ask.phase, site), max_bytes
                ):
                    del waiting[name]
        asked = dict(waiting)
        requests = Requests(list(asked), lambda name: self._signed(ask, asked[name]), max_bytes)
        if ask.is_receipt and self._receipts:
            for name, request in requests:
                self._receipts.keep(self.party.roster, self.round, name, request)
        for name, reply in self._link.exchange(requests):
            self.bytes_up += len(reply)
            if name in waiting:
                try:
                    reasons[name] = self._problem_with(ask.phase, waiting[name], reply, max_bytes)
                except refusals.Refusal as refusal:
                    reasons[name] = refusal.code
                on_reply(name, reasons[name])
                if not reasons[name]:
                    self.spool.put(ask.phase, waiting.pop(name), reply)
            del reply  # Let go of it before the link fetches the next.
        for name, site in waiting.items():
            self.absent.setdefault(
                site, reasons.get(name) or requests.absence_reasons.get(name, SILENT)
            )
        return SpooledReplies(self.spool, ask.phase, set(ask.sites).difference(waiting.values()))

    def _signed(self, ask: PhaseRequest, site: int) -> Buffer:
        request = messages.sign(
            self.party, ask.phase, self.round, site, ask.body(site), ask.preamble
        )
        self.bytes_down += len(request)
        return request

    def _problem_with(self, phase: str, site: int, reply: Buffer, max_bytes: int) -> str | None:
        """The site's own reason if it refuses. Raises if the reply is not this site's, for now."""
        message = messages.verify(self.party, site, reply, max_bytes)
        if message.round != self.round or message.kind not in (phase, REFUSED):
            raise refusals.WrongRound("the reply belongs to another round or phase")
        if message.kind == phase:
            return None
        code = as_text(split(message.body, 1)[0])
        return code if code in refusals.CODES else refusals.Malformed.code
