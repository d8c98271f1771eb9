"""Setting up a new run on one machine: from pictures to sites, their terms and their keys."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fedfire.data.labels import CLASSES, Label
from fedfire.data.partition import deal_out
from fedfire.data.pictures import Picture, by_site, distinct, in_split
from fedfire.errors import DataError, UsageError
from fedfire.federation.site.policy import Policy
from fedfire.privacy.encoding import PICTURE_BITS, Encoding
from fedfire.privacy.roster import RosterTerms
from fedfire.privacy.schemes.registry import ONE_SITE_SCHEME, SCHEMES
from fedfire.progress import count, log, some
from fedfire.runs.base_sums import BaseSums
from fedfire.runs.execution import Sites
from fedfire.runs.folder import RunFolder
from fedfire.runs.quorum import choose_quorum
from fedfire.runs.settings import Settings
from fedfire.runs.start import Run
from fedfire.simulation.parties import create_parties
from fedfire.storage.atomic import PRIVATE, write_atomically

_SCARCE = 200
"""Training pictures of one class."""


def deal_to_sites(pictures: Sequence[Picture], settings: Settings) -> dict[str, list[Picture]]:
    if settings.sites:
        alpha = settings.alpha if settings.partition == "dirichlet" else None
        pictures = deal_out(pictures, settings.sites, settings.seed, alpha)
    return by_site(pictures)


@dataclass(frozen=True)
class SimulationSetup:
    """Everything about a new run that can be checked before a key is made."""

    run: Run
    base: BaseSums | None
    pictures: Sequence[Picture]
    sites: Sites
    fresh: Sites
    """Each site's training pictures that are in no sum yet."""
    terms: RosterTerms

    @classmethod
    def check(cls, settings: Settings, pictures: Sequence[Picture]) -> Self:
        base = BaseSums.open(settings.base) if settings.base else None
        classes = _classes_in(pictures, base.plan.classes if base else ())
        sites = deal_to_sites(pictures, settings)
        summed = base.summed(pictures) if base else {}
        fresh = {
            name: [p for p in distinct(in_split(held, "train")) if p.digest not in summed]
            for name, held in sites.items()
        }
        idle = [name for name in sites if not fresh[name]]
        if not in_split(pictures, "train") and not summed:
            raise DataError(
                "There are no pictures to train on: all are in the validation and test splits. Add"
                " some."
            )
        if len(idle) == len(sites):
            raise DataError(
                f"{settings.base} has been trained on all of these pictures already. To change a"
                " label or drop a picture, train again without --base."
            )
        # With noise every site takes part, since sitting out would tell of its pictures.
        terms, per_round = choose_terms(settings, len(sites), [] if settings.epsilon else idle)
        if (largest := max(map(len, sites.values()))) > 2**PICTURE_BITS:
            raise DataError(
                f"A site may hold {2**PICTURE_BITS:,} pictures, and one has {largest:,}. Split it."
            )
        max_pictures = max(len(in_split(held, "train")) for held in sites.values())
        run = Run.start(settings, classes, max_pictures, per_round, base, pictures)
        first = run.recipe.slots_for(run.recipe.broadcast(run.checkpoint.state))
        for slots in (first, run.recipe.slots()):
            terms.scheme_entry.contributor.check_size(Encoding(slots, per_round))
        return cls(run, base, pictures, sites, fresh, terms)

    def create(self, folder: RunFolder) -> None:
        """Make the parties' keys, and save the first checkpoint."""
        self._warn_of_copies()
        self._warn_of_floors()
        self._suggest_starter()
        rounds, paillier_bits = self.run.recipe.plan.rounds + 1, self.run.settings.paillier_bits
        create_parties(folder.parties, self.terms, self.sites.keys(), rounds, paillier_bits)
        if self.base:
            if self.base.is_run:
                write_atomically(folder.ledger, self.base.folder.ledger.read_bytes(), PRIVATE)
            self.base.warn_of_conflicts(self.pictures)
            log.info(
                "Adding %s to the sums of %s. A picture cannot be taken back out, except by"
                " starting again.",
                count(sum(map(len, self.fresh.values())), "new picture"),
                self.base.name,
            )
        self.run.checkpoint.save(folder.checkpoint)

    def _warn_of_copies(self) -> None:
        training = in_split(self.pictures, "train")
        own = len({(picture.site, picture.digest) for picture in training})
        different = len(distinct(training))
        if copies := len(training) - (different if self.run.settings.sites else own):
            log.warning(
                "Identical files count as one training picture, which leaves out %s.",
                count(copies, "file"),
            )
        if own > different and not self.run.settings.sites:
            holders = Counter(digest for _, digest in {(p.site, p.digest) for p in training})
            log.warning(
                "More than one site holds %s. Each site trains on its own copy.",
                count(sum(sites > 1 for sites in holders.values()), "training picture"),
            )

        held_out = [picture for picture in self.pictures if picture.split != "train"]
        if repeats := len(held_out) - len(distinct(held_out)):
            log.warning(
                "The scores count every validation and test file, including %s copied from"
                " another.",
                count(repeats, "file"),
            )

    def _suggest_starter(self) -> None:
        held = Counter(picture.label for fresh in self.fresh.values() for picture in fresh)
        scarce = [f"{held[label]} {label}" for label in CLASSES if held[label] < _SCARCE]
        if scarce and self.run.recipe.plan.one_shot and not self.base:
            log.warning(
                "There are few pictures to learn from: %s. Add --base starter to build on what the"
                " starter model learnt from thousands.",
                ", ".join(scarce),
            )

    def _warn_of_floors(self) -> None:
        floors = Policy()
        low = [
            name for name, held in self.fresh.items() if len(floors.above_floors(held)) < len(held)
        ]
        if low and len(self.fresh) > 1 and self.run.recipe.plan.epsilon is None:
            log.warning(
                "A sum hides a small number of pictures poorly. These sites have fewer than %d"
                " pictures, or fewer than %d of a class: %s. On one machine they take part anyway.",
                floors.min_pictures,
                floors.min_per_class,
                some(low, 4),
            )


def _classes_in(pictures: Sequence[Picture], inherited: Sequence[Label]) -> tuple[Label, ...]:
    """Those that the model will know. Training needs neutral and at least one other."""
    trained = {picture.label for picture in in_split(pictures, "train")}.union(inherited)
    for needed in (["neutral"], ["fire", "smoke"]):
        if not trained.intersection(needed):
            held_out = any(picture.label in needed for picture in pictures)
            why = ", since all of them are in the validation and test splits" if held_out else ""
            raise DataError(
                f"There are no {' or '.join(needed)} pictures to train on{why}. Add some, or add"
                " --base starter: a detector needs neutral pictures, and fire or smoke."
            )
    return tuple(label for label in CLASSES if label in trained)


def choose_terms(settings: Settings, sites: int, idle: list[str]) -> tuple[RosterTerms, int]:
    """The terms, and the sites in a round. The `idle` sites have nothing new to train on."""
    asked = None if settings.recipe_entry.plan_type.one_shot else settings.sites_per_round
    if asked and asked > sites:
        raise UsageError(
            f"--sites-per-round {asked} is more than the {count(sites, 'site')} in the data."
            " Lower it, or deal the pictures out with --sites."
        )
    per_round = min(asked or sites, sites - len(idle))
    scheme = SCHEMES[ONE_SITE_SCHEME if sites == 1 else settings.scheme]
    note = f" These sites have no new training pictures: {some(idle)}." if idle else ""
    if idle and sites - len(idle) == 1 and scheme.is_protected:
        raise UsageError(
            f"Only one site has pictures to add, so a sum would not hide its update.{note} Wait"
            " until another site has some, or add --scheme plain to train without hiding it."
        )
    quorum, colluders = choose_quorum(
        scheme, sites, per_round, settings.quorum, settings.colluders, note=note
    )
    if (needed := scheme.round_quorum(per_round, quorum, colluders)) > quorum:
        raise UsageError(
            f"A quorum of {quorum} is unsafe. With {per_round} sites in a round, of which"
            f" {colluders} may collude, the scheme {scheme.name} needs at least {needed}. Change"
            " --quorum or --colluders, or use --scheme threshold."
        )
    terms = RosterTerms(
        scheme=scheme.name,
        quorum=quorum,
        colluders=colluders,
        aes_bits=settings.aes_bits,
        rsa_bits=settings.rsa_bits,
        insecure_paper_parameters=settings.insecure,
    )
    return terms, per_round
