"""MQTT: events on one topic, each camera's state on its own, and Home Assistant's discovery."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from fedfire.watch.config import Mqtt
from fedfire.watch.delivery.courier import Destination, RefusedForGood, Status, Undelivered
from fedfire.watch.events import Event

_TIMEOUT_S = 10
_KEEPALIVE_S = 20


class MqttDestination(Destination):
    def __init__(self, config: Mqtt, keeps_state: bool) -> None:
        """A test alarm or a file must not touch the state that a running watch publishes."""
        self.name = config.name
        self._config, self._keeps_state = config, keeps_state
        self._status = f"{config.topic}/status"
        self._cameras: Mapping[str, Status] = {}
        self._connected, self._cause = threading.Event(), "it cannot be reached"
        self._answers: dict[int, Any] = {}
        self._answered = threading.Condition()
        # In version 3 a broker drops a message that it does not allow without saying so.
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5
        )
        if config.username:
            password = config.password.get_secret_value() if config.password else None
            client.username_pw_set(config.username, password)
        if secure := config.tls or config.ca_file:
            client.tls_set(str(config.ca_file) if config.ca_file else None)
        if keeps_state:
            client.will_set(self._status, "offline", qos=1, retain=True)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_disconnect = lambda *_: self._connected.clear()
        client.on_message = self._on_message
        client.reconnect_delay_set(1, 5)
        client.connect_async(config.host, config.port or (8883 if secure else 1883), _KEEPALIVE_S)
        client.loop_start()

    def send(self, event: Event) -> None:
        if not self._connected.wait(_TIMEOUT_S / 2):
            raise Undelivered(self._cause)
        sent = self._client.publish(f"{self._config.topic}/events", event.to_json(), qos=1)
        with self._answered:
            self._answered.wait_for(lambda: sent.mid in self._answers, _TIMEOUT_S)
            answer = self._answers.get(sent.mid)
            self._answers.clear()
        if answer is None:
            raise Undelivered("it does not answer")
        if answer.is_failure:
            raise RefusedForGood(f"the broker says: {answer}")

    def show(self, cameras: Mapping[str, Status]) -> None:
        before, self._cameras = self._cameras, cameras
        if before.keys() != cameras.keys():
            self._announce()
            return
        for name, status in cameras.items():
            if status != before[name]:
                self._retain(self._state_topic(name), _state(status))

    def close(self) -> None:
        if self._keeps_state and self._connected.is_set():
            with suppress(RuntimeError, ValueError):
                self._client.publish(self._status, "offline", qos=1, retain=True).wait_for_publish(
                    2
                )
        self._client.disconnect()

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._cause = f"the broker says: {reason}"
            return
        self._connected.set()
        if self._keeps_state and self._config.discovery:
            client.subscribe(f"{self._config.discovery}/status")
        self._announce()

    def _on_message(self, client: Client, _: Any, message: Any) -> None:
        if message.payload == b"online":
            self._announce()

    def _on_publish(self, client: Client, _: Any, mid: int, reason: Any, properties: Any) -> None:
        with self._answered:
            self._answers[mid] = reason
            self._answered.notify_all()

    def _announce(self) -> None:
        """Again at each reconnection and when Home Assistant starts: either may have forgotten."""
        for name, status in self._cameras.items():
            for topic, entity in self._entities(name) if self._config.discovery else ():
                self._retain(topic, json.dumps(entity))
            self._retain(self._state_topic(name), _state(status))
        if self._cameras:
            self._retain(self._status, "online")

    def _retain(self, topic: str, payload: str) -> None:
        # Paho would queue it otherwise, and send a stale state later.
        if self._keeps_state and self._connected.is_set():
            self._client.publish(topic, payload, qos=0, retain=True)

    def _state_topic(self, camera: str) -> str:
        return f"{self._config.topic}/{_slug(camera)}/state"

    def _entities(self, camera: str) -> Iterator[tuple[str, dict[str, Any]]]:
        device, state = _slug(f"{self._config.topic}_{_slug(camera)}"), self._state_topic(camera)
        running = {"topic": self._status}
        # A camera that cannot see must read as unavailable, never as clear.
        sees = "value_json.alarm or not value_json.fault"
        seeing = {"topic": state, "value_template": f"{{{{ 'online' if {sees} else 'offline' }}}}"}
        kinds = {"alarm": ("smoke", [running, seeing]), "fault": ("problem", [running])}
        for key, (device_class, availability) in kinds.items():
            yield (
                f"{self._config.discovery}/binary_sensor/{device}/{key}/config",
                {
                    "name": key.title(),
                    "unique_id": f"{device}_{key}",
                    "device_class": device_class,
                    "state_topic": state,
                    "value_template": f"{{{{ 'ON' if value_json.{key} else 'OFF' }}}}",
                    "json_attributes_topic": state,
                    "availability": availability,
                    "availability_mode": "all",
                    "device": {"identifiers": [device], "name": camera, "manufacturer": "fedfire"},
                },
            )


def _state(status: Status) -> str:
    return json.dumps({"alarm": status.alarm, "fault": status.fault})


def _slug(name: str) -> str:
    """Safe in a topic, and different for different names."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
