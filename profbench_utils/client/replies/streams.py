"""A streamed reply, put together as the body that it would have had in one piece."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from profbench_utils.client.replies.reading import STREAMED, dig

TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal")
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")  # of the Responses API


def join_stream(stream: bytes) -> str | None:
    """None if the stream broke off before the reply's end."""
    body: dict[str, Any] = {}
    pieces: dict[str, list[str]] = {name: [] for name in TEXT_FIELDS}
    finish = None
    for event in _events(stream):
        if event.get("type") in LAST_EVENTS:
            return json.dumps(event.get("response"))
        choice = dig(event, "choices", 0)
        body |= {name: value for name, value in event.items() if value}
        if error := dig(choice, "error") or (event.get("type") == "error" and event):
            body.setdefault("error", error)
        finish = dig(choice, "finish_reason") or finish
        for name in TEXT_FIELDS:
            if piece := dig(choice, "delta", name):
                pieces[name].append(_text(piece))
    if not (finish or "error" in body or stream.rstrip().endswith(b"[DONE]")):
        return None
    if "error" in body and not any(pieces.values()):
        return json.dumps(body | {"choices": []})
    message = {name: "".join(texts) for name, texts in pieces.items() if texts}
    return json.dumps(body | {"object": STREAMED, "choices": [{"message": message, "finish_reason": finish}]})


def _events(stream: bytes) -> Iterator[dict[str, Any]]:
    for line in stream.splitlines():
        if line.startswith(b"data:"):
            with suppress(ValueError, TypeError):  # the closing [DONE], or a last line that was torn
                yield dict(json.loads(line.removeprefix(b"data:").decode(errors="replace")))


def _text(piece: Any) -> str:
    """Mistral streams a list of parts, with its thinking among them."""
    if isinstance(piece, list):
        return "".join(str(part.get("text") or "") for part in piece if dig(part, "type") == "text")
    return str(piece)
