"""Bytes there and back through a real SuperLink, whatever happens on the way."""

import os
import threading
from contextlib import contextmanager

import pytest

from fedfire.federation.link import Requests
from fedfire.network import flower
from fedfire.network.flower import CHUNK_BYTES, Undeliverable
from fedfire.network.presence import Presence, Timeouts
from fedfire.network.site_connection import SiteConnection


def exchange(gateway, content, max_bytes=2**23):
    requests = Requests(["a"], lambda name: content, max_bytes)
    return [bytes(reply) for _, reply in gateway.link.exchange(requests)], requests.absence_reasons


def backwards(request):
    return bytes(request)[::-1]


@contextmanager
def deadline(gateway, deadline_s):
    attendance = gateway.link._presence
    usual, attendance._timeouts = attendance._timeouts, Timeouts(600, deadline_s)
    yield
    attendance._timeouts = usual


def test_bytes_of_any_size_even_in_equal_chunks(gateway):
    with gateway.answering(backwards):
        for content in (b"", b"x", os.urandom(CHUNK_BYTES), bytes(3 * CHUNK_BYTES) + b"end"):
            assert exchange(gateway, content) == ([content[::-1]], {})


def test_a_lost_request_and_a_broken_upload_are_made_good(gateway):
    client, asked, pushed = gateway.client(), [], []
    once, content = client._once, os.urandom(2 * CHUNK_BYTES + 1)

    def forgetful(request):
        asked.append(bytes(request))
        if len(asked) == 1:
            raise Undeliverable("as if the site had restarted")
        return backwards(request)

    def breaking(route, *rest):
        if route == flower.PUSH_OBJECT and pushed.append(route) is None and len(pushed) == 2:
            raise Undeliverable("as if it had died in mid-upload")
        return once(route, *rest)

    client._once = breaking
    with gateway.answering(forgetful, client):
        assert exchange(gateway, content) == ([content[::-1]], {})
    assert asked == [content] * 3


def test_a_site_past_the_deadline_is_left_and_its_late_reply_harms_nothing(gateway):
    go_on = threading.Event()

    def slow(request):
        go_on.wait(60)
        return backwards(request)

    with gateway.answering(slow):
        with deadline(gateway, 3):
            assert exchange(gateway, b"first") == ([], {"a": "late"})
        go_on.set()
        assert exchange(gateway, b"second") == ([b"dnoces"], {})


def test_a_reply_beyond_what_was_asked_for_is_not_read(gateway):
    with gateway.answering(lambda request: os.urandom(CHUNK_BYTES + 1)):
        assert exchange(gateway, b"", max_bytes=CHUNK_BYTES - 1) == ([b""], {})


def test_a_dead_superlink_is_replaced_and_a_bundles_code_runs_nowhere(
    gateway, tmp_path, monkeypatch
):
    """The new run's app is what a hostile coordinator might hand out."""
    marker, superlink = tmp_path / "ran", gateway.link._superlink
    app = {
        "pyproject.toml": flower._APP.replace(b"none:app", b"planted:app"),
        "planted.py": f"open({str(marker)!r}, 'w')\napp = None\n".encode(),
    }
    monkeypatch.setattr(flower, "_APP_FILES", app)
    client, routes = gateway.client(), set()
    once = client._once
    client._once = lambda route, *rest: routes.add(route) or once(route, *rest)
    with gateway.answering(backwards, client):
        assert exchange(gateway, b"before") == ([b"erofeb"], {})
        superlink._process.kill()
        assert exchange(gateway, b"after") == ([b"retfa"], {})
    assert not marker.exists()
    assert not list(gateway.folder.rglob("planted*"))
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
    connection = SiteConnection("a", None, heard_s=heard_s)
    attendance = Presence([connection], Timeouts(wait_s=60, deadline_s=1000), opened_s=0)
    assert attendance.state(connection, owes, 0, now_s) == state
    assert attendance.is_awaited(connection, 0, now_s) == awaited
