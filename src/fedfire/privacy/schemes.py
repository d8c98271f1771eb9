"""The schemes by name."""

from fedfire.privacy.masked import MaskedCollector, MaskedContributor
from fedfire.privacy.plain import PlainCollector, PlainContributor
from fedfire.privacy.roster import SchemeName
from fedfire.privacy.scheme import Collector, Contributor
from fedfire.privacy.threshold import ThresholdCollector, ThresholdContributor


def sides_of(scheme: SchemeName) -> tuple[type[Contributor], type[Collector]]:
    if scheme == "masked":
        return MaskedContributor, MaskedCollector
    if scheme == "threshold":
        return ThresholdContributor, ThresholdCollector
    if scheme == "plain":
        return PlainContributor, PlainCollector
    from fedfire.privacy.paillier import PaillierCollector, PaillierContributor

    return PaillierContributor, PaillierCollector
