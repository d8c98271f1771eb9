"""Tables 2 and 3 and figure 8: what protection adds to the time of a round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fedfire.data.pictures import in_split
from fedfire.privacy.schemes.registry import SCHEMES
from fedfire.study.context import Study, Trial
from fedfire.study.findings import Cell, Chart, Claim, Findings, Series, Table, verdict

_SCHEMES = ("plain", "threshold", "masked")
_LIMIT = 0.01
_FAR_MORE = 10
_NEARLY_THE_PAPERS = 3000
"""Pictures a site. With far fewer, a share above the limit says nothing of the paper's."""


@dataclass(frozen=True)
class TimedRound:
    """One round under a scheme, and its twin under `plain`."""

    settings: dict[str, Any]
    own: Trial
    plain: Trial

    @property
    def training_s(self) -> float:
        """The twin's. Both train alike, and that time varies by more than protection takes."""
        return sum(self.plain.costs[0].sites_s)

    @property
    def added_s(self) -> float:
        return self.own.costs[0].rest_s - self.plain.costs[0].rest_s

    @property
    def share(self) -> float:
        """1 − time unprotected ÷ time protected."""
        return self.added_s / (self.training_s + self.own.costs[0].rest_s)

    @property
    def upload_mb(self) -> float:
        return self.own.rounds[0].bytes_up / len(self.own.rounds[0].sites) / 1e6

    def row(self) -> dict[str, Cell]:
        given, scheme = self.settings, self.settings["scheme"]
        keys = f", AES-{given['aes_bits']}" if SCHEMES[scheme].uses_aes_bits else ""
        keys += f", Paillier-{given['paillier_bits']}" if SCHEMES[scheme].needs_shared_key else ""
        return {
            "Network": given["network"] + ", last layer" * ("freeze_backbone" in given),
            "K": given["local_epochs"],
            "Scheme": scheme,
            "Keys": f"RSA-{given['rsa_bits']}{keys}",
            "MB up a site": round(self.upload_mb, 3),
            "Training, s": round(self.training_s, 1),
            "All else, s": round(self.own.costs[0].rest_s, 2),
            "Overhead %": round(100 * self.share, 2),
            "Same model as plain": "yes" if self.is_exact else "no",
        }

    @property
    def is_exact(self) -> bool:
        return self.own.tensors_sha256 == self.plain.tensors_sha256


def run(study: Study) -> Findings:
    scale, system = study.scale, study.fedavg()
    by_network = [_round(study, s, network=name) for name in scale.networks for s in _SCHEMES]
    epochs = sorted({*scale.epochs, system["local_epochs"]})
    by_epochs = [_round(study, scheme, local_epochs=k) for k in epochs for scheme in _SCHEMES]
    by_keys = [
        *(_round(study, "threshold", aes_bits=bits) for bits in (128, 256)),
        *(_round(study, s, rsa_bits=bits) for bits in scale.key_bits[1:] for s in _SCHEMES[1:]),
    ]
    last_layer = [
        _round(study, "plain", freeze_backbone=True),
        *(_round(study, "paillier", freeze_backbone=True, paillier_bits=b) for b in scale.key_bits),
    ]
    papers = _round(study, "threshold", local_epochs=system["local_epochs"])
    # Paillier's time goes with the bytes that it encrypts.
    paillier_s = last_layer[1].added_s / last_layer[0].upload_mb
    every = [*by_network, *by_epochs, *by_keys, *last_layer]
    tables = {
        "overhead-networks": ("By model size (table 2)", by_network),
        "overhead-epochs": ("By local epochs (table 3)", by_epochs),
        "overhead-keys": ("By key size", by_keys),
        "overhead-paillier": ("Paillier, on a model small enough for it", last_layer),
    }
    return Findings(
        title="The cost of protection",
        method="One round for each row, with the parties taking turns. Overhead is the"
        " paper's 1 − time unprotected ÷ time protected, where `plain` is the unprotected round; it"
        " still signs, stores and sends everything. Keys are made, and tickets dealt, beforehand."
        " Paillier's time for a whole network is worked out from its time for the last layer.",
        tables=[
            Table(name=name, title=title, rows=[each.row() for each in rounds])
            for name, (title, rounds) in tables.items()
        ],
        charts=_charts(by_network, by_epochs, paillier_s),
        claims=_claims(papers, every, paillier_s),
    )


def _round(study: Study, scheme: str, **changes: Any) -> TimedRound:
    """The time does not depend on the weights, so none are downloaded."""
    given = study.fedavg(rounds=1, local_epochs=1, pretrained=False) | changes | {"scheme": scheme}
    keys = {name: study.fedavg()[name] for name in ("aes_bits", "rsa_bits")}
    twin = {k: v for k, v in given.items() if k != "paillier_bits"} | keys | {"scheme": "plain"}
    pictures = in_split(study.few, "train")
    own, plain = (
        study.trial(f"A round under {each['scheme']}, {changes}", pictures, each, scored=False)
        for each in (given, twin)
    )
    return TimedRound(given, own, plain)


def _claims(papers: TimedRound, every: Sequence[TimedRound], paillier_s: float) -> list[Claim]:
    shares = [100 * each.share for each in every if each.settings["scheme"] == "threshold"]
    record, costs = papers.own.rounds[0], papers.own.costs[0]
    pictures = (record.pictures or 0) / len(record.sites)
    needed = pictures * (papers.added_s / _LIMIT - costs.rest_s) / papers.training_s
    whole_s = paillier_s * papers.upload_mb
    # One round may be a row of several tables.
    protected = {
        ascii(sorted(each.settings.items())): each.is_exact
        for each in every
        if each.settings["scheme"] != "plain"
    }
    exact = sum(protected.values())
    return [
        Claim(
            says="Tables 2 and 3: protection takes at most 1% of the time",
            found=f"{papers.share:.2%} with the paper's network, K and keys, and {min(shares):.2f}"
            f" to {max(shares):.2f}% over all rows, at {pictures:,.0f} pictures a site. Its cost is"
            f" fixed, so the first is within 1% from about {max(1, needed):,.0f} pictures a site"
            " at this machine's speed of training. The paper has 3,780, and a GPU",
            verdict=verdict(
                max(shares) <= 100 * _LIMIT, papers.share > _LIMIT and pictures > _NEARLY_THE_PAPERS
            ),
        ),
        Claim(
            says="Figure 8: Paillier costs far more",
            found=f"About {whole_s:,.0f} s a round at 1,024 bits, against {papers.added_s:.2f}",
            verdict=verdict(whole_s > _FAR_MORE * abs(papers.added_s), whole_s < papers.added_s),
        ),
        Claim(
            says="Protection costs no accuracy",
            found=f"{exact} of {len(protected)} protected rounds give plain's model, bit for bit",
            verdict=verdict(exact == len(protected), fails=False),
        ),
    ]


def _charts(
    networks: Sequence[TimedRound], epochs: Sequence[TimedRound], paillier_s: float
) -> list[Chart]:
    def under(rounds: Sequence[TimedRound], scheme: str) -> list[TimedRound]:
        return [each for each in rounds if each.settings["scheme"] == scheme]

    plain = under(networks, "plain")
    times = {
        "training": [(r.upload_mb, r.training_s) for r in plain],
        **{
            f"all else, {s}": [(r.upload_mb, r.own.costs[0].rest_s) for r in under(networks, s)]
            for s in _SCHEMES
        },
        "paillier, worked out": [(r.upload_mb, paillier_s * r.upload_mb) for r in plain],
    }
    shares = {
        scheme: [(float(r.settings["local_epochs"]), 100 * r.share) for r in under(epochs, scheme)]
        for scheme in _SCHEMES[1:]
    }
    return [
        Chart(
            name="overhead-networks",
            title="Figure 8",
            x_label="Model, MB",
            y_label="Seconds a round",
            lines=[Series(label=label, points=points) for label, points in times.items()],
            log_y=True,
        ),
        Chart(
            name="overhead-epochs",
            title="Table 3",
            x_label="Local epochs",
            y_label="Overhead %",
            lines=[Series(label=label, points=points) for label, points in shares.items()],
        ),
    ]
