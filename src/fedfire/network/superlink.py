"""Flower's SuperLink inside the coordinator's process: its state in memory, and its fleet handlers.

It has no port, no control routes and no part that could run an app. Sites reach it through the
gateway, and the coordinator calls it directly.
"""

import logging
import threading
from collections.abc import Callable
from time import time
from typing import Any

from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.common.serde import message_from_proto
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.servicer.fleet import fleet_handlers

from fedfire.network import flower
from fedfire.network.flower import OutgoingMessage, StoredMessage, Undeliverable
from fedfire.privacy.wire import Buffer

logging.getLogger("flwr").disabled = True  # It would print every call, with a site's own words.

_HANDLERS: dict[str, tuple[Any, Callable[[Any, InMemoryLinkState], Any]]] = {
    flower.HEARTBEAT: (heartbeat_pb2.SendNodeHeartbeatRequest, fleet_handlers.send_node_heartbeat),
    flower.PULL: (
        fleet_pb2.PullMessagesRequest,
        lambda request, state: fleet_handlers.pull_messages(request, state, state.object_store),
    ),
    flower.PULL_OBJECT: (message_pb2.PullObjectRequest, fleet_handlers.pull_object),
    flower.CONFIRM: (
        message_pb2.ConfirmMessageReceivedRequest,
        lambda request, state: fleet_handlers.confirm_message_received(
            request, state, state.object_store
        ),
    ),
    flower.PUSH: (fleet_pb2.PushMessagesRequest, fleet_handlers.push_messages),
    flower.PUSH_OBJECT: (message_pb2.PushObjectRequest, fleet_handlers.push_object),
}


class _EndlessRunState(InMemoryLinkState):
    def _cleanup_expired_task_tokens_locked(self) -> None:
        """Flower would end the run after a minute with no heartbeat from its server app."""

    def end_orphaned_sessions(self) -> None:
        """Flower keeps the session of an upload that was refused or never finished."""
        for session_id, session in list(self._object_push_sessions.items()):
            if not any(root in self.object_store for root in session.root_object_ids):
                self._cleanup_push_session(session_id, cleanup_messages=False)


class SuperLink:
    """The gateway's thread and the link's share one."""

    def __init__(self) -> None:
        self._store, self._lock = InMemoryObjectStore(), threading.Lock()
        self._state = state = _EndlessRunState(NoOpFederationManager(), self._store)
        self._run_id = state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (task_id,) = state.task_store
        state.claim_task(task_id)
        state.activate_task(task_id)

    def register(self, public_key_pem: bytes) -> int:
        return self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, public_key_pem, 0)

    def answer(self, route: str, body: bytes, node_id: int) -> bytes | None:
        """A fleet call of the site with this number. None if it is unsound, or not that site's."""
        request_type, handler = _HANDLERS[route]
        try:
            request = request_type.FromString(body)
            if request.node.node_id != node_id or (route == flower.PUSH and not _is_reply(request)):
                return None
            with self._lock:
                return bytes(handler(request, self._state).SerializeToString())
        except Exception:  # Flower leaves unsound fields to raise whatever they do.
            return None

    def send(self, node_id: int, content: Buffer, ttl_s: float) -> StoredMessage:
        outgoing = OutgoingMessage(
            content,
            run_id=self._run_id,
            src_node_id=SUPERLINK_NODE_ID,
            dst_node_id=node_id,
            created_at=time(),
            ttl=ttl_s,
        )
        with self._lock:
            self._state.store_message_ins(message_from_proto(outgoing.header))
            wanted = self._store.preregister(self._run_id, outgoing.tree)
        for object_id, packed in outgoing.objects(wanted):
            with self._lock:
                self._store.put(object_id, packed)
        return StoredMessage(outgoing.header.metadata, outgoing.tree)

    def reply_to(self, stored: StoredMessage) -> StoredMessage | None:
        """Flower names a reply once, and perhaps before its chunks have come."""
        with self._lock:
            try:
                for reply in self._state.get_message_res({stored.id}, self._run_id):
                    root = reply.metadata.message_id
                    # Not get_object_tree, which would follow a child that is another tree's root.
                    chunks = self._store.store[root].child_object_ids
                    children = [message_pb2.ObjectTree(object_id=chunk) for chunk in chunks]
                    tree = message_pb2.ObjectTree(object_id=root, children=children)
                    return StoredMessage(reply.metadata, tree)
            except KeyError as error:
                raise Undeliverable("it has expired, or its parts are not as announced") from error
        return None

    def is_whole(self, reply: StoredMessage) -> bool:
        return bool(self._store.get(reply.id))

    def fetch(self, reply: StoredMessage, max_bytes: int) -> Buffer:
        return reply.joined(self._store.get, max_bytes)

    def discard(self, request: StoredMessage) -> None:
        """With its reply, however much of that has come."""
        with self._lock:
            reply_id = self._state.message_ins_id_to_message_res_id.get(request.id)
            self._state.delete_messages({request.id})
            for message_id in filter(None, (request.id, reply_id)):
                self._store.delete(message_id)
            self._state.end_orphaned_sessions()


def _is_reply(push: Any) -> bool:
    """One message of the caller's own, whose tree is the message itself and its chunks."""
    (message,), (tree,) = push.messages_list, push.message_object_trees
    own = (push.node.node_id, tree.object_id)
    is_flat = not any(child.children for child in tree.children)
    return is_flat and (message.metadata.src_node_id, message.metadata.message_id) == own
