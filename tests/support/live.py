"""Live cameras in this process, with no state folder or destination."""

from contextlib import contextmanager

from fedfire.watch.scheduler import Live
from tests.support.views import colour_scanner


@contextmanager
def watching(cameras, scanner=None):
    """Gives a function for what has been said of a camera, and the list of the looks."""
    reports, looks = [], []
    live = Live(cameras, scanner or colour_scanner(), reports.append, looks.append)

    def said(name):
        live.tick()
        return [r.happening for r in reports if r.camera == name]

    live.start()
    try:
        yield said, looks
    finally:
        live.stop()
