"""fedfire with the classifier that takes red for fire: python -m ... TIMERS_AS_JSON ARGUMENTS."""

import importlib
import json
import sys

from fedfire.cli.app import main
from fedfire.watch import service
from tests.support.views import colour_predictor

service.open_model = lambda *_: colour_predictor()
for place, value in json.loads(sys.argv.pop(1)).items():
    module, _, name = f"fedfire.watch.{place}".rpartition(".")
    owner = importlib.import_module(module)
    assert hasattr(owner, name), place
    setattr(owner, name, value)
main()
