import pytest

from fedfire.errors import RunError
from fedfire.privacy import tickets
from fedfire.privacy.asmuth_bloom import Sharing
from fedfire.privacy.primitives import decrypt, unseal
from fedfire.privacy.refusals import BelowQuorum, ForgedTicket, Refusal, Undecryptable
from fedfire.privacy.roster import COORDINATOR, DEALER
from fedfire.privacy.wire import enc, labelled, split
from tests.support.parties import Table, keys_of, party


@pytest.fixture
def table():
    return Table("threshold", 5, 3)


def ticket_of(table, site, round=1):
    return tickets.open_ticket(party(table.roster, site), round, table.tickets[round][site])


def read(table, key, site, upload):
    return decrypt(key, enc(table.round.ctx, site), split(upload, 2)[0])


@pytest.mark.parametrize("aes_bits", [128, 192, 256])
def test_each_aes_size_is_really_used(aes_bits):
    table = Table("threshold", 3, 3, aes_bits=aes_bits)
    assert len(ticket_of(table, 1).upload_key) * 8 == aes_bits
    uploads = {site: table.upload(site) for site in table.cohort}
    assert table.open(uploads).total.tobytes() == table.plain_sum(table.cohort)


def test_a_coordinator_that_ignores_the_quorum_opens_nothing_with_one_share_too_few(table):
    coordinator, upload = party(table.roster, COORDINATOR), table.upload(1)

    def key_from(sites):
        shares = {
            s: tickets.open_share(coordinator, 1, s, ticket_of(table, s).share) for s in sites
        }
        key = tickets.sharing_of(table.roster).rebuild({s: shares[s].value for s in sites})
        return tickets.upload_key(key, table.roster, 1, 1)

    with pytest.raises(Undecryptable):
        read(table, key_from([1, 2]), 1, upload)
    assert read(table, key_from([1, 2, 3]), 1, upload) == table.plain_sum([1])


def test_a_sites_key_opens_no_other_upload(table):
    with pytest.raises(Undecryptable):
        read(table, ticket_of(table, 1).upload_key, 2, table.upload(2))


def test_relayed_tickets_yield_no_share(table):
    issued = table.tickets[1][1]
    assert ticket_of(table, 1).share[8:40] not in issued
    with pytest.raises(Refusal):
        tickets.open_share(party(table.roster, COORDINATOR), 1, 1, issued)
    label = labelled("ticket", (table.roster.digest, 1, 1))
    with pytest.raises(Undecryptable):
        unseal(keys_of(COORDINATOR).sealing, label, split(issued, 2)[0])


def test_a_forged_swapped_or_spent_ticket_is_refused(table):
    by_coordinator = tickets.Dealer(party(table.roster, COORDINATOR)).deal(2)[2][1]
    of_another_roster = Table("threshold", 5, 3).tickets[2][1]
    for wrong in (by_coordinator, of_another_roster, table.tickets[2][2], table.tickets[1][1]):
        with pytest.raises(ForgedTicket):
            table.sites[1].admit(table.round_with(number=2), table.encoding, wrong)


def test_a_share_from_another_site_or_round_names_its_sender(table):
    uploads, aggregator = {site: table.upload(site) for site in table.cohort}, table.aggregator()
    uploads[1] = enc(split(uploads[1], 2)[0], ticket_of(table, 2).share)
    uploads[4] = table.upload(4, round=table.round_with(number=2))
    assert table.open(uploads, aggregator).total.tobytes() == table.plain_sum([2, 3, 5])
    assert aggregator.problems == {1: ForgedTicket.code, 4: ForgedTicket.code}


def test_an_upload_that_fails_gcm_leaves_no_trace_in_the_sum(table):
    uploads, aggregator = {site: table.upload(site) for site in (1, 2, 3)}, table.aggregator()
    uploads[4] = table.upload(4, round=table.round_with(task=b"another model"))
    assert table.open(uploads, aggregator).total.tobytes() == table.plain_sum([1, 2, 3])
    assert aggregator.problems == {4: Undecryptable.code}
    del uploads[1]
    with pytest.raises(BelowQuorum):
        table.open(uploads)


def test_a_dealer_whose_shares_miss_the_key_stops_the_run(monkeypatch):
    monkeypatch.setattr(Sharing, "split", lambda self, key: dict.fromkeys(range(1, 4), 7))
    table = Table("threshold", 3, 3)
    with pytest.raises(RunError, match="dealer"):
        table.open({site: table.upload(site) for site in table.cohort})


def test_the_dealer_deals_a_quarter_more_and_never_a_round_twice(table):
    dealer = tickets.Dealer(party(table.roster, DEALER))
    first, second = dealer.deal(8), dealer.deal(1)
    assert (list(first), list(second)) == (list(range(1, 11)), [11, 12])
    assert tickets.tickets_from_bytes(tickets.tickets_to_bytes(first)) == first
