"""Getting one sum: send the task, gather the uploads, and take the scheme through its phases."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedfire.errors import RunError
from fedfire.federation.coordinator.exchange import Exchange
from fedfire.federation.task import TASK, Task, wrap
from fedfire.privacy.encoding import Layout
from fedfire.privacy.refusals import RoundFailed
from fedfire.privacy.schemes.interface import Collector, Opened, Replies, Round
from fedfire.privacy.schemes.registry import sides_of
from fedfire.privacy.wire import sha256
from fedfire.progress import count, log
from fedfire.recipes.interface import Sum

_UPLOADERS = "uploaders"


@dataclass(frozen=True)
class Outcome:
    total: Sum | None
    """None if the round failed."""
    sites: tuple[int, ...]
    """Those in the sum; in a failed round, those that uploaded."""
    failure: RoundFailed | None = None


def secure_sum(
    exchange: Exchange, task: Task, layout: Layout, tickets: Mapping[int, Mapping[int, bytes]]
) -> Outcome:
    roster, number = exchange.party.roster, exchange.round
    if roster.terms.scheme == "threshold" and number not in tickets:
        raise RunError(f"There are no tickets for round {number}. Have the dealer deal more.")
    collector, uploads = _gather(exchange, task, layout, tickets.get(number, {}))
    log.debug("  3. %s did the work and uploaded.", count(len(uploads), "site"))
    try:
        opened = _open(exchange, collector, uploads)
        arrays = layout.decode(opened.total)
    except RoundFailed as failure:
        log.debug("  4. The coordinator cannot open the sum.")
        return Outcome(None, tuple(uploads), failure)
    finally:
        exchange.absent.update(collector.faults)
    log.debug("  4. The coordinator %s.", collector.opening)
    noise = task.brief.noise(roster)
    variance = len(opened.sites) * noise.sigma**2 if noise else 0.0
    return Outcome(Sum(arrays, roster.sum_id(number), variance), tuple(opened.sites))


def _gather(
    exchange: Exchange, task: Task, layout: Layout, tickets: Mapping[int, bytes]
) -> tuple[Collector, Replies]:
    party, brief, number = exchange.party, task.brief, exchange.round
    roster = party.roster
    content = task.to_bytes()
    round = Round.of(roster, number, brief.cohort, brief.quorum, sha256([content]), layout)
    collector = sides_of(roster.terms.scheme)[1](party, round, layout)
    invited = exchange.spool.decided(_UPLOADERS) or brief.cohort
    ask = wrap(roster, number, TASK, content, invited, tickets)
    del content
    log.debug(
        "  1. The coordinator sends the task, encrypted, to %s.", count(len(brief.cohort), "site")
    )
    log.debug("  2. %s.", collector.keying.format(quorum=brief.quorum))
    return collector, exchange.ask(ask, collector.upload_bytes)


def _open(exchange: Exchange, collector: Collector, uploads: Replies) -> Opened:
    if (exchange.spool.decided(_UPLOADERS) or tuple(uploads)) != tuple(uploads):
        raise RoundFailed("an upload that the sites were told of is lost, and has not come again")
    phases = collector.collect(uploads)
    try:
        ask = next(phases)
        # Sites confirm one set of uploaders only, so it is on disk before any of them hears of it.
        exchange.spool.decide(_UPLOADERS, tuple(uploads))
        while True:
            ask = phases.send(exchange.ask(ask))
    except StopIteration as finished:
        opened: Opened = finished.value
        return opened
