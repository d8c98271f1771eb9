"""Rows of features for pictures, each computed once and kept by content and feature id."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedfire.data.decoding import open_picture
from fedfire.data.pictures import Picture, Skipped
from fedfire.detector.dinov2 import Dinov2
from fedfire.detector.weights import cache_folder
from fedfire.errors import ModelError, PictureError
from fedfire.parallel import parallel_map
from fedfire.progress import count, log, track
from fedfire.storage.database import Database


class Features:
    def __init__(self, backbone: Dinov2) -> None:
        self.backbone = backbone
        self._cache = Database(
            cache_folder() / f"features-{backbone.feature_id}.sqlite",
            version=1,
            table="CREATE TABLE rows (picture BLOB PRIMARY KEY, row BLOB NOT NULL)",
            advice="It is only a cache: delete it and run again.",
            durable=False,
        )

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        """Compute the rows that the cache lacks, and return the pictures that cannot be read."""
        with self._cache.transaction() as db:
            missing = {
                p.digest: p
                for p in pictures
                if not db.execute("SELECT 1 FROM rows WHERE picture = ?", [p.digest]).fetchone()
            }
        if missing:
            log.info("Computing features of %s. They are cached.", count(len(missing), "picture"))
        results = track(parallel_map(self._compute, missing.values()), "Features", len(missing))
        faults = {digest: fault for fault, digest in zip(results, missing, strict=True) if fault}
        return [Skipped(p.path, faults[p.digest]) for p in pictures if p.digest in faults]

    def rows(self, pictures: Sequence[Picture]) -> NDArray[np.int32]:
        """A row for each of these prepared pictures."""
        rows = np.empty((len(pictures), self.backbone.width), np.int32)
        with self._cache.transaction() as db:
            for at, picture in enumerate(pictures):
                found = db.execute("SELECT row FROM rows WHERE picture = ?", [picture.digest])
                (row,) = found.fetchone() or [b""]
                if len(row) != rows[at].nbytes:
                    raise ModelError(f"{self._cache.path} has lost a row. {self._cache.advice}")
                rows[at] = np.frombuffer(row, "<i4")
        return rows

    def _compute(self, picture: Picture) -> str | None:
        try:
            row = self.backbone.row(open_picture(picture)).astype("<i4").tobytes()
        except PictureError as error:
            return str(error)
        with self._cache.transaction() as db:
            db.execute("INSERT OR IGNORE INTO rows VALUES (?, ?)", [picture.digest, row])
        return None
