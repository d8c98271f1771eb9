"""Which real clips raise an alarm: two frames a second, and three of four in a row must alarm.

It needs PyAV, and a manifest with the columns `path` and `label`.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import av

from fedfire.detector.scanner import Scanner
from fedfire.parallel import parallel_map


def frames(path):
    due_s = 0.0
    with av.open(path) as clip:
        for frame in clip.decode(video=0):
            if frame.time >= due_s:
                due_s += 0.5
                yield frame.to_image()


def first_alarms(scanner, path):
    """The seconds until the frame alone alarms, and until it does with its tiles."""
    alone, tiled, found = [], [], [None, None]
    for number, scan in enumerate(parallel_map(scanner.scan, frames(path))):
        alone.append(scanner.judge(scan[:1]).alarm)
        tiled.append(scanner.judge(scan).alarm)
        for at, alarms in enumerate((alone, tiled)):
            if found[at] is None and sum(alarms[-4:]) >= 3:
                found[at] = number / 2
        if None not in found:
            break
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    opened, counts = Scanner.open(options.model), {"event": Counter(), "neutral": Counter()}
    print("| Clip | Label | Alarm at s, frame alone | With tiles |\n|---|---|--:|--:|")
    for row in csv.DictReader(options.manifest.read_text(encoding="utf-8").splitlines()):
        file = options.manifest.parent / row["path"]
        alone, tiled = first_alarms(opened, file)
        counted = counts["neutral" if row["label"] == "neutral" else "event"]
        counted.update(clips=1, alone=int(alone is not None), tiled=int(tiled is not None))
        print(f"| {file.stem} | {row['label']} | {alone} | {tiled} |", flush=True)
    for kind, counted in counts.items():
        print(f"| Of {counted['clips']} | {kind} | {counted['alone']} | {counted['tiled']} |")
