"""A dry run: what the calls are likely to cost, and the most that they can."""

import statistics

from profbench_utils.client.attempts import Attempt
from profbench_utils.client.records.costs import Price, total
from profbench_utils.client.records.ledger import Ledger, spare_requests
from profbench_utils.client.requests.calls import FOLLOW_UP, Call
from profbench_utils.client.requests.departures import departures
from profbench_utils.client.requests.profiles import Profile
from profbench_utils.client.requests.settings import SHORT_CAP, Settings
from profbench_utils.client.summary import Summary

TYPICAL_THINKING = {"minimal": 10, "low": 130, "medium": 300}  # tokens a verdict, after Table 2; otherwise 800


def estimate(summary: Summary, ledger: Ledger, calls: list[Call]) -> None:
    pending, price = ledger.pending(calls), ledger.price
    batches = [batch for profile in ledger.profiles for batch in ledger.cache.open_batches(profile.settings.key)]
    if submitted := {key for _, batch_id, keys in batches if batch_id for key in keys}:
        pending = [call for call in pending if call.key not in submitted]
        summary.notes.append(f"{len(submitted):,} more calls are in a batch that is submitted and not yet collected.")
    lengths = {profile: _mean_length(calls, profile) for profile in ledger.profiles}
    sizes, found = [], set[str]()
    for call in pending:
        settings, attempt = call.settings, call.next_attempt()
        length = lengths[call.profile] or _typical_length(settings, attempt)
        sizes.append((call.tokens_in(attempt)[0], min(length, settings.cap(attempt))))
        found.update(departures(call.profile, attempt))
    unasked = [size for size, call in zip(sizes, pending, strict=True) if not call.sound]
    sizes += [(sum(size), size[1]) for size in unasked[: round(len(unasked) * _share_followed_up(calls))]]
    summary.calls, summary.departures = len(sizes), sorted(found)
    summary.tokens_in, summary.tokens_out = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    summary.cost, summary.billed = total(price.of(*size) for size in sizes), None
    if not pending:
        return
    first = pending[0].settings
    if not pending[0].profile.working and not first.effort and first.traits.reasons is None:
        summary.notes.append(
            "Whether this model thinks is not known. If it does, it will cost more than is likely here."
        )
    summary.worst_cost = _bound(pending, calls, price) if price.is_known else None


def _share_followed_up(calls: list[Call]) -> float:
    """Of the answers so far, those that needed a follow-up or still do."""
    answers = [(call.profile, answer) for call in calls if (answer := call.answer())]
    return sum(bool(own.attempt.is_follow_up or profile.follow_up(own)) for profile, own in answers) / (
        len(answers) or 1
    )


def _mean_length(calls: list[Call], profile: Profile) -> int | None:
    counts = [
        reply.tokens_out for call in calls if call.profile is profile for reply in call.replies if reply.tokens_out
    ]
    return round(statistics.mean(counts)) if counts else None


def _typical_length(settings: Settings, attempt: Attempt) -> int:
    thinking = TYPICAL_THINKING.get(settings.effort or "", 800) if settings.reasons(attempt) else 0
    return 1 + thinking if settings.role == "judge" else 2000 + 6 * thinking


def _bound(pending: list[Call], calls: list[Call], price: Price) -> float:
    """Every call fills every cap that it may be given, and the dearest is repeated as often as a run allows."""
    # If a judge fails its checks, so do the replies that were cut to one token before any check was made.
    doubtful = [
        call
        for call in calls
        if (call.profile.checks_left or call.profile.explains)
        and call.is_done()
        and any(reply.cut for reply in call.sound)
    ]
    steps = [cost for call in pending + doubtful for cost in _steps(call, price)]
    return sum(steps) + spare_requests(len(pending)) * max(steps)


def _steps(call: Call, price: Price) -> list[float]:
    """The worst case of each request that a call may need."""
    costs = []
    attempt: Attempt | None = call.next_attempt()
    if attempt and attempt.is_check and not call.settings.max_tokens:  # once checked, a call starts a step lower
        costs.append(price.worst(call, Attempt().fixed(cap=SHORT_CAP)))
    while attempt is not None:
        last = attempt.fixed(cap=max(SHORT_CAP, call.settings.cap(attempt)))
        costs.append(price.worst(call, last))
        attempt = None if attempt.is_follow_up else call.settings.larger(attempt)
    if call.settings.role == "judge" and not last.is_follow_up:  # a follow-up also reads the reply before it
        costs.append(price.worst(call, last, more_tokens_in=call.settings.cap(last) + len(FOLLOW_UP)))
    return costs
