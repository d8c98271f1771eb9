"""MQTT, against a real broker."""

import json

from fedfire.watch.config import Mqtt
from fedfire.watch.delivery.destinations import open_destination
from fedfire.watch.delivery.interface import Status
from tests.support.services import broker, eventually, free_port, subscribed


def test_home_assistant_survives_restarts_of_the_broker_and_of_itself(tmp_path):
    port = free_port()
    server = broker(tmp_path, port)
    destination = open_destination(Mqtt(name="m", host="127.0.0.1", port=port), None, live=True)
    destination.show({"yard/#1": Status("fire", None)})
    for _ in range(2):  # This broker keeps nothing when it stops.
        with server, subscribed(port) as (_, heard):
            eventually(lambda: ("fedfire/status", "online") in heard)
    with server:
        eventually(lambda: not destination.outage)
        with subscribed(port) as (client, heard):
            eventually(lambda: len(heard) == 4)
            topics = dict(heard)
            (alarm,) = [json.loads(text) for topic, text in heard if topic.endswith("alarm/config")]
            assert (alarm["device"]["name"], alarm["device_class"]) == ("yard/#1", "smoke")
            assert json.loads(topics[alarm["state_topic"]]) == {"alarm": "fire", "fault": None}
            client.publish("homeassistant/status", "online")
            eventually(lambda: len(heard) == 9)
            destination.show({"yard/#1": Status(None, "lost")})
            eventually(lambda: (alarm["state_topic"], '{"alarm": null, "fault": "lost"}') in heard)
            destination._connection._client.socket().shutdown(2)
            eventually(lambda: ("fedfire/status", "offline") in heard)
    destination.close()
