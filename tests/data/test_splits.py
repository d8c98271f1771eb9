from collections import Counter

import numpy as np
import pytest

from fedfire.data.labels import CLASSES
from fedfire.data.partition import deal_out
from fedfire.data.pictures import by_site, in_split
from fedfire.data.splits import assign_split
from fedfire.errors import UsageError
from tests.support.runs import made_up

GROUPS = [f"video-{number}" for number in range(3000)]
POOL = [made_up(n, CLASSES[n % 3]) for n in range(900)]
POOL += [made_up(f"t{n}", split="test", group=f"clip{n // 5}") for n in range(100)]


def test_a_tenth_each_is_held_out_by_a_rule_that_never_changes():
    splits = [assign_split(group, None, ()) for group in GROUPS]
    assert Counter(splits) == pytest.approx({"train": 2400, "val": 300, "test": 300}, rel=0.15)
    assert "".join(split[1] for split in splits[:30]) == "rarrrrrrrrrrarerrererrrrerrrrr"


def test_only_the_splits_that_the_data_lacks_are_taken_from_training():
    assert {assign_split(g, "train", {"train", "test"}) for g in GROUPS} == {"train", "val"}
    assert {assign_split(g, "test", {"train", "test"}) for g in GROUPS} == {"test"}
    assert {assign_split(g, "train", {"train", "val", "test"}) for g in GROUPS} == {"train"}


def class_counts(pictures):
    sites = by_site(in_split(pictures, "train")).values()
    return np.array([[sum(p.label == label for p in held) for label in CLASSES] for held in sites])


def test_an_even_deal_is_even_and_depends_on_the_seed_alone():
    dealt = deal_out(POOL, 10, seed=1)
    assert (class_counts(dealt) == 30).all()
    assert deal_out(POOL[::-1], 10, seed=1) == dealt != deal_out(POOL, 10, seed=2)


@pytest.mark.parametrize("alpha", [None, 0.01, 1.0])
def test_nothing_is_lost_no_site_is_empty_and_held_out_groups_stay_whole(alpha):
    dealt = deal_out(POOL, 10, 0, alpha)
    assert sorted(p.digest for p in dealt) == sorted(p.digest for p in POOL)
    assert len(class_counts(dealt)) == 10
    assert len({(p.site, p.group) for p in in_split(dealt, "test")}) == 20


def test_a_lower_alpha_gives_more_skew():
    low, high = (class_counts(deal_out(POOL, 10, 0, alpha)).std() for alpha in (0.1, 100))
    assert low > 4 * high


def test_more_sites_than_pictures():
    with pytest.raises(UsageError, match="900 training pictures"):
        deal_out(POOL, 901, 0)
