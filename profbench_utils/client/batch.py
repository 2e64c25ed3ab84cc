"""The OpenAI Batch API, and the same files for `vllm run-batch`."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import openai

from profbench_utils.client.calls import Call
from profbench_utils.client.engine import Engine
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.protocol import Settings, digest
from profbench_utils.client.replies import Fixes, dig, read_reply
from profbench_utils.errors import InputError, log

MAX_REQUESTS, MAX_BYTES = 50_000, 200_000_000
FIRST_POLL, LONGEST_POLL = 0.5, 60  # seconds
ROUNDS = 3  # enough to raise a judge's cap twice
ENDINGS = ("completed", "failed", "expired", "cancelled")

Asked = dict[str, tuple[Settings, Fixes]]  # by the call's key


def request_line(call: Call) -> bytes:
    path, body = call.request(call.next_fixes())
    return json.dumps({"custom_id": call.key, "method": "POST", "url": f"/v1{path}", "body": body}).encode() + b"\n"


def export_requests(file: Path, calls: Sequence[Call]) -> None:
    with suppress(FileNotFoundError), file.open("rb") as old:
        if (line := old.readline()) and b'"method": "POST"' not in line:
            raise InputError(f"{file} holds something other than requests, perhaps results. Export to another file.")
    with file.open("wb") as out:
        out.writelines(map(request_line, calls))


def import_results(file: Path, ledger: Ledger) -> None:
    asked = {key: (call.settings, call.next_fixes()) for key, call in ledger.calls.items()}
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        if not _keep_results(lines, asked, ledger, source="file") and not all(map(Call.is_done, ledger.calls.values())):
            raise InputError(
                f"{file} answers none of these calls. Import with the same model and settings as the export."
            )


async def run_batches(engine: Engine, calls: Sequence[Call]) -> None:
    """Submit as many calls as the budget covers, wait for them, and go on with the rest."""
    settings, rounds = calls[0].settings, dict.fromkeys(calls, 0)
    while pending := [call for call, tries in rounds.items() if tries < ROUNDS and not (tries and call.is_done())]:
        chosen = _affordable(engine, pending)
        for part in _split(chosen):
            await _submit(engine, settings, part)
        for call in chosen:
            rounds[call], call.note = rounds[call] + 1, "The batch ended without a reply to this call."
        held = sum(len(call.replies) for call in chosen)
        await collect_batches(engine, settings)
        if engine.stopped or held == sum(len(call.replies) for call in chosen):
            return


async def collect_batches(engine: Engine, settings: Settings, pay_again: bool = False) -> None:
    """Wait for every batch that was submitted with these settings, in this run or an earlier one."""
    client, cache = engine.connection.client.with_options(max_retries=6, timeout=600), engine.ledger.cache
    for file_id, batch_id, calls in cache.open_batches(settings.key):
        try:
            if batch_id := batch_id or await _find_batch(client, file_id):
                await _collect(engine, client, batch_id, {key: (settings, fixes) for key, fixes in calls.items()})
        except openai.NotFoundError:
            if not pay_again:
                lost = f"Batch {batch_id or file_id} cannot be found. Use the key that submitted it"
                return engine.stop(f"{lost}, or add --retry-unscored to pay for its calls again.")
        cache.forget_batch(file_id)


async def _collect(engine: Engine, client: openai.AsyncOpenAI, batch_id: str, asked: Asked) -> None:
    log.info(f"Waiting for batch {batch_id}. It goes on if you stop; the same command collects it later.")
    pause = FIRST_POLL
    while (batch := await client.batches.retrieve(batch_id)).status not in ENDINGS:
        await asyncio.sleep(pause := min(1.5 * pause, LONGEST_POLL))
    for result_id in filter(None, (batch.output_file_id, batch.error_file_id)):
        results = await client.files.content(result_id)
        lines = engine.connection.scrub(results.text, shortest=8).split("\n")
        _keep_results(lines, asked, engine.ledger, source=batch_id)
    if batch.status != "completed":  # set, not stopped, so that the other batches are still collected
        reasons = " ".join(error.message or "" for error in (batch.errors and batch.errors.data) or [])
        engine.stopped = engine.connection.scrub(f"Batch {batch_id} ended as {batch.status}. {reasons[:400]}".strip())


async def _submit(engine: Engine, settings: Settings, calls: list[Call]) -> None:
    content = b"".join(map(request_line, calls))
    upload = engine.connection.client.with_options(max_retries=2, timeout=600).files
    file = await upload.create(file=("profbench.jsonl", content), purpose="batch")
    fixes = {call.key: call.next_fixes() for call in calls}
    # Noted first and never retried: if the answer is lost, the next run finds the batch by its file.
    engine.ledger.cache.note_batch(file.id, None, settings.key, fixes)
    path: Any = "/v1" + calls[0].request({})[0]
    batch = await engine.connection.client.batches.create(
        input_file_id=file.id, endpoint=path, completion_window="24h", timeout=600
    )
    engine.ledger.cache.note_batch(file.id, batch.id, settings.key, fixes)


async def _find_batch(client: openai.AsyncOpenAI, file_id: str) -> str | None:
    async for batch in client.batches.list(limit=100):
        if batch.input_file_id == file_id:
            return batch.id
    return None


def _affordable(engine: Engine, calls: list[Call]) -> list[Call]:
    budget, reserved = engine.budget, 0.0
    for index, call in enumerate(calls if budget.is_limited else []):
        worst = engine.price.worst(call, call.next_fixes())
        if reserved + worst > budget.left:
            if index == 0:
                engine.stopped = f"{budget.exhaust(worst)} A batch reserves each call's whole cap; see --max-tokens."
            return calls[:index]
        reserved += worst + budget.excess
    return calls


def _split(calls: list[Call]) -> Iterator[list[Call]]:
    part: list[Call] = []
    size = 0
    for call in calls:
        length = len(request_line(call))
        if part and (len(part) == MAX_REQUESTS or size + length > MAX_BYTES):
            yield part
            part, size = [], 0
        part.append(call)
        size += length
    if part:
        yield part


def _keep_results(lines: Iterable[str], asked: Asked, ledger: Ledger, source: str) -> int:
    read = skipped = 0
    for line in filter(None, map(str.strip, lines)):
        try:
            result = json.loads(line)
            key = result["custom_id"]
            settings, fixes = asked[key]
        except (ValueError, TypeError, KeyError):
            skipped += 1
            continue
        read += 1
        body = json.dumps(dig(result, "response", "body") or {"error": result.get("error")})
        reply = read_reply(body, dig(result, "response", "status_code") or 200)
        reply.fixes = fixes
        ledger.keep(settings, key, body, reply, origin=digest(source, line))
        if reply.failure and key in ledger.calls:
            ledger.calls[key].note = str(reply.failure)
    if skipped:
        log.warning(f"{skipped} lines of the batch's results were skipped: unreadable, or for other calls or settings.")
    return read
