"""Getting one sum: send the task, gather the uploads, and take the scheme through its phases."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedfire.errors import RunError
from fedfire.federation.coordinator.exchange import Exchange
from fedfire.federation.task import READY, TASK, Task, wrap
from fedfire.privacy.encoding import Encoding
from fedfire.privacy.messages import parse
from fedfire.privacy.refusals import RoundFailed
from fedfire.privacy.schemes.interface import Aggregator, OpenedSum, Replies, RoundContext
from fedfire.privacy.wire import enc, sha256
from fedfire.progress import count, log
from fedfire.recipes.interface import Aggregate

_UPLOADERS = "uploaders"


@dataclass(frozen=True)
class SumOutcome:
    total: Aggregate | None
    """None if the round failed."""
    sites: tuple[int, ...]
    """Those in the sum; in a failed round, those that uploaded."""
    failure: RoundFailed | None = None


def secure_sum(
    exchange: Exchange, task: Task, encoding: Encoding, tickets: Mapping[int, Mapping[int, bytes]]
) -> SumOutcome:
    roster, number = exchange.party.roster, exchange.round
    if roster.terms.scheme_entry.needs_dealer and number not in tickets:
        raise RunError(f"There are no tickets for round {number}. Have the dealer deal more.")
    aggregator, uploads = _gather(exchange, task, encoding, tickets.get(number, {}))
    log.debug("  3. %s did the work and uploaded.", count(len(uploads), "site"))
    try:
        opened = _open(exchange, aggregator, uploads)
        arrays = encoding.decode(opened.total)
    except RoundFailed as failure:
        log.debug("  4. The coordinator cannot open the sum.")
        return SumOutcome(None, tuple(uploads), failure)
    finally:
        exchange.absent.update(aggregator.problems)
    log.debug("  4. The coordinator %s.", aggregator.opening)
    noise = task.config.noise(roster)
    variance = len(opened.sites) * noise.sigma**2 if noise else 0.0
    return SumOutcome(Aggregate(arrays, roster.sum_id(number), variance), tuple(opened.sites))


def _gather(
    exchange: Exchange, task: Task, encoding: Encoding, tickets: Mapping[int, bytes]
) -> tuple[Aggregator, Replies]:
    party, config, number = exchange.party, task.config, exchange.round
    roster = party.roster
    content = task.to_bytes()
    round = RoundContext.of(
        roster, number, config.cohort, config.quorum, sha256([content]), encoding
    )
    aggregator = roster.terms.scheme_entry.aggregator(party, round, encoding)
    invited = exchange.spool.decided(_UPLOADERS) or config.cohort
    aggregator.decide, attachments = exchange.spool.decide, tickets
    ready = {site: exchange.spool.get(READY, site) for site in config.cohort}
    if roster.terms.scheme_entry.hides_single_uploads and all(ready.values()):
        aggregator.upgraded = [site for site, reply in ready.items() if parse(reply).body]
        attachments = dict.fromkeys(aggregator.upgraded, enc(*ready.values()))
    ask = wrap(roster, number, TASK, content, invited, attachments)
    del content
    log.debug(
        "  1. The coordinator sends the task, encrypted, to %s.", count(len(config.cohort), "site")
    )
    log.debug("  2. %s.", aggregator.keying.format(quorum=config.quorum))
    return aggregator, exchange.ask(ask, aggregator.upload_bytes)


def _open(exchange: Exchange, aggregator: Aggregator, uploads: Replies) -> OpenedSum:
    if (exchange.spool.decided(_UPLOADERS) or tuple(uploads)) != tuple(uploads):
        raise RoundFailed("an upload that the sites were told of is lost, and has not come again")
    phases = aggregator.collect(uploads)
    try:
        ask = next(phases)
        # Sites confirm one set of uploaders only, so it is on disk before any of them hears of it.
        exchange.spool.decide(_UPLOADERS, tuple(uploads))
        while True:
            ask = phases.send(exchange.ask(ask))
    except StopIteration as finished:
        opened: OpenedSum = finished.value
        return opened
