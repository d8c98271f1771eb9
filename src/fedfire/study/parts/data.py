"""Table 1: the pictures by class and split."""

from collections import Counter
from collections.abc import Sequence

from fedfire.data.labels import CLASSES, SPLITS, Split
from fedfire.data.pictures import Picture, by_site
from fedfire.study.context import Study
from fedfire.study.findings import Cell, Claim, Findings, Table, verdict

_PAPERS: dict[Split, int] = {"train": 37_802, "val": 4_536, "test": 4_659}


def run(study: Study) -> Findings:
    pictures = study.everything
    splits = Counter(picture.split for picture in pictures)
    sets: dict[str, Sequence[Picture]] = {
        **{str(label): [p for p in pictures if p.label == label] for label in CLASSES},
        "all": pictures,
        "used at this scale": study.pictures,
        "of those, for the curves": [*study.few, *study.test],
    }
    by_class = [{"Pictures": name, **_counts(held)} for name, held in sets.items()]
    sites = [
        {
            "Site": name,
            **{label: sum(p.label == label for p in held) for label in CLASSES},
            **_counts(held),
        }
        for name, held in by_site(pictures).items()
    ]
    claim = Claim(
        says="Table 1: 37,802 pictures to train on, 4,536 for validation and 4,659 for test",
        found=", ".join(f"{splits[split]:,} {split}" for split in SPLITS),
        verdict=verdict(is_the_papers(pictures), fails=False),
    )
    return Findings(
        title="The data",
        method="A group is one video, camera or photo. The intervals count groups, not pictures.",
        tables=[
            Table(name="data", title="By class and split (table 1)", rows=by_class),
            Table(name="data-sites", title="By site", rows=sites, shown=len(sites) <= 30),
        ],
        claims=[claim],
        notes=[] if is_the_papers(pictures) else ["These are not the paper's pictures."],
    )


def is_the_papers(pictures: Sequence[Picture]) -> bool:
    """The paper names no files. Durham's public set is smaller than the one that it describes."""
    return Counter(picture.split for picture in pictures) == _PAPERS


def _counts(pictures: Sequence[Picture]) -> dict[str, Cell]:
    return {
        **{split: sum(p.split == split for p in pictures) for split in SPLITS},
        "groups": len({(p.site, p.group) for p in pictures}),
        "with boxes": sum(bool(p.boxes) for p in pictures),
    }
