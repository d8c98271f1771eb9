"""Live cameras in this process, with no state folder or destination."""

from contextlib import contextmanager

from fedfire.watch.scheduler import Scheduler
from tests.support.views import colour_predictor


@contextmanager
def watching(cameras, predictor=None):
    """Gives a function for what has been said of a camera, and the list of the looks."""
    reports, looks = [], []
    live = Scheduler(cameras, predictor or colour_predictor(), reports.append, looks.append)

    def said(name):
        live.tick()
        return [r.transition for r in reports if r.camera == name]

    live.start()
    try:
        yield said, looks
    finally:
        live.stop()
