"""Rebuild the starter from a corpus: python -m scripts.make_starter images.csv.

The training split gives the sums and the heads, and the validation split the thresholds.
"""

import sys
import tempfile

import fedfire
from fedfire.cli.tables import print_scores
from fedfire.cli.terminal import show_messages
from fedfire.federation.checkpoint import Checkpoint
from fedfire.model.model_file import FILE_NAME, Model
from fedfire.model.starter import FOLDER
from fedfire.recipes.solve.starter_sums import save_sums

show_messages()
with tempfile.TemporaryDirectory() as run:
    result = fedfire.train(sys.argv[1], out=run)
    FOLDER.mkdir(exist_ok=True)
    Model.load(result.model).save(FOLDER / FILE_NAME)
    save_sums(Checkpoint.load(result.model.with_name("checkpoint.safetensors")).state, FOLDER)
print_scores(result.test, "test picture")
