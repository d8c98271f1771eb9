"""How often the faults `moved`, `frozen` and `damaged` are right, on real footage.

    python -m scripts.camera_health CORPUS CACHE tune|test [moved] [frozen] [damaged]

The cameras are dealt by site into two halves: change thresholds by `tune`, and report `test`.
No model runs, so nothing here is excused by an alarm.
"""

import csv
import logging
import statistics
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.data.frames import is_damaged
from fedfire.watch.pipeline.health import CameraHealth
from fedfire.watch.pipeline.thumbnail import Thumbnail, sampled_rows
from fedfire.watch.replay import frames_of
from scripts import camera_footage as footage

FROZEN_S, TURNS_S, HELD_S = 18, 10, 14
ONE_SITE = ("brt_platform", "pl_street_crossing", "hall_heptane", "caviar", "oil_tank")
SCALER = VideoReformatter()

corpus, cache, half, *wanted = Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]
results: dict[str, list[tuple[str, float | None]]] = defaultdict(list)
"""For each trial, its clips, and how long after the onset each gave the fault."""


def own(sources: Iterable[Path]) -> list[Path]:
    def site(source: Path) -> str:
        return next((each for each in ONE_SITE if source.stem.startswith(each)), source.stem)

    return [
        s for s in sorted(sources) if ("tune", "test")[zlib.crc32(site(s).encode()) % 2] == half
    ]


def fixed_videos(*labels: str) -> list[Path]:
    rows = csv.DictReader((corpus / "videos.csv").read_text().splitlines())
    return [corpus / r["path"] for r in rows if r["camera"] == "fixed" and r["label"] in labels]


def thumbnail(picture: Image.Image) -> Thumbnail:
    return Thumbnail.of(VideoFrame.from_image(picture), SCALER)


def moved_after_s(thumbnails: list[Thumbnail], onset_s: float = 0) -> float | None:
    health = CameraHealth(FROZEN_S, 0)
    for time_s, each in enumerate(thumbnails):
        health.add_thumbnail(each, time_s, moves=False, alight=False)
        if health.movement.moved.is_open:
            return time_s - onset_s
    return None


def to_and_fro(pictures: list[Image.Image], length: int) -> list[Image.Image]:
    return ((pictures + pictures[-2:0:-1]) * length)[:length]


def try_moved() -> None:
    def note(trial: str, source: Path, shown: Iterable[Image.Image], onset_s: float = 0) -> None:
        results[trial].append((source.stem, moved_after_s(list(map(thumbnail, shown)), onset_s)))

    fog = footage.pictures(corpus / "videos/neutral/white_clouds.mp4", cache)
    clips = {source: footage.pictures(source, cache) for source in quiet}
    webcams = {source: footage.pictures(source, cache) for source in stills}
    views = {s: to_and_fro(each, 40) for s, each in clips.items()}
    views |= {s: each[:1] * 40 for s, each in webcams.items()}
    for number, (source, shown) in enumerate(views.items()):
        before, after = shown[:TURNS_S], shown[TURNS_S:]
        for trial, where in {
            "by a fifth of the view": (0.14,),
            "by two fifths": (0.28,),
            "down by a quarter": (0, 0.28),
        }.items():
            parts = [footage.part_of(each, 0) for each in before]
            parts += [footage.part_of(each, *where) for each in after]
            note(f"moved: turned {trial}", source, parts, TURNS_S)
        other = list(views.values())[(number + len(views) // 2) % len(views)]
        note("moved: turned to another scene", source, before + other[TURNS_S:], TURNS_S)
        shaken = (footage.part_of(p, 0.1 + n % 3 / 100, n % 4 / 150) for n, p in enumerate(shown))
        note("not moved: shaking", source, shaken)
        clouds = enumerate(zip(after, to_and_fro(fog, len(after)), strict=True))
        smoky = [Image.blend(each, cloud, min(n / 10, 1)) for n, (each, cloud) in clouds]
        note("not moved: billows fill the view", source, before + smoky)
    for source in clips:
        note("not moved: quiet clips", source, views[source])
    for source in fires:
        note("not moved: fire and smoke", source, to_and_fro(footage.pictures(source, cache), 60))
    for source, each in webcams.items():
        held = [one for one in map(thumbnail, each) for _ in range(HELD_S)]
        results["not moved: webcams over hours to years"].append((source.stem, moved_after_s(held)))


def faults_s(clip: Path) -> dict[str, float]:
    health, began_s, thumbnail_s = CameraHealth(FROZEN_S, 0), {}, -1.0
    for time_s, frame in frames_of(clip):
        said = health.add_frame(frame, time_s, is_damaged(frame))
        if time_s - thumbnail_s >= 2:
            thumbnail_s = time_s
            said += health.add_thumbnail(
                Thumbnail.of(frame, SCALER), time_s, moves=True, alight=False
            )
        began_s = {each.label: time_s for each in said} | began_s
    return began_s


def encoders(number: int, count: int) -> list[str]:
    return [list(footage.ENCODERS)[(number + 2 * n) % len(footage.ENCODERS)] for n in range(count)]


def try_frozen() -> None:
    for source in quiet + fires:
        results["not frozen: clips as they are"].append(
            (source.stem, faults_s(source).get("frozen"))
        )
    for number, source in enumerate(quiet + [min(each.glob("*.jpg")) for each in stills]):
        for encoder in encoders(number, 2):
            for scene, trial in (("frozen", "frozen"), ("still", "not frozen: a still scene")):
                clip = footage.under_clock(source, scene, encoder, number, cache)
                found_s, is_clip = faults_s(clip).get("frozen"), source.suffix != ".jpg"
                after_s = found_s and found_s - footage.ONSET_S * (scene == "frozen" and is_clip)
                results[f"{trial} under a clock, {encoder}"].append((clip.stem, after_s))


def smeared_share(clip: Path, spoiled: Path) -> float:
    """Of the frames, those that are missing or in which a tenth of the picture is plainly wrong."""
    whole = {round(time_s, 1): sampled_rows(frame) for time_s, frame in frames_of(clip)}
    sound = 0
    for time_s, frame in frames_of(spoiled):
        rows, right = sampled_rows(frame).astype(int), whole.get(round(time_s, 1))
        if right is not None and rows.shape == right.shape:
            sound += (np.abs(rows - right) > 20).mean() < 0.1
    return 1 - sound / len(whole)


def try_damaged() -> None:
    for number, source in enumerate(quiet + fires):
        (encoder,) = encoders(number, 1)
        clip = footage.under_clock(source, "live", encoder, number, cache)
        results["not damaged: whole clips"].append((clip.stem, faults_s(clip).get("damaged")))
        for every_kb in (5, 20, 500):
            spoiled = footage.with_bad_bytes(clip, 1000 * every_kb, cache / f"{half}{clip.suffix}")
            found = (f"{clip.stem} {every_kb} kB", faults_s(spoiled).get("damaged"))
            verdict = "not damaged" if every_kb == 500 else "damaged"
            results[f"{verdict}: a bad byte in {every_kb} kB"].append(found)
            if smeared_share(clip, spoiled) >= 0.5:
                results[f"damaged: half the frames are spoiled, {encoder[:5]}"].append(found)


logging.disable(logging.WARNING)
cache.mkdir(parents=True, exist_ok=True)
quiet = own([*corpus.glob("cameras/quiet/*"), *fixed_videos("neutral")])
fires = own([*corpus.glob("cameras/fires/*"), *fixed_videos("fire", "smoke")])
stills = own(corpus.glob("cameras/stills/*"))
for name, run in {"moved": try_moved, "frozen": try_frozen, "damaged": try_damaged}.items():
    if name in wanted or not wanted:
        run()
for trial, found in sorted(results.items()):
    times_s = [after_s for _, after_s in found if after_s is not None]
    is_sound = trial.startswith("not")
    when = f", median {statistics.median(times_s):.0f} s" if times_s and not is_sound else ""
    wrong = ", ".join(name for name, after_s in found if (after_s is not None) == is_sound)
    print(f"{trial}: a fault in {len(times_s)} of {len(found)}{when}. Wrong: {wrong or 'none'}")
