"""Bytes there and back through a real SuperLink, whatever happens on the way."""

import os
import threading
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from flwr.proto import fleet_pb2

from fedfire.federation.link import Requests
from fedfire.network import flower
from fedfire.network.credentials import HELLO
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
    assert not gateway.link._superlink._state._object_push_sessions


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


def test_a_site_asks_for_no_app_and_nothing_of_an_exchange_stays_behind(gateway):
    client, routes, superlink = gateway.client(), set(), gateway.link._superlink
    once = client._once
    client._once = lambda route, *rest: routes.add(route) or once(route, *rest)
    with gateway.answering(backwards, client):
        assert exchange(gateway, b"before") == ([b"erofeb"], {})
    assert routes - {HELLO} == set(flower.FLEET_ROUTES)
    state = superlink._state
    assert (len(superlink._store), state.message_ins_store, state.message_res_store) == (0, {}, {})


def test_the_run_outlasts_any_silence(gateway):
    for token in gateway.link._superlink._state.task_token_store.values():
        token.active_until -= timedelta(days=1)
    with gateway.answering(backwards):
        assert exchange(gateway, b"after") == ([b"retfa"], {})


@pytest.mark.parametrize("flaw", [None, "nested", "another root", "no tree"])
def test_a_reply_is_one_flat_tree_under_its_own_id(gateway, flaw):
    superlink, node_id = gateway.link._superlink, gateway.link.connections["b"].node_id
    request = superlink.send(node_id, b"question", 60)
    asked = {name: getattr(request.metadata, name) for name in ("run_id", "created_at", "ttl")}
    reply = flower.OutgoingMessage(
        b"answer", src_node_id=node_id, dst_node_id=1, reply_to_message_id=request.id, **asked
    )
    if flaw == "nested":
        reply.tree.children[0].children.add(object_id="a" * 64)
    if flaw == "another root":
        reply.tree.object_id = "a" * 64
    push = fleet_pb2.PushMessagesRequest(
        node={"node_id": node_id},
        messages_list=[reply.header],
        message_object_trees=[reply.tree] * (flaw != "no tree"),
    )
    answer = superlink.answer(flower.PUSH, push.SerializeToString(), node_id)
    superlink.discard(request)
    assert (answer is None, len(superlink._store)) == (bool(flaw), 0)


def test_a_site_can_neither_call_nor_write_as_another_party(gateway):
    superlink, (a, b) = gateway.link._superlink, gateway.link.connections.values()

    def fleet(claimed):
        def post(route, body, headers):
            if (answer := superlink.answer(route, body, a.node_id)) is None:
                raise Undeliverable("refused")
            return answer

        return flower.Fleet(post, claimed)

    fleet(a.node_id).stay_online()
    with pytest.raises(Undeliverable, match="refused"):
        fleet(b.node_id).next_message()
    times = {"created_at": time.time(), "ttl": 60, "run_id": superlink._run_id}
    forged = flower.OutgoingMessage(b"x", src_node_id=1, dst_node_id=a.node_id, **times)
    push = fleet_pb2.PushMessagesRequest(
        node={"node_id": a.node_id},
        messages_list=[forged.header],
        message_object_trees=[forged.tree],
    )
    assert superlink.answer(flower.PUSH, push.SerializeToString(), a.node_id) is None
    assert fleet(a.node_id).next_message() is None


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
