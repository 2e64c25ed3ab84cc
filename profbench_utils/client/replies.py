"""Read what an endpoint sent back: a reply, or the reason why there is none."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from typing import Any

from profbench_utils.study.reply_text import parse_verdict, strip_thinking

# How a request differed from the one first planned, e.g. {"top_p": None, "cap": 16}.
Fixes = dict[str, Any]

WILL_NOT_LIFT = re.compile(
    r"insufficient_quota|credit_balance|balance is too low|spend_limit|usage_limit_exceeded|billing_error"
    r"|api.key.(not valid|invalid|expired)|(invalid|incorrect).api.key",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Failure:
    message: str
    status: int | None = None  # None when no HTTP status says what went wrong
    wait: float | None = None  # seconds that the endpoint asked for

    @property
    def is_fatal(self) -> bool:
        """No other call would fare better."""
        if self.status == 403:
            return not re.search("moderation|flagged", self.message)
        if self.status == 429 and re.search("per.day|PerDay", self.message):
            return True
        return self.status == 404 or self.is_about_account

    @property
    def is_about_account(self) -> bool:
        """A wrong key or no credit, whatever the model."""
        unpaid = self.status == 402 and not self.is_rate_limit
        return self.status == 401 or unpaid or bool(WILL_NOT_LIFT.search(self.message))

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429 or (self.status == 402 and (self.wait is not None or "in_flight" in self.message))

    @property
    def is_transient(self) -> bool:
        return self.is_rate_limit or self.status in (None, 408, 409) or (self.status or 0) >= 500

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message[:400]}" if self.status else self.message[:400]


@dataclass(slots=True)
class Reply:
    text: str = ""  # without the model's thinking
    cut: bool = False
    refused: bool = False
    failure: Failure | None = None
    provider: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    tokens_reasoning: int | None = None
    tokens_cached: int = 0
    tokens_written: int = 0  # to the provider's cache
    searches: int = 0
    cost_usd: float | None = None
    billed_usd: float | None = None
    fixes: Fixes = field(default_factory=dict)

    @property
    def verdict(self) -> bool | None:
        return _parse_verdict(self.text)


_parse_verdict = lru_cache(maxsize=1024)(parse_verdict)  # nearly every reply is one of a few words


def read_reply(body: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    """Any body at all gives a Reply; one with no usable message carries a failure."""
    try:
        data = json.loads(body)
    except ValueError:
        data = None
    data = dig(data, 0) or data  # Gemini wraps errors in a list
    reply = _read_usage(dig(data, "usage"))
    choice = dig(data, "choices", 0)
    error = dig(data, "error") or dig(choice, "error")
    finish = dig(choice, "finish_reason") or dig(data, "incomplete_details", "reason")
    output = dig(data, "output")  # the Responses API
    is_whole = isinstance(dig(choice, "message"), dict) or isinstance(output, list)
    if status != 200 or error or finish == "error" or not is_whole:
        code = str(dig(error, "code")) if status == 200 else str(status)
        message = " ".join((json.dumps(error, ensure_ascii=False) if error else body).split())[:3000]
        if status == 200 and not error:
            message = f"The endpoint sent no usable reply: {message[:200] or 'an empty body'}"
        reply.failure = Failure(message, int(code) if code.isdecimal() else None, _retry_after(headers or {}, message))
        return reply
    if choice:
        parts = dig(choice, "message", "content")
    else:
        contents = [dig(item, "content") for item in output if dig(item, "type") == "message"]
        parts = [part for content in contents if isinstance(content, list) for part in content]
        reply.searches = sum(dig(item, "type") == "web_search_call" for item in output)
    refusal = dig(choice, "message", "refusal")
    if isinstance(parts, list):
        refusal = refusal or any(dig(part, "type") == "refusal" for part in parts)
        parts = "".join(str(part.get("text") or "") for part in parts if dig(part, "type") in ("text", "output_text"))
    # JSON can carry half of a surrogate pair, which no UTF-8 file can.
    reply.text = strip_thinking(str(parts or "").encode(errors="replace").decode())
    reply.refused = bool(refusal) or finish == "content_filter"
    reply.cut = finish in ("length", "max_output_tokens", "reasoning_deadline_exceeded")
    reply.provider = str(dig(data, "provider") or "") or None
    return reply


def _read_usage(usage: Any) -> Reply:
    def number(*path: str) -> Any:
        value = dig(usage, *path)
        return value if isinstance(value, int | float) and value >= 0 else None

    reply = Reply(billed_usd=number("cost"))
    if dig(usage, "is_byok") and reply.billed_usd is not None:
        reply.billed_usd += number("cost_details", "upstream_inference_cost") or 0
    read, written = ("prompt", "completion") if number("prompt_tokens") else ("input", "output")
    if tokens_in := number(f"{read}_tokens"):  # no prompt has zero tokens, so zero means uncounted
        reply.tokens_in, reply.tokens_out = tokens_in, number(f"{written}_tokens")
        reply.tokens_reasoning = number(f"{written}_tokens_details", "reasoning_tokens")
        reply.tokens_cached = number(f"{read}_tokens_details", "cached_tokens") or 0
        reply.tokens_written = number(f"{read}_tokens_details", "cache_write_tokens") or 0
        # Gemini bills thinking but counts it only in the total.
        if (hidden := (number("total_tokens") or 0) - tokens_in - (reply.tokens_out or 0)) > 0:
            reply.tokens_out = (reply.tokens_out or 0) + hidden
            reply.tokens_reasoning = reply.tokens_reasoning or hidden
    return reply


def _retry_after(headers: Mapping[str, str], message: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d*)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if date := parsedate_tz(headers.get("retry-after", "")):
        return max(0, mktime_tz(date) - time.time())
    delay = re.search(r'"retryDelay": ?"(\d+\.?\d*)s', message)
    return float(delay[1]) if delay else None


def dig(value: Any, *path: str | int) -> Any:
    """value[a][b]..., or None wherever the shape is not the expected one."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
