"""Which destination gets which event, while destinations come, change and go."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fedfire.progress import log
from fedfire.watch.config.settings import Subscription
from fedfire.watch.events.event import DELIVERY_LABEL, SILENCE_LABEL, Event
from fedfire.watch.events.incidents import Announcement
from fedfire.watch.events.transition import FaultTimer, Transition
from fedfire.watch.notify.escalation import Escalation
from fedfire.watch.notify.interface import Destination
from fedfire.watch.notify.worker import DeliveryWorker

_MAX_UNLOGGED = 1000
OnSettled = Callable[[Event, str, str | None], None]


def as_wanted(subscription: Subscription, event: Event) -> Event | None:
    """The event as that destination gets it. A new kind goes only to one that asks for it."""
    if not subscription.covers(event.camera_id):
        return None
    if event.is_alarm:
        return event if "alarms" in subscription.events else None
    if subscription.escalate_after_s:
        return None
    if event.is_about_silence and "silences" in subscription.events:
        kind = event.event.replace("fault", "silence")
        return event.model_copy(update={"event": kind}) if event.label == SILENCE_LABEL else event
    return event if event.kind == "fault" and "faults" in subscription.events else None


@dataclass
class _Recipient:
    worker: DeliveryWorker
    fault: FaultTimer
    escalation: Escalation = field(default_factory=Escalation)

    @property
    def subscription(self) -> Subscription:
        return self.worker.destination.subscription


class DeliveryRouter:
    def __init__(self, destinations: Sequence[Destination], on_settled: OnSettled) -> None:
        self._on_settled, self._lock = on_settled, threading.RLock()
        self._recipients: dict[str, _Recipient] = {}
        self._unclaimed: dict[str, list[Event]] = {}
        """What the last watch owed to destinations that this one does not have, or not yet."""
        self.escalated: deque[tuple[str, Event]] = deque(maxlen=_MAX_UNLOGGED)
        """The alarms that were sent on, each with its destination, until they are logged."""
        self._ended: list[FaultTimer] = []
        self.replace(destinations, ())

    @property
    def workers(self) -> list[DeliveryWorker]:
        return [recipient.worker for recipient in self._recipients.values()]

    @property
    def undecided(self) -> set[str]:
        """The alarms whose acknowledgements `tick` needs."""
        with self._lock:
            return {id for each in self._recipients.values() for id in each.escalation.undecided}

    def names_for(self, event: Event) -> tuple[str, ...]:
        recipients = self._recipients.items()
        return tuple(name for name, each in recipients if as_wanted(each.subscription, event))

    def add(self, event: Event) -> None:
        with self._lock:
            for recipient in self._recipients.values():
                self._add_to(recipient, event)

    def restore(self, owed: Sequence[tuple[str, Event]]) -> None:
        with self._lock:
            for name, event in owed:
                self._unclaimed.setdefault(name, []).append(event)
            self._claim()
            for name in self._unclaimed:
                log.warning("Events wait for %s, which is no longer among the destinations.", name)

    def _claim(self) -> None:
        for name in self._unclaimed.keys() & self._recipients.keys():
            recipient, wanted = self._recipients[name], []
            for event in self._unclaimed.pop(name):
                if not (form := as_wanted(recipient.subscription, event)):
                    self._on_settled(event, name, "it no longer asks for such events")
                elif recipient.subscription.escalate_after_s:
                    recipient.escalation.add(form, time.monotonic())
                else:
                    wanted.append(form)
            recipient.worker.restore(wanted)

    def replace(self, destinations: Sequence[Destination], open_now: Iterable[Event]) -> None:
        """One that keeps its name keeps its queue, so a mended address gets what has waited. One
        that is new to an open alarm or fault is told of it."""
        with self._lock:
            before, recipients, open_now = dict(self._recipients), {}, list(open_now)
            for destination in destinations:
                name, old = destination.name, None
                if recipient := before.pop(name, None):
                    old = recipient.subscription
                    recipient.worker.send_to(destination)
                else:
                    worker = DeliveryWorker(destination, self._on_settled)
                    recipient = _Recipient(worker, FaultTimer(DELIVERY_LABEL + name))
                recipients[name] = recipient
                for event in open_now:
                    if not (old and as_wanted(old, event)):
                        self._add_to(recipient, event)
            self._recipients = recipients
            self._claim()
            for name, recipient in before.items():
                self._ended.append(recipient.fault)
                for event in (*recipient.worker.close(), *recipient.escalation.drain()):
                    self._on_settled(event, name, "it was removed")

    def tick(self, news: Mapping[str, Sequence[Announcement]], time_s: float) -> list[Transition]:
        """Escalates what is due, and gives the destinations' own faults."""
        with self._lock:
            ended, self._ended = self._ended, []
            transitions = [each for fault in ended for each in fault.end(time_s, "removed")]
            for name, recipient in self._recipients.items():
                for event, is_sent in recipient.escalation.decided(
                    recipient.subscription.escalate_after_s, news, time.time(), time.monotonic()
                ):
                    if is_sent:
                        after_s = recipient.subscription.escalate_after_s or None
                        recipient.worker.add(
                            event.model_copy(update={"escalated_after_s": after_s})
                        )
                        if event.is_news:
                            self.escalated.append((name, event))
                    else:
                        self._on_settled(event, name, None)
                why = recipient.worker.poll_fault()
                transitions += recipient.fault.note(bool(why), time_s, why)
        return transitions

    def _add_to(self, recipient: _Recipient, event: Event) -> None:
        if form := as_wanted(recipient.subscription, event):
            if recipient.subscription.escalate_after_s:
                recipient.escalation.add(form, time.monotonic())
            else:
                recipient.worker.add(form)
