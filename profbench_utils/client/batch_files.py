"""Requests and results as JSON Lines, in the form that OpenAI's Batch API and `vllm run-batch` share."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from profbench_utils.client.calls import Call
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.protocol import Settings, digest
from profbench_utils.client.replies import Fixes, dig, read_reply
from profbench_utils.client.request_bodies import request
from profbench_utils.errors import InputError, log

Asked = dict[str, tuple[Settings, Fixes]]  # by the call's key


def request_line(call: Call) -> bytes:
    path, body = request(call, call.next_fixes() | {"stream": None})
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
        read = keep_results(lines, asked, ledger, source="file")
    if not read and not all(call.is_done() for call in ledger.calls.values()):
        raise InputError(f"{file} answers none of these calls. Import with the same model and settings as the export.")


def keep_results(lines: Iterable[str], asked: Asked, ledger: Ledger, source: str) -> int:
    """Returns how many lines answered a call."""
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
        if key in ledger.calls and ledger.calls[key].is_done():
            ledger.asked.add(ledger.calls[key])
    if skipped:
        log.warning(f"{skipped} lines of the batch's results were skipped: unreadable, or for other calls or settings.")
    return read
