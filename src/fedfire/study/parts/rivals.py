"""Table 4: both recipes against the three rivals, on pictures and on clips."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedfire.data.pictures import Picture, in_split
from fedfire.model.prediction import Floats
from fedfire.study.comparison import MethodScores, best_threshold
from fedfire.study.context import Study
from fedfire.study.findings import Cell, Findings, Table
from fedfire.study.rivals import trained_methods, tuning
from fedfire.study.rivals.claims import ALL, BOXED, FLAME, HAN, KHALIL, YOLO, claims_on
from fedfire.study.rivals.colour import HAN_RULES, KHALIL_RULES, ColourRule, reduced, still_score
from fedfire.watch.clip_evaluation import ClipScore, summed_up

_TITLES = {
    ALL: "Fire or smoke against neutral (table 4)",
    FLAME: "Flame against neutral",
    BOXED: "Only the sites that have boxes, from which the YOLO-style rival learns its events",
}

Task = Callable[[Picture], bool]


@dataclass
class Method:
    name: str
    frame_ms: float
    scores_by_method: dict[str, MethodScores] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    """Both are by task."""
    watched: list[tuple[list[ClipScore], float]] = field(default_factory=list)
    """The clips and their CPU seconds, for each seed."""
    growths: list[float] = field(default_factory=list)
    """For each clip, if the method follows regions: the most that one grew in a second."""
    is_colour: bool = False


def run(study: Study) -> Findings:
    tasks, notes, tables = _tasks(study), [], []
    methods = [_colour(study, tasks, HAN, HAN_RULES), _colour(study, tasks, KHALIL, KHALIL_RULES)]
    if any(picture.boxes for picture in in_split(study.pictures, "train")):
        yolos = [trained_methods.yolo(study, seed) for seed in study.seeds]
        methods.append(_learnt(study, tasks, YOLO, yolos))
        tables.append(_precisions(yolos))
    else:
        notes.append("The YOLO-style rival has no boxes to learn from, and is left out.")
    recipes = {
        "fedavg": [
            trained_methods.ours(study, study.fedavg(**study.scale.table_4, seed=s))
            for s in study.seeds
        ],
        "solve": [trained_methods.ours(study, study.solve())],
    }
    for name, runs in recipes.items():
        methods.append(_learnt(study, tasks, name, runs))
        methods.append(_learnt(study, tasks, f"{name}, as trained", runs, tuned=False))
    if study.clips:
        tables += _on_clips(methods)
    else:
        notes.append(
            "There are no clips, so the two motion rivals ran by colour only. Add --clips."
        )
    return Findings(
        title="The three rivals",
        method="The rivals' own texts and thresholds are unknown, so each is built in its style."
        " On pictures every method gets the settings and threshold with the best validation ACC for"
        " that table; `as trained` keeps the threshold that `fedfire train` sets. On clips all go"
        " through the product's alarm rule. There the three that learn have the threshold that"
        " `train` would set, and the motion rivals get, for each clip, the area that suits all the"
        " other clips best.",
        tables=[*(_on_pictures(methods, task) for task in tasks), *tables],
        claims=claims_on(study, {method.name: method.scores_by_method for method in methods}),
        notes=notes,
    )


def _tasks(study: Study) -> dict[str, Task]:
    """Those that leave pictures of both kinds, and are not simply all the pictures again."""
    boxed = {picture.site for picture in study.pictures if picture.boxes}
    narrow: dict[str, Task] = {
        FLAME: lambda picture: picture.label != "smoke",
        BOXED: lambda picture: picture.site in boxed,
    }
    held_out = [picture for picture in study.pictures if picture.split != "train"]
    return {ALL: lambda picture: True} | {
        name: task
        for name, task in narrow.items()
        if not all(map(task, held_out))
        and len({(p.split, p.label == "neutral") for p in held_out if task(p)}) == 4
    }


def _tune(study: Study, task: Task, scores: Floats) -> tuple[float, float]:
    validation = in_split(study.pictures, "val")
    return best_threshold(list(filter(task, validation)), scores[list(map(task, validation))])


def _colour(
    study: Study, tasks: Mapping[str, Task], name: str, rules: Sequence[ColourRule]
) -> Method:
    def stills(split: str, tried: Sequence[ColourRule]) -> Floats:
        held = [picture for picture in study.pictures if picture.split == split]
        title, inputs = f"Colour rules {name}", (split, tried)
        kept = study.once(
            title, inputs, tuning.StillScores, lambda _: tuning.score_stills(tried, held)
        )
        return np.array(kept.scores).T

    method, on_validation = Method(name, 0, is_colour=True), stills("val", rules)
    chosen = {}
    for key, task in tasks.items():
        tuned = [_tune(study, task, scores) for scores in on_validation]
        best = max(range(len(rules)), key=lambda at: tuned[at][1])
        chosen[key], area = rules[best], tuned[best][0]
        method.scores_by_method[key] = MethodScores(
            study.test, stills("test", [rules[best]]) - area
        ).among(task)
        values = ", ".join(f"{k.replace('_', ' ')} {v}" for k, v in vars(rules[best]).items())
        method.settings[key] = f"{values}, area {area:.3%}"
    rule = chosen.get(FLAME, chosen[ALL])
    method.frame_ms = trained_methods.frame_ms(
        lambda image: still_score(rule, reduced(image)), study.test
    )
    if study.clips:
        timelines = study.once(
            f"Motion {name}",
            (rule, study.clips_id),
            tuning.ClipSeries,
            lambda _: tuning.follow_clips(rule, study.clips),
        ).each
        method.watched = [(tuning.left_out_in_turn(timelines), sum(t.cpu_s for t in timelines))]
        if name == KHALIL:
            method.growths = [round(max(frame[2] for frame in t.frames), 1) for t in timelines]
    return method


def _learnt(
    study: Study,
    tasks: Mapping[str, Task],
    name: str,
    entered: Sequence[trained_methods.TrainedMethod],
    tuned: bool = True,
) -> Method:
    runs = [entrant.scored for entrant in entered]
    method = Method(name, round(float(np.mean([run.frame_ms for run in runs])), 1))
    for key, task in tasks.items():
        cuts = [_tune(study, task, np.array(r.val))[0] if tuned else r.threshold for r in runs]
        margins = np.array([run.test for run in runs]) - np.array(cuts)[:, None]
        method.scores_by_method[key] = MethodScores(study.test, margins).among(task)
    if name == YOLO or not tuned:
        method.watched = [(each.watched.clips, each.watched.cpu_s) for each in entered]
    return method


def _on_pictures(methods: Sequence[Method], task: str) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "Method": method.name + ", colour only" * method.is_colour,
            **method.scores_by_method[task].cells(("acc", "tpr", "fpr")),
            "CPU ms a frame": method.frame_ms,
            "Settings": method.settings.get(task),
        }
        for method in methods
    ]
    pictures = len(methods[0].scores_by_method[task].pictures)
    return Table(name=task, title=f"{_TITLES[task]}: {pictures:,} test pictures", rows=rows)


def _precisions(runs: Sequence[trained_methods.TrainedMethod]) -> Table:
    rows: list[dict[str, Cell]] = []
    for seed, each in enumerate(runs):
        known = {kind: ap for kind, ap in each.scored.precisions.items() if ap is not None}
        mean = round(sum(known.values()) / len(known), 3) if known else None
        rows.append(
            {"Seed": seed, "mAP": mean, **{f"AP {k}": round(v, 3) for k, v in known.items()}}
        )
    title = "The YOLO-style rival's boxes at IoU 0.5, on test pictures that are boxed or neutral"
    return Table(name="rivals-boxes", title=title, rows=rows)


def _on_clips(methods: Sequence[Method]) -> list[Table]:
    rows: list[dict[str, Cell]] = []
    each_clip: list[dict[str, Cell]] = []
    for method in methods:
        for seed, (clips, cpu_s) in enumerate(method.watched):
            name = method.name + f", seed {seed}" * (len(method.watched) > 1)
            whole = summed_up(clips)
            fire, smoke = (summed_up([c for c in clips if c.label == k]) for k in ("fire", "smoke"))
            rows.append(
                {
                    "Method": name,
                    f"Fires caught, of {fire.events}": fire.caught,
                    f"Smoke caught, of {smoke.events}": smoke.caught,
                    "Before the onset": whole.early,
                    f"Neutral alarms, of {whole.neutral}": whole.neutral_alarmed,
                    "Median delay, s": whole.median_delay_s and round(whole.median_delay_s, 1),
                    "CPU ms a frame scored": round(1000 * cpu_s / sum(c.looks for c in clips)),
                    "CPU s in all": round(cpu_s),
                }
            )
            each_clip += [
                {
                    "Method": name,
                    "Clip": at,
                    "Label": c.label,
                    "False alarms": c.false_alarms,
                    "Delay, s": c.delay_s and round(c.delay_s, 2),
                    "Growth": method.growths[at - 1] if method.growths else None,
                }
                for at, c in enumerate(clips, 1)
            ]
    return [
        Table(name="rivals-clips", title="On clips. The times include decoding", rows=rows),
        Table(name="rivals-each-clip", title="By clip", rows=each_clip, shown=False),
    ]
