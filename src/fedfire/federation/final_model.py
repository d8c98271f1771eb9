"""The last message of a run: the model goes back to the sites."""

from dataclasses import dataclass
from typing import Self

from fedfire.federation.task import RESULT, ReadyRequest, unwrap, wrap
from fedfire.privacy.messages import Message
from fedfire.privacy.roster import Party, Roster
from fedfire.privacy.schemes.interface import PhaseRequest
from fedfire.privacy.wire import Buffer, enc_large, split
from fedfire.recipes.plan import Plan


@dataclass(frozen=True)
class FinalModel:
    plan: Plan
    model_file: Buffer
    """Empty if the run ended for want of ready sites."""

    def request(self, roster: Roster, round: int) -> PhaseRequest:
        content = enc_large(ReadyRequest(plan=self.plan).model_dump_json(), self.model_file)
        return wrap(roster, round, RESULT, content, list(roster.names), {})

    @classmethod
    def open(cls, party: Party, message: Message) -> Self:
        invitation, model_file = split(unwrap(party, message)[0], 2)
        return cls(ReadyRequest.from_bytes(invitation).plan, model_file)
