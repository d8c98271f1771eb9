"""Flower's messages, and a site's calls to its fleet API.

Bytes travel as a message whose object tree is a root with the chunks as its children. The receiver
joins the chunks itself, under a cap: Flower's own unpacking would follow a tree of any size.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from flwr.app.message.arraychunk import ArrayChunk
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2
from flwr.proto.node_pb2 import Node
from flwr.proto.recorddict_pb2 import RecordDict
from flwr.supercore.inflatable.inflatable_object import get_object_id
from google.protobuf.message import DecodeError

from fedfire.privacy.wire import Buffer

CHUNK_BYTES = 2**20
"""Small enough that a poor line loses little with each broken request."""
MEDIA_TYPE = "application/protobuf"
PULL, PULL_OBJECT = "/v1/fleet/pull-messages", "/v1/fleet/pull-object"
PUSH, PUSH_OBJECT = "/v1/fleet/push-messages", "/v1/fleet/push-object"
HEARTBEAT, CONFIRM = "/v1/fleet/send-node-heartbeat", "/v1/fleet/confirm-message-received"
FLEET_ROUTES = {
    HEARTBEAT: 1024,
    PULL_OBJECT: 1024,
    CONFIRM: 1024,
    PULL: 1024,
    PUSH: 2**17,
    PUSH_OBJECT: CHUNK_BYTES + 1024,
}
"""All that a site may call, with the largest body of each. None of them hands out an app."""

_LONGEST_HEARTBEAT_S = 1800

Post: TypeAlias = Callable[[str, bytes, Mapping[str, str]], bytes]
"""Route, body and headers in, the response's body out."""


class Undeliverable(Exception):
    """One message is withdrawn, incomplete or too large. The connection is sound."""


@dataclass(frozen=True)
class StoredMessage:
    """A message that the SuperLink holds, without its bytes."""

    metadata: Any
    tree: Any

    @property
    def id(self) -> str:
        return str(self.metadata.message_id)

    def joined(self, get: Callable[[str], bytes | None], max_bytes: int) -> Buffer:
        """`get` gives the object with an id, or nothing if it has not come."""
        if len(self.tree.children) > max_bytes // CHUNK_BYTES + 1:
            raise Undeliverable("it is too large")
        content = bytearray()
        for chunk in self.tree.children:
            if not (packed := get(chunk.object_id)):
                raise Undeliverable("a part of it is missing")
            try:
                data = ArrayChunk.inflate(packed).data
            except ValueError as error:
                raise Undeliverable("a part of it is damaged") from error
            if len(data) > CHUNK_BYTES:
                raise Undeliverable("a part of it is too large")
            content += data
        return memoryview(content)


class OutgoingMessage:
    def __init__(self, content: Buffer, **metadata: Any) -> None:
        view = memoryview(content)
        parts = [view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES)]
        parts.append(memoryview(os.urandom(16)))
        *chunks, root = ids = [get_object_id(ArrayChunk(part).deflate()) for part in parts]
        self._parts = dict(zip(ids, parts, strict=True))
        children = [message_pb2.ObjectTree(object_id=chunk) for chunk in chunks]
        self.tree = message_pb2.ObjectTree(object_id=root, children=children)
        self.header = message_pb2.Message(
            metadata=message_pb2.Metadata(message_id=root, message_type="query", **metadata),
            content=RecordDict(),
        )

    def objects(self, wanted: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Chunks that the SuperLink has already are not wanted again. The root goes last."""
        for object_id, part in self._parts.items():
            if object_id in wanted:
                yield object_id, ArrayChunk(part).deflate()


@dataclass
class Fleet:
    """A site's side. It never asks for a run's app, so it has none to unpack or run."""

    post: Post
    node_id: int

    def stay_online(self) -> None:
        """For an hour. The gateway, not Flower, tells who is there from moment to moment."""
        request = heartbeat_pb2.SendNodeHeartbeatRequest(
            node=self._node, heartbeat_interval=_LONGEST_HEARTBEAT_S
        )
        self._call(HEARTBEAT, request, heartbeat_pb2.SendNodeHeartbeatResponse)

    def next_message(self) -> StoredMessage | None:
        request = fleet_pb2.PullMessagesRequest(node=self._node)
        answer = self._call(PULL, request, fleet_pb2.PullMessagesResponse)
        found = zip(answer.messages_list, answer.message_object_trees, strict=False)
        return next((StoredMessage(message.metadata, tree) for message, tree in found), None)

    def fetch(self, stored: StoredMessage, max_bytes: int) -> Buffer:
        def pull(object_id: str) -> bytes:
            request = message_pb2.PullObjectRequest(**self._place(stored), object_id=object_id)
            found = self._call(PULL_OBJECT, request, message_pb2.PullObjectResponse)
            return bytes(found.object_content)

        return stored.joined(pull, max_bytes)

    def discard(self, stored: StoredMessage) -> None:
        request = message_pb2.ConfirmMessageReceivedRequest(
            **self._place(stored), message_object_id=stored.id
        )
        self._call(CONFIRM, request, message_pb2.ConfirmMessageReceivedResponse)

    def reply(self, stored: StoredMessage, content: Buffer) -> None:
        asked = stored.metadata
        # With the request's own times, the site's clock plays no part.
        outgoing = OutgoingMessage(
            content,
            run_id=asked.run_id,
            src_node_id=self.node_id,
            dst_node_id=SUPERLINK_NODE_ID,
            reply_to_message_id=asked.message_id,
            created_at=asked.created_at,
            ttl=asked.ttl,
        )
        announcement = fleet_pb2.PushMessagesRequest(
            node=self._node, messages_list=[outgoing.header], message_object_trees=[outgoing.tree]
        )
        answer = self._call(PUSH, announcement, fleet_pb2.PushMessagesResponse)
        for object_id, packed in outgoing.objects(set(answer.objects_to_push)):
            request = message_pb2.PushObjectRequest(
                **self._place(stored),
                object_id=object_id,
                object_content=packed,
                session_id=answer.session_id,
            )
            if not self._call(PUSH_OBJECT, request, message_pb2.PushObjectResponse).stored:
                raise Undeliverable("the SuperLink no longer wants it")

    @property
    def _node(self) -> Node:
        return Node(node_id=self.node_id)

    def _place(self, stored: StoredMessage) -> dict[str, Any]:
        return {"node": self._node, "run_id": stored.metadata.run_id}

    def _call(self, route: str, request: Any, response_type: Any) -> Any:
        headers = {"content-type": MEDIA_TYPE, "accept": MEDIA_TYPE}
        try:
            return response_type.FromString(self.post(route, request.SerializeToString(), headers))
        except DecodeError as error:
            raise Undeliverable("the response is damaged") from error
