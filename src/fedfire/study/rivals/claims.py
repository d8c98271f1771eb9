"""Checking what the paper says of its rivals against each method's scores."""

from collections.abc import Iterable, Mapping

from fedfire.study.comparison import Difference, MethodScores
from fedfire.study.context import Study
from fedfire.study.findings import Claim, Verdict, all_of, verdict
from fedfire.study.parts.data import is_the_papers

HAN, KHALIL, YOLO = "in the style of Han", "in the style of Khalil", "in the style of YOLOv3"
ALL, FLAME, BOXED = "rivals", "rivals-flame", "rivals-boxed"


def claims_on(
    study: Study, scores_by_method: Mapping[str, Mapping[str, MethodScores]]
) -> list[Claim]:
    own = scores_by_method["fedavg"][ALL]
    told = is_the_papers(study.everything) and study.scale.name == "paper"
    # With the sign of FPR turned, more is better in all three.
    reached = [
        verdict(
            sign * own.percent(rate) >= sign * round(goal, 1),
            all(sign * end < sign * goal for end in own.interval(rate)),
        )
        for rate, goal, sign in (("acc", 90.21, 1), ("tpr", 88.72, 1), ("fpr", 3.41, -1))
    ]
    claims = [
        Claim(
            says="Table 4: ACC 90.21%, TPR 88.72% and FPR 3.41%",
            found="`fedavg` has {}, {} and {}".format(*map(own.percent, ("acc", "tpr", "fpr")))
            + ", but not on the paper's pictures at its scale" * (not told),
            verdict=all_of(*reached) if told else "cannot be told",
        )
    ]
    for rival in (HAN, KHALIL):
        leads = {
            where: Difference.of(scores_by_method["fedavg"][task], scores_by_method[rival][task])
            for task, where in ((ALL, "On all"), (FLAME, "on flame alone"))
            if task in scores_by_method[rival]
        }
        claims.append(
            Claim(
                says=f"Table 4: more accurate than the method {rival}",
                found="; ".join(f"{where}, {lead}" for where, lead in leads.items()),
                verdict=all_of(*(lead.is_better for lead in leads.values())),
            )
        )
    near, better = "Table 4: near YOLOv3 in ACC", "Table 4: better than YOLOv3 in TPR and in FPR"
    if YOLO in scores_by_method:
        # It learns events only where there are boxes, so a verdict must hold there as well.
        both = {"On all": ALL, "on the sites with boxes": BOXED}
        acc, tpr, fpr = (
            {
                where: Difference.of(
                    scores_by_method["fedavg"][task], scores_by_method[YOLO][task], rate
                )
                for where, task in both.items()
                if task in scores_by_method[YOLO]
            }
            for rate in ("acc", "tpr", "fpr")
        )
        claims += [
            Claim(
                says=near,
                found="; ".join(f"{where}, it leads by {lead}" for where, lead in acc.items()),
                verdict=_agreed(lead.is_near for lead in acc.values()),
            ),
            Claim(
                says=better,
                found="; ".join(f"{at}, {tpr[at]} in TPR and {fpr[at]} in FPR" for at in tpr),
                verdict=_agreed(all_of(tpr[at].is_better, fpr[at].is_better) for at in tpr),
            ),
        ]
    else:
        claims += [
            Claim(says=s, found="No boxes", verdict="cannot be told") for s in (near, better)
        ]
    lead = Difference.of(scores_by_method["solve"][ALL], own)
    says = "fedfire's own claim: `solve` is more accurate than `fedavg`"
    return [*claims, Claim(says=says, found=f"It leads by {lead}", verdict=lead.is_better)]


def _agreed(verdicts: Iterable[Verdict]) -> Verdict:
    given = set(verdicts)
    return given.pop() if len(given) == 1 else "cannot be told"
