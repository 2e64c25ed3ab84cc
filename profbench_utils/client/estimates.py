"""A dry run: what the calls are likely to cost, and the most that they can."""

import statistics

from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price, total
from profbench_utils.client.ledger import Ledger, spare_requests
from profbench_utils.client.protocol import SHORT_CAP, Settings
from profbench_utils.client.replies import Fixes
from profbench_utils.client.summary import Summary

TYPICAL_THINKING = {"minimal": 10, "low": 130, "medium": 300}  # tokens a verdict, after Table 2; otherwise 800


def estimate(summary: Summary, ledger: Ledger) -> None:
    pending, price = ledger.pending(), ledger.price
    batches = [batch for settings in ledger.settings for batch in ledger.cache.open_batches(settings.key)]
    if submitted := {key for _, batch_id, keys in batches if batch_id for key in keys}:
        pending = [call for call in pending if call.key not in submitted]
        summary.notes.append(f"{len(submitted):,} more calls are in a batch that is submitted and not yet collected.")
    lengths = {settings: _mean_length(ledger, settings) for settings in ledger.settings}
    sizes, departures = [], set()
    for call in pending:
        settings, fixes = call.settings, call.next_fixes()
        length = lengths[settings] or _typical_length(settings, fixes)
        sizes.append((call.tokens_in(fixes)[0], min(length, settings.cap(fixes))))
        departures.update(settings.departures(fixes))
    summary.calls, summary.departures = len(pending), sorted(departures)
    summary.tokens_in, summary.tokens_out = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    summary.cost, summary.billed = total(price.of(*size) for size in sizes), None
    if not pending:
        return
    first = pending[0].settings
    if first.seen.fixes is None and not first.effort and first.traits.reasons is None:
        summary.notes.append(
            "Whether this model thinks is not known. If it does, it will cost more than is likely here."
        )
    if first.search:
        summary.notes.append("How much a web search reads is up to the provider, so no upper bound is known.")
    summary.worst_cost = _bound(pending, ledger) if price.is_known and not first.search else None


def _mean_length(ledger: Ledger, settings: Settings) -> int | None:
    calls = [call for call in ledger.calls.values() if call.settings is settings]
    counts = [reply.tokens_out for call in calls for reply in call.replies if reply.tokens_out]
    return round(statistics.mean(counts)) if counts else None


def _typical_length(settings: Settings, fixes: Fixes) -> int:
    thinking = TYPICAL_THINKING.get(settings.effort or "", 800) if settings.reasons(fixes) else 0
    return 1 + thinking if settings.role == "judge" else 2000 + 6 * thinking


def _bound(pending: list[Call], ledger: Ledger) -> float:
    """Every call fills every cap that it may be given, and the dearest is repeated as often as a run allows."""
    # If a judge fails its checks, so do the replies that were cut to one token before any check was made.
    doubtful = [
        call
        for call in ledger.calls.values()
        if (call.settings.checks_left or call.settings.seen.explains)
        and call.is_done()
        and any(reply.cut for reply in call.sound)
    ]
    steps = [cost for call in pending + doubtful for cost in _steps(call, ledger.price)]
    return sum(steps) + spare_requests(len(pending)) * max(steps)


def _steps(call: Call, price: Price) -> list[float]:
    """The worst case of each request that a call may need."""
    costs = []
    fixes: Fixes | None = call.next_fixes()
    if fixes and "check" in fixes and not call.settings.max_tokens:  # once checked, a call starts a step lower
        costs.append(price.worst(call, {"cap": SHORT_CAP}))
    while fixes is not None:
        costs.append(price.worst(call, fixes | {"cap": max(SHORT_CAP, call.settings.cap(fixes))}))
        fixes = call.settings.larger(fixes)
    return costs
