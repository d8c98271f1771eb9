"""Write a sample of each party's and a watch's folder: python -m scripts.make_party_fixtures DIR.

Run it into a new folder when one of those formats' versions rises. The keys in it are throwaways.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from fedfire.consortium import dealing
from fedfire.data.scenes import write_scenes
from fedfire.watch import calibration
from fedfire.watch.archive import Archive
from fedfire.watch.clerk import Clerk
from fedfire.watch.config import JsonLines
from fedfire.watch.delivery.lines import LinesDestination
from fedfire.watch.happening import Happening
from fedfire.watch.sentry import Report
from tests.support.backbone import write_tiny_dinov2
from tests.support.deployment import Deployment

target = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    os.environ["FEDFIRE_CACHE"] = str(scratch / "cache")
    write_scenes(scratch / "scenes", 4)
    deployment = Deployment(scratch, ["a", "b"], "threshold", write_tiny_dinov2(scratch / "tiny"))
    deployment.give("a", (scratch / "scenes" / "town").rglob("*.*"))
    deployment.give("b", (scratch / "scenes" / "forest").rglob("*.*"))
    shutil.copy(dealing.deal(scratch / "dealer", 3)[0], deployment.home.path)
    deployment.run(["a", "b"])
    passing = shutil.ignore_patterns(".lock", "flower", "report.html", "replies", "sent.log")
    for party in ("coordinator", "a", "dealer"):
        shutil.copytree(scratch / party, target / party, ignore=passing)
    for file in (*target.rglob("*.toml"), *target.rglob("run.json"), *target.rglob("scores.json")):
        file.write_text(file.read_text().replace(f"{scratch}/", ""))

(state := target / "watch").mkdir()
clerk = Clerk(print, Archive(state, 10**8), [LinesDestination(JsonLines(name="log", path=state))])
clerk.file(Report("yard", Happening("alarm_start", "smoke", 2, score=0.9)))
found = calibration.Calibrated(model="m", seconds=60, sensitivity=-1, night_sensitivity=None)
calibration.save(state, "yard", found)
