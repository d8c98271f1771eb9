"""The schemes by name."""

from fedfire.privacy.roster import SchemeName
from fedfire.privacy.schemes.interface import Aggregator, Contributor
from fedfire.privacy.schemes.masked import MaskedAggregator, MaskedContributor
from fedfire.privacy.schemes.plain import PlainAggregator, PlainContributor
from fedfire.privacy.schemes.threshold import ThresholdAggregator, ThresholdContributor


def sides_of(scheme: SchemeName) -> tuple[type[Contributor], type[Aggregator]]:
    if scheme == "masked":
        return MaskedContributor, MaskedAggregator
    if scheme == "threshold":
        return ThresholdContributor, ThresholdAggregator
    if scheme == "plain":
        return PlainContributor, PlainAggregator
    from fedfire.privacy.schemes.paillier import PaillierAggregator, PaillierContributor

    return PaillierContributor, PaillierAggregator
