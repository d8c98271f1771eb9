"""The schemes by name."""

from fedfire.privacy.roster import SchemeName
from fedfire.privacy.schemes.interface import Collector, Contributor
from fedfire.privacy.schemes.masked import MaskedCollector, MaskedContributor
from fedfire.privacy.schemes.plain import PlainCollector, PlainContributor
from fedfire.privacy.schemes.threshold import ThresholdCollector, ThresholdContributor


def sides_of(scheme: SchemeName) -> tuple[type[Contributor], type[Collector]]:
    if scheme == "masked":
        return MaskedContributor, MaskedCollector
    if scheme == "threshold":
        return ThresholdContributor, ThresholdCollector
    if scheme == "plain":
        return PlainContributor, PlainCollector
    from fedfire.privacy.schemes.paillier import PaillierCollector, PaillierContributor

    return PaillierContributor, PaillierCollector
