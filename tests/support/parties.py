"""A scheme's parties with nothing round them, so that a test can play any order of events."""

from functools import cache

import numpy as np

from fedfire.privacy.encoding import ArraySpec, Encoding
from fedfire.privacy.keys import Keys
from fedfire.privacy.roster import COORDINATOR, DEALER, Party, Roster, RosterTerms
from fedfire.privacy.schemes.interface import RoundContext
from fedfire.privacy.schemes.registry import SCHEMES
from fedfire.privacy.tickets import Dealer
from fedfire.privacy.wire import enc

# An odd number of narrow words comes first, so that the wide ones after it are not aligned.
SLOTS = (
    ArraySpec("weights", (3, 23), "real", 4, 32),
    ArraySpec("variances", (40,), "real", 20, 64),
    ArraySpec("counter", (), "int", 30, 64),
    ArraySpec("histogram", (5,), "int", 10, 32),
)


@cache
def _paillier_key():
    return SCHEMES["paillier"].contributor.make_shared_key(1024)


@cache
def keys_of(index):
    return Keys.generate(1024, _paillier_key()[1] if 0 < index < DEALER else b"")


def roster_of(scheme, sites, quorum, colluders=1, **terms):
    terms = RosterTerms(
        scheme=scheme,
        quorum=quorum,
        colluders=colluders,
        paillier_modulus=_paillier_key()[0] if scheme == "paillier" else None,
        **{"rsa_bits": 1024, "insecure_paper_parameters": True, **terms},
    )
    members = {f"site-{index:03}": keys_of(index).public for index in range(1, sites + 1)}
    dealer = keys_of(DEALER).public if scheme == "threshold" else None
    return Roster.draw_up(terms, keys_of(COORDINATOR).public, members, dealer)


def party(roster, index):
    return Party(roster, index, keys_of(index))


def arrays_of(site):
    rng = np.random.default_rng(site)
    return {
        "weights": rng.uniform(-16, 16, (3, 23)),
        "variances": rng.uniform(0, 1e6, 40),
        "counter": np.array(site * 1000),
        "histogram": rng.integers(-1024, 1024, 5),
    }


class Table:
    """One round of a scheme, with every party's side to hand."""

    def __init__(self, scheme, sites, quorum, **terms):
        self.roster = roster_of(scheme, sites, quorum, **terms)
        self.encoding = Encoding(SLOTS, sites)
        self.cohort = tuple(range(1, sites + 1))
        self.round = self.round_with()
        contributor, self._aggregator = SCHEMES[scheme].contributor, SCHEMES[scheme].aggregator
        self.sites = {index: contributor(party(self.roster, index)) for index in self.cohort}
        self.tickets = Dealer(party(self.roster, DEALER)).deal(2) if scheme == "threshold" else {}
        self.agreed = {index: {} for index in self.cohort}

    def round_with(self, number=1, cohort=None, quorum=None, task=b"task"):
        quorum = quorum or self.roster.terms.quorum
        return RoundContext.of(
            self.roster, number, cohort or self.cohort, quorum, task, self.encoding
        )

    def upload(self, site, arrays=None, round=None):
        round = round or self.round
        ticket = self.tickets.get(round.number, {}).get(site, b"")
        protect = self.sites[site].admit(round, self.encoding, ticket)
        return enc(*protect(self.encoding.encode(arrays or arrays_of(site))))

    def answer(self, site, phase, fields, round=None):
        answer = self.sites[site].answer(
            round or self.round, phase, enc(*fields), self.agreed[site]
        )
        self.agreed[site][phase] = answer.subject
        return enc(*answer.body)

    def aggregator(self):
        return self._aggregator(party(self.roster, COORDINATOR), self.round, self.encoding)

    def open(self, uploads, aggregator=None, relay=lambda phase, site, reply: reply):
        """Play the coordinator's side to its end. `relay` may change a reply, or lose it."""
        phases = (aggregator or self.aggregator()).collect(uploads)
        try:
            ask = next(phases)
            while True:
                replies = {
                    site: relay(ask.phase, site, self.answer(site, ask.phase, ask.body(site)))
                    for site in ask.sites
                }
                ask = phases.send({site: r for site, r in replies.items() if r is not None})
        except StopIteration as finished:
            return finished.value

    def plain_sum(self, sites):
        total = self.encoding.zeros()
        for site in sites:
            self.encoding.add(total, self.encoding.encode(arrays_of(site)).data)
        return total.tobytes()
