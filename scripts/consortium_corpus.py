"""A manifest's sites as separate processes, against `fedfire train` on the whole manifest.

    python -m scripts.consortium_corpus MANIFEST solve|fedavg [masked|threshold]

Each site gets a manifest of its own rows alone. fedavg runs two rounds of ResNet-18 at 112 px.
"""

import csv
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import fedfire
from fedfire.consortium import dealer
from tests.support.deployment import Deployment
from tests.support.runs import flags, model_digest

manifest, recipe, scheme = Path(sys.argv[1]).resolve(), sys.argv[2], [*sys.argv, "masked"][3]
settings = {"recipe": recipe} | ({"rounds": 2, "size": 112} if recipe == "fedavg" else {})


def rows_of(file):
    with file.open(encoding="utf-8", newline="") as opened:
        return [row | {"path": str(file.parent / row["path"])} for row in csv.DictReader(opened)]


def write(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as opened:
        writer = csv.DictWriter(opened, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


sites = defaultdict(list)
for row in rows_of(manifest):
    sites[row["site"]].append(row)
boxes = rows_of(file) if (file := manifest.with_name("boxes.csv")).exists() else []
with tempfile.TemporaryDirectory() as name:
    deployment = Deployment(Path(name), sites, scheme, site="threads = 1\n")
    if scheme == "threshold":
        shutil.copy(dealer.deal(Path(name, "dealer"), 3)[0], deployment.party_folder.path)
    began, processes = time.monotonic(), {}
    for site, rows in sites.items():
        deployment.allow(site, [recipe])
        write(own := deployment.data(site) / "images.csv", rows)
        paths = {row["path"] for row in rows}
        if own_boxes := [box for box in boxes if box["path"] in paths]:
            write(own.with_name("boxes.csv"), own_boxes)
        processes[site] = deployment.start(site, data=own)
    processes["coordinator"] = deployment.start("coordinator", *flags(**settings))
    for party, process in processes.items():
        status = process.wait()
        print(f"== {party}\n{deployment.output(party).read_text()}", flush=True)
        assert status == 0
    print(f"The consortium took {time.monotonic() - began:.0f} s.")
    threads = {"threads": 1} if recipe == "fedavg" else {}
    alike = fedfire.train(manifest, out=Path(name, "alike"), scheme=scheme, **settings, **threads)
    assert {model_digest(Path(name, party)) for party in processes} == {model_digest(alike.model)}
    print("Every party's model is that of fedfire train: the same tensors and threshold.")
