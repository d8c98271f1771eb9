"""The trusted third party of `threshold`, and the tickets that it deals ahead of time."""

import os
from dataclasses import dataclass

from fedfire.privacy.asmuth_bloom import Sharing
from fedfire.privacy.primitives import derive, seal, unseal
from fedfire.privacy.refusals import ForgedTicket, Malformed
from fedfire.privacy.roster import COORDINATOR, DEALER, Party, Roster
from fedfire.privacy.schemes.interface import ProgressTracker, untracked
from fedfire.privacy.wire import Buffer, as_integer, as_text, enc, labelled, split, split_list

Tickets = dict[int, dict[int, bytes]]
"""By round, then by site."""


@dataclass(frozen=True, repr=False)
class Ticket:
    upload_key: bytes
    share: bytes
    """Sealed to the coordinator and signed by the dealer. The site can only pass it on."""


@dataclass(frozen=True, repr=False)
class Share:
    value: int
    check: bytes


def sharing_of(roster: Roster) -> Sharing:
    return Sharing(len(roster.names), roster.terms.quorum, roster.terms.aes_bits)


def upload_key(round_key: bytes, roster: Roster, round: int, site: int) -> bytes:
    return derive(round_key, "upload", (roster.digest, round, site), size=len(round_key))


def check_value(round_key: bytes, roster: Roster, round: int) -> bytes:
    return derive(round_key, "check", roster.digest, round)


class Dealer:
    """Keeps no round key. It never deals a round twice: shares of two tries could add up."""

    def __init__(self, party: Party, next_round: int = 1) -> None:
        self.party = party
        self.next_round = next_round
        self._sharing = sharing_of(party.roster)

    def deal(self, planned_rounds: int, track: ProgressTracker = untracked) -> Tickets:
        """Tickets for the next rounds, and for a quarter more to spare."""
        first = self.next_round
        self.next_round += planned_rounds + (planned_rounds + 3) // 4
        rounds = range(first, self.next_round)
        return {round: self._deal_round(round) for round in track(rounds, "Dealing", len(rounds))}

    def _deal_round(self, round: int) -> dict[int, bytes]:
        roster = self.party.roster
        key = os.urandom(roster.terms.aes_bits // 8)
        check = check_value(key, roster, round)
        tickets = {}
        for site, value in self._sharing.split(key).items():
            share = enc(value.to_bytes(self._sharing.share_bytes), check)
            sealed_share = self._issue("share", round, site, COORDINATOR, share)
            ticket = enc(upload_key(key, roster, round, site), sealed_share)
            tickets[site] = self._issue("ticket", round, site, site, ticket)
        return tickets

    def _issue(self, what: str, round: int, site: int, reader: int, content: bytes) -> bytes:
        place = (self.party.roster.digest, round, site)
        sealed = seal(self.party.roster.keys_of(reader).sealing, labelled(what, place), content)
        return enc(sealed, self.party.keys.signing.sign(labelled(what, place, sealed)))


def open_ticket(site: Party, round: int, issued: Buffer) -> Ticket:
    key, share = split(_open(site, "ticket", round, site.index, issued), 2)
    return Ticket(bytes(key), bytes(share))


def open_share(coordinator: Party, round: int, site: int, issued: Buffer) -> Share:
    value, check = split(_open(coordinator, "share", round, site, issued), 2)
    return Share(int.from_bytes(value), bytes(check))


def _open(reader: Party, what: str, round: int, site: int, issued: Buffer) -> memoryview:
    sealed, signature = split(issued, 2)
    place = (reader.roster.digest, round, site)
    if not reader.roster.keys_of(DEALER).signed(signature, labelled(what, place, sealed)):
        raise ForgedTicket(f"the dealer signed no such {what} for site {site} in round {round}")
    return unseal(reader.keys.sealing, labelled(what, place), sealed)


def tickets_to_bytes(tickets: Tickets) -> bytes:
    rows = [(round, site, ticket) for round in tickets for site, ticket in tickets[round].items()]
    return labelled("tickets", rows)


def tickets_from_bytes(content: bytes) -> Tickets:
    label, rows = split(content, 2)
    if as_text(label) != "v1/tickets":
        raise Malformed("these are not tickets of a format that this fedfire reads")
    tickets: Tickets = {}
    for row in split_list(rows, len(rows)):
        round, site, ticket = split(row, 3)
        tickets.setdefault(as_integer(round), {})[as_integer(site)] = bytes(ticket)
    return tickets
