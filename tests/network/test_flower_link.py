"""Bytes there and back through a real SuperLink, whatever happens on the way."""

import os
import threading
from contextlib import contextmanager

import pytest

from fedfire.federation.link import Requests
from fedfire.network import flower
from fedfire.network.flower import CHUNK_BYTES, Undeliverable
from fedfire.network.presence import Attendance, Patience
from fedfire.network.site_connection import Desk


def exchange(post_office, content, most_bytes=2**23):
    requests = Requests(["a"], lambda name: content, most_bytes)
    return [bytes(reply) for _, reply in post_office.link.exchange(requests)], requests.excuses


def backwards(request):
    return bytes(request)[::-1]


@contextmanager
def deadline(post_office, deadline_s):
    attendance = post_office.link._attendance
    usual, attendance._patience = attendance._patience, Patience(600, deadline_s)
    yield
    attendance._patience = usual


def test_bytes_of_any_size_even_in_equal_chunks(post_office):
    with post_office.answering(backwards):
        for content in (b"", b"x", os.urandom(CHUNK_BYTES), bytes(3 * CHUNK_BYTES) + b"end"):
            assert exchange(post_office, content) == ([content[::-1]], {})


def test_a_lost_request_and_a_broken_upload_are_made_good(post_office):
    line, asked, pushed = post_office.line(), [], []
    once, content = line._once, os.urandom(2 * CHUNK_BYTES + 1)

    def forgetful(request):
        asked.append(bytes(request))
        if len(asked) == 1:
            raise Undeliverable("as if the site had restarted")
        return backwards(request)

    def breaking(route, *rest):
        if route == flower.PUSH_OBJECT and pushed.append(route) is None and len(pushed) == 2:
            raise Undeliverable("as if it had died in mid-upload")
        return once(route, *rest)

    line._once = breaking
    with post_office.answering(forgetful, line):
        assert exchange(post_office, content) == ([content[::-1]], {})
    assert asked == [content] * 3


def test_a_site_past_the_deadline_is_left_and_its_late_reply_harms_nothing(post_office):
    go_on = threading.Event()

    def slow(request):
        go_on.wait(60)
        return backwards(request)

    with post_office.answering(slow):
        with deadline(post_office, 3):
            assert exchange(post_office, b"first") == ([], {"a": "late"})
        go_on.set()
        assert exchange(post_office, b"second") == ([b"dnoces"], {})


def test_a_reply_beyond_what_was_asked_for_is_not_read(post_office):
    with post_office.answering(lambda request: os.urandom(CHUNK_BYTES + 1)):
        assert exchange(post_office, b"", most_bytes=CHUNK_BYTES - 1) == ([b""], {})


def test_a_dead_superlink_is_replaced_and_a_bundles_code_runs_nowhere(
    post_office, tmp_path, monkeypatch
):
    """The new run's app is what a hostile coordinator might hand out."""
    marker, superlink = tmp_path / "ran", post_office.link._superlink
    app = {
        "pyproject.toml": flower._APP.replace(b"none:app", b"planted:app"),
        "planted.py": f"open({str(marker)!r}, 'w')\napp = None\n".encode(),
    }
    monkeypatch.setattr(flower, "_APP_FILES", app)
    line, routes = post_office.line(), set()
    once = line._once
    line._once = lambda route, *rest: routes.add(route) or once(route, *rest)
    with post_office.answering(backwards, line):
        assert exchange(post_office, b"before") == ([b"erofeb"], {})
        superlink._process.kill()
        assert exchange(post_office, b"after") == ([b"retfa"], {})
    assert not marker.exists()
    assert not list(post_office.folder.rglob("planted*"))
    assert not [route for route in routes if "fab" in route or "get-run" in route]


@pytest.mark.parametrize(
    ("heard_s", "owes", "now_s", "state", "awaited"),
    [
        (None, True, 30, "missing", True),
        (None, True, 61, "missing", False),
        (100, False, 101, "connected", True),
        (100, True, 101, "working", True),
        (100, True, 120, "missing", True),
        (100, True, 161, "missing", False),
        (600, True, 601, "late", True),
        (1000, True, 1001, "late", False),
    ],
)
def test_attendance(heard_s, owes, now_s, state, awaited):
    desk = Desk("a", None, heard_s=heard_s)
    attendance = Attendance([desk], Patience(wait_s=60, deadline_s=1000), opened_s=0)
    assert attendance.state(desk, owes, 0, now_s) == state
    assert attendance.is_awaited(desk, 0, now_s) == awaited
