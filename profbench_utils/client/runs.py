"""From calls to replies: out of the cache if they are there, and otherwise from the endpoint."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from profbench_utils.client import batch_files, signals
from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price
from profbench_utils.client.engine import Engine
from profbench_utils.client.estimates import estimate
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.options import Options
from profbench_utils.client.provenance import usage
from profbench_utils.client.schedule import dispatch
from profbench_utils.client.summary import INTERRUPTED, Summary
from profbench_utils.client.trial import trial
from profbench_utils.errors import log


def obtain(study_path: Path, name: str, calls: list[Call], price: Price, options: Options, experiment: str) -> Summary:
    """Give each call its replies, from the cache or the endpoint. `experiment` is what the name stands for."""
    summary = Summary(name, dry_run=options.dry_run)
    if not calls:
        return summary
    with ExitStack() as stack:
        if not options.dry_run:
            stack.enter_context(_sole_caller(study_path, calls))
        ledger = stack.enter_context(books(summary, study_path, calls, price, options))
        pending = ledger.pending()
        if pending and not options.dry_run and not calls[0].settings.run:
            ledger.cache.note_owner(experiment, name)  # now, since a run that is killed saves no result to tell by
        if options.dry_run:
            estimate(summary, ledger)
        elif options.import_batch:
            batch_files.import_results(Path(options.import_batch), ledger)
        elif options.export_batch:
            batch_files.export_requests(Path(options.export_batch), pending)
            summary.notes.append(f"Wrote {len(pending):,} requests to {options.export_batch}.")
        elif pending:
            with ledger.show_progress(name, len(pending)):
                fetch_blocking(summary, Engine(ledger, options))
    return summary


@contextmanager
def _sole_caller(study_path: Path, calls: list[Call]) -> Iterator[None]:
    """One process at a time for each way of calling a model: the next finds the replies in the cache."""
    with ExitStack() as stack:
        for key in sorted({call.settings.key for call in calls}):
            lock = FileLock(study_path / ".locks" / f"{key}.lock")
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                log.info(f"Waiting for another process that is calling {calls[0].settings.model} for this study.")
                stack.enter_context(lock)
        yield


@contextmanager
def books(summary: Summary, folder: Path | None, calls: list[Call], price: Price, options: Options) -> Iterator[Ledger]:
    """A ledger over the folder's cache. When it closes, the calls and the summary hold what it recorded."""
    with Cache(folder, create=not options.dry_run) as cache:
        ledger = Ledger(cache, price, options, calls)
        waiting = set(ledger.pending())
        yield ledger
        summary.stopped = summary.stopped or ledger.settle_doubts()
    waiting |= ledger.asked
    for call in calls:  # calls with the same prompt were asked once
        asked = ledger.calls[call.key]
        call.replies, call.sound, call.note = asked.replies, asked.sound, asked.note
        if asked not in waiting:
            summary.cached += 1
    if spent := usage(ledger.new, price):
        summary.calls, summary.cost, summary.billed = len(ledger.new), spent["cost_usd"], spent["billed_usd"]
        summary.tokens_in, summary.tokens_out = spent["tokens_in"], spent["tokens_out"]
    summary.unanswered = len(ledger.unanswered)
    summary.unanswered_cost = sum(ledger.unanswered) if price.is_known or not ledger.unanswered else None
    summary.uncached = cache.unsaved_replies
    if cache.trouble:
        summary.stopped = summary.stopped or f"{cache.path} cannot be written: {cache.trouble}."
    if others := {reply.model for reply in ledger.new if reply.model} - {way.model for way in ledger.settings}:
        summary.notes.append(f"Answered by {', '.join(sorted(others))}.")


async def fetch(summary: Summary, engine: Engine) -> None:
    """Ask for all that the engine's ledger lacks."""
    ledger, in_batches = engine.ledger, engine.options.batch
    async with engine.connection:
        try:
            await engine.finish(engine.find_effort_field())
            for settings in ledger.settings:
                if in_batches or ledger.cache.open_batches(settings.key):
                    from profbench_utils.client.batch import fetch_batches  # its SDK is slow to import

                    await fetch_batches(engine, settings)
                if not in_batches:
                    await trial(engine, settings)
            if not in_batches:
                await dispatch(engine, ledger.pending())
            await engine.finish(engine.until_saved())
        finally:  # if the caller is cancelled, no request may outlive it
            for task in engine.tasks:
                task.cancel()
            await asyncio.gather(*engine.tasks, return_exceptions=True)
    summary.stopped, summary.is_shut_out = engine.stopped, engine.is_shut_out


async def fetch_cancellable(summary: Summary, engine: Engine, keeps_replies: bool) -> None:
    """A cancellation acts as Ctrl-C does: calls in flight may finish, if their replies can be kept, until a second."""
    task = asyncio.create_task(fetch(summary, engine))
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        engine.stop(INTERRUPTED, abandon=not keeps_replies)
        await task
        raise


def fetch_blocking(summary: Summary, engine: Engine) -> None:
    """Fetch in a thread of its own, so that it works beside Jupyter's event loop and signals land in this one."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(fetch(summary, engine))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)

    received: list[int] = []

    def stop(abandon: bool) -> None:
        engine.stop(INTERRUPTED, abandon)
        log.warning(f"Stopping. {len(engine.in_flight)} calls are in flight; press Ctrl-C to give them up.")

    def on_signal(number: int, _: Any) -> None:
        # Only a person can mean it twice: a closing terminal or a job scheduler repeats its signal unasked.
        loop.call_soon_threadsafe(stop, bool(received) and number == signal.SIGINT)
        received.append(number)

    with signals.caught(on_signal):
        thread.start()
        while thread.is_alive():
            thread.join(0.2)  # Windows cannot interrupt a wait that has no timeout
    loop.close()
    task.result()
    if received:
        summary.stopped = INTERRUPTED
