"""Setting up a new run: from pictures to sites, terms, keys and the first checkpoint."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from fedfire.data.labels import CLASSES
from fedfire.data.partition import deal_out
from fedfire.data.pictures import Picture, by_site, distinct, in_split
from fedfire.errors import DataError
from fedfire.federation.checkpoint import Checkpoint, History
from fedfire.federation.site.policy import Policy
from fedfire.privacy.encoding import Encoding
from fedfire.privacy.roster import RosterTerms
from fedfire.progress import count, log, some
from fedfire.recipes.interface import Recipe
from fedfire.runs.base import BaseSums
from fedfire.runs.folder import RunFolder
from fedfire.runs.quorum import choose_terms
from fedfire.runs.settings import Settings
from fedfire.runs.start import check_backbone, classes_in, new_recipe
from fedfire.simulation.parties import create_parties
from fedfire.storage.atomic import PRIVATE, write_atomically

_SCARCE = 200
"""Training pictures of one class."""


def sites_of(pictures: Sequence[Picture], settings: Settings) -> dict[str, list[Picture]]:
    if settings.sites:
        alpha = settings.alpha if settings.partition == "dirichlet" else None
        pictures = deal_out(pictures, settings.sites, settings.seed, alpha)
    return by_site(pictures)


@dataclass(frozen=True)
class SimulationSetup:
    """Everything about a new run that can be checked before a key is made."""

    settings: Settings
    base: BaseSums | None
    pictures: Sequence[Picture]
    fresh: Mapping[str, Sequence[Picture]]
    """Each site's training pictures that are in no sum yet."""
    terms: RosterTerms
    sites_per_round: int
    recipe: Recipe

    @classmethod
    def check(cls, settings: Settings, pictures: Sequence[Picture]) -> Self:
        base = BaseSums.open(settings.base) if settings.base else None
        classes = classes_in(pictures, base.plan.classes if base else ())
        sites = sites_of(pictures, settings)
        summed = base.summed(pictures) if base else {}
        fresh = {
            name: [p for p in distinct(in_split(held, "train")) if p.digest not in summed]
            for name, held in sites.items()
        }
        idle = [name for name in sites if not fresh[name]]
        if not in_split(pictures, "train") and not summed:
            raise DataError("There are no pictures to train on: all are held out. Add some.")
        if len(idle) == len(sites):
            raise DataError(
                f"There is no training picture that {settings.base} does not hold already."
                " To change a label or drop a picture, train again without --base."
            )
        # With noise every site takes part, since sitting out would tell of its pictures.
        terms, sites_per_round = choose_terms(
            settings, len(sites), [] if settings.epsilon else idle
        )
        recipe = new_recipe(settings, sites, classes)
        if base:
            check_backbone(recipe.plan, base.plan, base.name)
        if terms.scheme == "paillier":
            from fedfire.privacy.schemes.paillier import check_size

            check_size(Encoding(recipe.slots(), len(sites)))
        return cls(settings, base, pictures, fresh, terms, sites_per_round, recipe)

    def found(self, folder: RunFolder) -> None:
        plan = self.recipe.plan
        self._warn_of_copies()
        self._warn_of_floors()
        self._suggest_starter()
        create_parties(
            folder.parties,
            self.terms,
            self.fresh.keys(),
            plan.rounds + 1,
            self.settings.paillier_bits,
        )
        history = History(plan=plan, sites_per_round=self.sites_per_round)
        checkpoint = Checkpoint(history, self.recipe.initial_state())
        if self.base:
            if self.base.is_run:
                write_atomically(folder.ledger, self.base.folder.ledger.read_bytes(), PRIVATE)
            checkpoint = self.base.continued(history)
            self.base.warn_of_conflicts(self.pictures)
            log.info(
                "Adding %s to the sums of %s. A picture cannot be taken back out, except by"
                " starting again.",
                count(sum(map(len, self.fresh.values())), "new picture"),
                self.base.name,
            )
        checkpoint.save(folder.checkpoint)

    def _warn_of_copies(self) -> None:
        training = in_split(self.pictures, "train")
        own = len({(picture.site, picture.digest) for picture in training})
        different = len(distinct(training))
        if copies := len(training) - (different if self.settings.sites else own):
            log.warning(
                "Identical files count as one training picture, which leaves out %s.",
                count(copies, "file"),
            )
        if own > different and not self.settings.sites:
            holders = Counter(digest for _, digest in {(p.site, p.digest) for p in training})
            log.warning(
                "More than one site holds %s. Each site counts and trains on its own copy.",
                count(sum(sites > 1 for sites in holders.values()), "training picture"),
            )

        held_out = [picture for picture in self.pictures if picture.split != "train"]
        if repeats := len(held_out) - len(distinct(held_out)):
            log.warning(
                "The scores count every held-out file, also those that repeat another: %s.",
                count(repeats, "file"),
            )

    def _suggest_starter(self) -> None:
        held = Counter(picture.label for fresh in self.fresh.values() for picture in fresh)
        scarce = [f"{held[label]} {label}" for label in CLASSES if held[label] < _SCARCE]
        if scarce and self.settings.recipe == "solve" and not self.base:
            log.warning(
                "There are few pictures to learn from: %s. --base starter adds what the starter"
                " learnt from thousands.",
                ", ".join(scarce),
            )

    def _warn_of_floors(self) -> None:
        floors = Policy(backbones=frozenset())
        low = [
            name for name, held in self.fresh.items() if len(floors.above_floors(held)) < len(held)
        ]
        if low and len(self.fresh) > 1 and self.recipe.plan.epsilon is None:
            log.warning(
                "A sum hides small amounts poorly. Below %d pictures, or %d of a class, are: %s."
                " On one machine they take part all the same.",
                floors.min_pictures,
                floors.min_per_class,
                some(low, 4),
            )
