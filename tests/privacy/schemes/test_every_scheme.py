"""What holds for every scheme."""

from itertools import combinations

import numpy as np
import pytest

from fedfire.privacy.quorum import default_colluders, default_quorum
from fedfire.privacy.refusals import BadCohort, BelowQuorum, RoundFailed, WeakerScheme
from fedfire.privacy.schemes.registry import SCHEMES
from tests.support.parties import SLOTS, Table, arrays_of

each_scheme = pytest.mark.parametrize("scheme", SCHEMES)


@each_scheme
@pytest.mark.parametrize("uploaders", [range(1, 11), (1, 3, 4, 7, 9, 10)])
def test_the_sum_is_the_plain_sum_exactly(scheme, uploaders):
    table = Table(scheme, 10, 6)
    opened = table.open({site: table.upload(site) for site in uploaders})
    assert list(opened.sites) == list(uploaders)
    assert opened.total.tobytes() == table.plain_sum(uploaders)


@pytest.mark.parametrize("sites", range(2, 8))
def test_masked_is_exact_for_every_set_of_uploaders(sites):
    colluders = default_colluders(sites)
    quorum = default_quorum(sites, colluders)
    table = Table("masked", sites, quorum, colluders=colluders)
    uploads = {site: table.upload(site) for site in table.cohort}
    for size in range(quorum, sites + 1):
        for view in combinations(table.cohort, size):
            opened = table.open({site: uploads[site] for site in view})
            assert opened.total.tobytes() == table.plain_sum(view)


@each_scheme
@pytest.mark.parametrize("sign", [-1, 1])
def test_all_sites_at_the_bound_do_not_overflow(scheme, sign):
    table = Table(scheme, 8, 5)
    arrays = {slot.name: np.full(slot.shape, sign * 2**slot.bound_bits) for slot in SLOTS}
    opened = table.open({site: table.upload(site, arrays) for site in table.cohort})
    for name, total in table.encoding.decode(opened.total).items():
        assert (total == 8 * arrays[name]).all()


@each_scheme
def test_one_upload_too_few_opens_nothing(scheme):
    table = Table(scheme, 5, 4)
    with pytest.raises(BelowQuorum, match="4 uploads were needed, and only 3"):
        table.open({site: table.upload(site) for site in (1, 2, 3)})


@each_scheme
def test_a_malformed_upload_is_named_and_left_out(scheme):
    table = Table(scheme, 5, 4)
    uploads, aggregator = {site: table.upload(site) for site in table.cohort}, table.aggregator()
    uploads[2] = uploads[2][:-1]
    assert table.open(uploads, aggregator).total.tobytes() == table.plain_sum([1, 3, 4, 5])
    assert aggregator.problems == {2: "malformed message"}
    del uploads[5]
    with pytest.raises(BelowQuorum):
        table.open(uploads)


@each_scheme
def test_only_plain_shows_the_values(scheme):
    table = Table(scheme, 3, 3)
    encoded = table.encoding.encode(arrays_of(1)).tobytes()
    assert (encoded[:16] in table.upload(1)) == (scheme == "plain")


@each_scheme
@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"quorum": 3}, WeakerScheme),
        ({"cohort": (2, 3, 4, 5)}, BadCohort),
        ({"cohort": (1, 2, 3)}, BadCohort),
        ({"cohort": (1, 2, 2, 3)}, BadCohort),
        ({"cohort": (2, 1, 3, 4)}, BadCohort),
        ({"cohort": (0, 1, 2, 3)}, BadCohort),
    ],
)
def test_a_site_refuses_an_unsafe_round(scheme, change, refusal):
    table = Table(scheme, 5, 4)
    with pytest.raises(refusal):
        table.upload(1, round=table.round_with(**change))


def test_paillier_asks_the_next_site_when_one_will_not_decrypt():
    table = Table("paillier", 3, 3)
    uploads = {site: table.upload(site) for site in table.cohort}
    opened = table.open(uploads, relay=lambda phase, site, r: {1: None, 2: b"junk", 3: r}[site])
    assert opened.total.tobytes() == table.plain_sum(table.cohort)
    with pytest.raises(RoundFailed, match="no site"):
        table.open(uploads, relay=lambda phase, site, reply: None)


def test_paillier_packs_its_values():
    table = Table("paillier", 3, 3)
    assert len(table.upload(1)) < 4 * table.encoding.size_bytes
