"""Flower's fleet, control and runtime calls. Every private import from Flower is in this file.

Bytes travel as a message whose object tree is a root with the chunks as its children. The receiver
joins the chunks itself, under a cap: Flower's own unpacking would follow a tree of any size.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from time import time
from typing import Any, TypeAlias

from flwr.app.message.arraychunk import ArrayChunk
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, message_pb2, runtime_pb2
from flwr.proto.node_pb2 import Node
from flwr.proto.recorddict_pb2 import RecordDict
from flwr.supercore.constant import TASK_TOKEN_HEADER, TaskType
from flwr.supercore.inflatable.inflatable_object import get_object_id
from google.protobuf.message import DecodeError

from fedfire.privacy.wire import Buffer

CHUNK_BYTES = 2**20
"""Small enough that a poor line loses little with each broken request."""
MEDIA_TYPE = "application/protobuf"
PULL, PUSH, PUSH_OBJECT = (
    f"/v1/fleet/{name}" for name in ("pull-messages", "push-messages", "push-object")
)
FLEET_ROUTES = {
    "/v1/fleet/send-node-heartbeat": 1024,
    "/v1/fleet/pull-object": 1024,
    "/v1/fleet/confirm-message-received": 1024,
    PULL: 1024,
    PUSH: 2**17,
    PUSH_OBJECT: CHUNK_BYTES + 1024,
}
"""All that a site may call, with the largest body of each. None of them hands out an app."""

_LONGEST_HEARTBEAT_S = 1800
# A Flower run must have an app. This one is a name alone: no process ever loads it.
_APP = b"""[project]
name = "fedfire"
version = "1.0.0"
description = "Carries fedfire's messages"
dependencies = []
[tool.flwr.app]
publisher = "fedfire"
[tool.flwr.app.components]
serverapp = "none:app"
clientapp = "none:app"
"""
_APP_FILES = {"pyproject.toml": _APP}

Post: TypeAlias = Callable[[str, bytes, Mapping[str, str]], bytes]
"""Route, body and headers in, the response's body out."""


class Undeliverable(Exception):
    """One message is withdrawn, incomplete or too large. The connection is sound."""


@dataclass(frozen=True)
class StoredMessage:
    """A message that the SuperLink holds, without its bytes."""

    metadata: Any
    chunks: list[str]

    @property
    def id(self) -> str:
        return str(self.metadata.message_id)


@dataclass
class _FlowerCalls:
    """What the fleet and the runtime routes have in common."""

    post: Post
    prefix: str
    node_id: int
    headers: dict[str, str] = field(default_factory=dict)

    def fetch(self, stored: StoredMessage, max_bytes: int) -> Buffer:
        if len(stored.chunks) > max_bytes // CHUNK_BYTES + 1:
            raise Undeliverable("it is too large")
        content = bytearray()
        for chunk in stored.chunks:
            if (data := self._pull(stored, chunk)) is None or len(data) > CHUNK_BYTES:
                raise Undeliverable("a part of it is missing or too large")
            content += data
        return memoryview(content)

    def discard(self, stored: StoredMessage) -> None:
        request = message_pb2.ConfirmMessageReceivedRequest(
            **self._place(stored.metadata), message_object_id=stored.id
        )
        self._call("confirm-message-received", request, message_pb2.ConfirmMessageReceivedResponse)

    def _pull(self, stored: StoredMessage, object_id: str) -> Buffer | None:
        request = message_pb2.PullObjectRequest(**self._place(stored.metadata), object_id=object_id)
        found = self._call("pull-object", request, message_pb2.PullObjectResponse)
        try:
            return ArrayChunk.inflate(found.object_content).data if found.object_available else None
        except ValueError as error:
            raise Undeliverable("a part of it is damaged") from error

    def _send(self, metadata: Any, content: Buffer, announce: Callable[..., Any]) -> StoredMessage:
        """Chunks that the SuperLink has already are not sent again. The root goes last."""
        view = memoryview(content)
        parts = [view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES)]
        parts.append(memoryview(os.urandom(16)))
        *chunks, metadata.message_id = ids = [get_object_id(_packed(part)) for part in parts]
        children = [message_pb2.ObjectTree(object_id=chunk) for chunk in chunks]
        answer = announce(
            messages_list=[message_pb2.Message(metadata=metadata, content=RecordDict())],
            message_object_trees=[message_pb2.ObjectTree(object_id=ids[-1], children=children)],
        )
        wanted = set(answer.objects_to_push)
        for object_id, part in dict(zip(ids, parts, strict=True)).items():
            if object_id in wanted:
                request = message_pb2.PushObjectRequest(
                    **self._place(metadata),
                    object_id=object_id,
                    object_content=_packed(part),
                    session_id=answer.session_id,
                )
                if not self._call("push-object", request, message_pb2.PushObjectResponse).stored:
                    raise Undeliverable("the SuperLink no longer wants it")
        return StoredMessage(metadata, chunks)

    def _place(self, metadata: Any) -> dict[str, Any]:
        return {"node": Node(node_id=self.node_id), "run_id": metadata.run_id}

    def _call(self, route: str, request: Any, response_type: Any) -> Any:
        path = route if route.startswith("/") else f"{self.prefix}/{route}"
        headers = {"content-type": MEDIA_TYPE, "accept": MEDIA_TYPE, **self.headers}
        try:
            return response_type.FromString(self.post(path, request.SerializeToString(), headers))
        except DecodeError as error:
            raise Undeliverable("the response is damaged") from error


class Fleet(_FlowerCalls):
    """A site's side. It never asks for a run's app, so it has none to unpack or run."""

    def __init__(self, post: Post, node_id: int) -> None:
        super().__init__(post, "/v1/fleet", node_id)

    def stay_online(self) -> None:
        """For an hour. The gateway, not Flower, tells who is there from moment to moment."""
        request = heartbeat_pb2.SendNodeHeartbeatRequest(
            node=Node(node_id=self.node_id), heartbeat_interval=_LONGEST_HEARTBEAT_S
        )
        self._call("send-node-heartbeat", request, heartbeat_pb2.SendNodeHeartbeatResponse)

    def next_message(self) -> StoredMessage | None:
        request = fleet_pb2.PullMessagesRequest(node=Node(node_id=self.node_id))
        return next(
            _stored_messages(self._call(PULL, request, fleet_pb2.PullMessagesResponse)), None
        )

    def reply(self, stored: StoredMessage, content: Buffer) -> None:
        asked = stored.metadata
        # With the request's own times, the site's clock plays no part.
        metadata = message_pb2.Metadata(
            run_id=asked.run_id,
            src_node_id=self.node_id,
            dst_node_id=SUPERLINK_NODE_ID,
            reply_to_message_id=asked.message_id,
            message_type="query",
            created_at=asked.created_at,
            ttl=asked.ttl,
        )

        def announce(**fields: Any) -> Any:
            request = fleet_pb2.PushMessagesRequest(node=Node(node_id=self.node_id), **fields)
            return self._call(PUSH, request, fleet_pb2.PushMessagesResponse)

        self._send(metadata, content, announce)


class Runtime(_FlowerCalls):
    """The coordinator's side. It takes the run's server task itself, so no app is ever started."""

    def __init__(self, post: Post) -> None:
        from flwr.cli.build import build_fab_from_files

        super().__init__(post, "/v1/runtime", SUPERLINK_NODE_ID)
        bundle = fab_pb2.Fab(content=build_fab_from_files(_APP_FILES)[0])
        start = control_pb2.StartRunRequest(fab=bundle)
        self._run_id = self._call(
            "/v1/control/start-run", start, control_pb2.StartRunResponse
        ).run_id
        acquire = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        task = self._call("acquire-task", acquire, runtime_pb2.AcquireTaskResponse)
        self.headers[TASK_TOKEN_HEADER] = task.token
        self.stay_alive()
        begin = runtime_pb2.PullTaskInputRequest()
        self._call("pull-task-input", begin, runtime_pb2.PullTaskInputResponse)

    def register(self, public_key_pem: bytes) -> int:
        request = control_pb2.RegisterNodeRequest(public_key=public_key_pem)
        answer = self._call("/v1/control/register-node", request, control_pb2.RegisterNodeResponse)
        return int(answer.node_id)

    def stay_alive(self) -> None:
        """Flower ends a run whose task is silent for a minute."""
        request = runtime_pb2.SendTaskHeartbeatRequest()
        self._call("send-task-heartbeat", request, runtime_pb2.SendTaskHeartbeatResponse)

    def send(self, node_id: int, content: Buffer, ttl_s: float) -> StoredMessage:
        metadata = message_pb2.Metadata(
            run_id=self._run_id,
            src_node_id=SUPERLINK_NODE_ID,
            dst_node_id=node_id,
            message_type="query",
            created_at=time(),
            ttl=ttl_s,
        )

        def announce(**fields: Any) -> Any:
            request = runtime_pb2.PushAppMessagesRequest(**fields)
            return self._call("push-messages", request, runtime_pb2.PushAppMessagesResponse)

        return self._send(metadata, content, announce)

    def reply_to(self, stored: StoredMessage) -> StoredMessage | None:
        """The SuperLink names a reply once, and perhaps before its chunks have come."""
        request = runtime_pb2.PullAppMessagesRequest(message_ids=[stored.id])
        answer = self._call("pull-messages", request, runtime_pb2.PullAppMessagesResponse)
        replies = (
            p for p in _stored_messages(answer) if p.metadata.reply_to_message_id == stored.id
        )
        return next(replies, None)

    def is_whole(self, reply: StoredMessage) -> bool:
        return self._pull(reply, reply.id) is not None


def run_superlink() -> None:
    """Flower's own `flower-superlink` command, on this process's arguments."""
    from flwr.superlink.cli import flower_superlink

    flower_superlink()


def _packed(part: memoryview) -> bytes:
    return ArrayChunk(part).deflate()


def _stored_messages(answer: Any) -> Iterator[StoredMessage]:
    for message, tree in zip(answer.messages_list, answer.message_object_trees, strict=False):
        yield StoredMessage(message.metadata, [child.object_id for child in tree.children])
