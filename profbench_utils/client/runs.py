"""From calls to replies: out of the cache if they are there, and otherwise from the endpoint."""

import asyncio
import statistics
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price, total
from profbench_utils.client.endpoints import Endpoint
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.options import Options
from profbench_utils.client.replies import Reply
from profbench_utils.client.summary import INTERRUPTED, Summary
from profbench_utils.errors import log
from profbench_utils.study.schema import USAGE, Record

if TYPE_CHECKING:
    from profbench_utils.client.engine import Engine

TYPICAL_THINKING = {"minimal": 10, "low": 130, "medium": 300}  # tokens a verdict, after Table 2; otherwise 800


def usage(replies: Sequence[Reply], price: Price) -> dict[str, Any]:
    """The usage columns for all the replies to one call, the unusable ones too."""
    sums = {name: total(getattr(reply, name) for reply in replies) for name in USAGE if name != "cost_usd"}
    return sums | {"cost_usd": total(map(price.cost, replies))} if replies else {}


def providers(calls: Sequence[Call]) -> list[str]:
    """The hosts that a router such as OpenRouter passed the calls to."""
    return sorted({reply.provider for call in calls for reply in call.replies if reply.provider})


def provenance(calls: Sequence[Call], endpoint: Endpoint, price: Price, earlier: Record) -> Record:
    """A run's record, less its settings and departures."""
    hosts = sorted({*providers(calls), *earlier.get("providers", [])})
    found = {"endpoint": endpoint.name, "api_key_env": endpoint.key_env, "providers": hosts}
    return earlier | found | {"price": price.describe()}


def departures(calls: Sequence[Call]) -> list[str]:
    """How the answers in use departed from the paper's protocol."""
    answers = [(call.settings, answer) for call in calls if (answer := call.answer())]
    ways = {(settings, str(answer.fixes)): answer.fixes for settings, answer in answers}
    found = [text for (settings, _), fixes in ways.items() for text in settings.departures(fixes)]
    if len(hosts := providers(calls)) > 1:
        found.append(f"Several hosts served the model ({', '.join(hosts)}), and hosts differ; --provider pins one.")
    return sorted(set(found))


def obtain(study_path: Path, name: str, calls: list[Call], price: Price, options: Options) -> Summary:
    """Give each call its replies, from the cache or the endpoint."""
    if not calls:
        return Summary(name, dry_run=options.dry_run)
    with ExitStack() as stack:
        # One process at a time for each way of calling a model: the next finds the replies in the cache.
        for key in [] if options.dry_run else sorted({call.settings.key for call in calls}):
            lock = FileLock(study_path / ".locks" / f"{key}.lock")
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                log.info(f"Waiting for another process that is calling {calls[0].settings.model} for this study.")
                stack.enter_context(lock)
        cache = stack.enter_context(Cache(study_path, create=not options.dry_run))
        ledger = Ledger(cache, price, options.budget, calls)
        again = options.retry_unscored and calls[0].settings.role == "judge"
        pending = [call for call in ledger.calls.values() if not call.is_done() or (again and call.lacks_verdict())]
        waiting = {call.key for call in pending}
        summary = Summary(name, cached=sum(call.key not in waiting for call in calls))
        if options.dry_run:
            return _estimate(summary, pending, ledger)
        if pending or options.is_offline:
            _fetch(summary, pending, ledger, options)
    for call in calls:  # calls with the same prompt were asked once
        call.replies, call.note = ledger.calls[call.key].replies, ledger.calls[call.key].note
    if spent := usage(ledger.new, price):
        summary.calls, summary.cost, summary.billed = len(ledger.new), spent["cost_usd"], spent["billed_usd"]
        summary.tokens_in, summary.tokens_out = spent["tokens_in"], spent["tokens_out"]
    return summary


def _estimate(summary: Summary, pending: list[Call], ledger: Ledger) -> Summary:
    batches = [batch for key in {call.settings.key for call in pending} for batch in ledger.cache.open_batches(key)]
    if submitted := {key for _, batch_id, keys in batches if batch_id for key in keys}:
        pending = [call for call in pending if call.key not in submitted]
        summary.notes.append(f"{len(submitted):,} more calls are in a batch that is submitted and not yet collected.")
    lengths: dict[Any, list[int]] = {}
    for call in ledger.calls.values():
        lengths.setdefault(call.settings, []).extend(reply.tokens_out for reply in call.replies if reply.tokens_out)
    seen = {settings: round(statistics.mean(counts)) for settings, counts in lengths.items() if counts}
    sizes, found = [], set()
    for call in pending:
        settings, fixes = call.settings, call.next_fixes()
        thinking = TYPICAL_THINKING.get(settings.effort or "", 800) if settings.reasons(fixes) else 0
        typical = 1 + thinking if settings.role == "judge" else 2000 + 6 * thinking
        sizes.append((call.tokens_in(fixes)[0], min(seen.get(settings, typical), settings.cap(fixes))))
        found.update(settings.departures(fixes))
    summary.dry_run, summary.calls, summary.departures = True, len(pending), sorted(found)
    summary.tokens_in, summary.tokens_out = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    summary.cost, summary.billed = total(ledger.price.of(*size) for size in sizes), None
    worst = (ledger.price.worst(call, call.next_fixes()) if ledger.price.is_known else None for call in pending)
    summary.worst_cost = total(worst)
    return summary


def _fetch(summary: Summary, pending: list[Call], ledger: Ledger, options: Options) -> None:
    # The SDK is slow to import, and a finished run needs none.
    from profbench_utils.client import batch, engine, schedule

    if options.import_batch:
        return batch.import_results(Path(options.import_batch), ledger)
    if options.export_batch:
        batch.export_requests(Path(options.export_batch), pending)
        return summary.notes.append(f"Wrote {len(pending):,} requests to {options.export_batch}.")
    runner = engine.Engine(pending[0].settings.endpoint, ledger, options.concurrency, options.timeout)

    async def work() -> None:
        live: list[Call] = []
        async with runner.connection.client:
            for settings in dict.fromkeys(call.settings for call in pending):
                held = {call: len(call.replies) for call in pending if call.settings is settings}
                await runner.finish(batch.collect_batches(runner, settings, options.retry_unscored))
                calls = [call for call, count in held.items() if len(call.replies) == count or not call.is_done()]
                if calls and not (options.batch and settings.learnt is not None):
                    calls = await schedule.probe(runner, calls)
                if calls and options.batch:
                    await runner.finish(batch.run_batches(runner, calls))
                else:
                    live += calls
            await schedule.dispatch(runner, live)

    with ledger.show_progress(summary.name, len(pending)):
        _run_interruptibly(work(), runner)
    summary.stopped, summary.is_shut_out = runner.stopped, runner.is_shut_out
    return None


def _run_interruptibly(work: Any, engine: "Engine") -> None:
    """Run in a thread of its own, so that it works beside Jupyter's event loop and Ctrl-C lands here."""
    loop, done = asyncio.new_event_loop(), threading.Event()
    task = loop.create_task(work)

    def run() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            done.set()

    threading.Thread(target=run, daemon=True).start()
    interrupts = 0
    while not done.is_set():
        try:
            done.wait(0.2)  # Windows cannot interrupt a wait that has no timeout
        except KeyboardInterrupt:
            interrupts += 1
            engine.stopped = INTERRUPTED
            loop.call_soon_threadsafe(engine.stop, INTERRUPTED, interrupts > 1)
            log.warning(f"Stopping. {len(engine.in_flight)} calls are in flight; interrupt again to give them up.")
    loop.close()
    task.result()
