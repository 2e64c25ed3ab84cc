"""The paper's settings, how they bend to an endpoint, and the departures that result."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from profbench_utils.client.endpoints import Endpoint, Traits, traits
from profbench_utils.client.replies import Failure, Fixes, Reply
from profbench_utils.errors import InputError

# Each level's share of the output cap, where effort has to be sent as a thinking budget.
EFFORTS = {"none": 0, "minimal": 0.1, "low": 0.2, "medium": 0.5, "high": 0.8, "xhigh": 0.95, "max": 0.95}
CAPS = {("judge", False): 1, ("judge", True): 32_768, ("generator", False): 32_000, ("generator", True): 64_000}
SHORT_CAP = 16  # the least that some endpoints take, and enough for "**Yes**"
NUMBER = re.compile(r"(?<![\w-])\d+(?![\w-])")  # but not the date in a model's name

# Fields that a request can do without, in the order tried, and the words by which a refusal names them.
DISPENSABLE = {
    "top_p": r"top.?p\b",
    "temperature": "temperature",
    "effort": r"reasoning.effort|thinking|\bthink\b|chat_template_kwargs",
    "verbosity": "verbosity",
    "hints": "prompt_cache|cache_control|session_id",
    "pdf": r"\bfile|\bpdf|image",
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(eq=False)
class Settings:
    """One way of calling one model."""

    role: str  # "judge" or "generator"
    model: str
    endpoint: Endpoint
    effort: str | None = None
    verbosity: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    search: bool = False
    provider: str | None = None
    learnt: Fixes | None = field(default=None, init=False)  # None until some call has worked

    def __post_init__(self) -> None:
        if self.effort not in (None, *EFFORTS):
            raise InputError(f"--effort is one of {', '.join(EFFORTS)}.")
        if self.verbosity not in (None, "low", "medium", "high"):
            raise InputError("--verbosity is low, medium or high.")
        if self.max_tokens is not None and self.max_tokens < 1:
            raise InputError("--max-tokens must be at least 1.")
        if self.temperature is not None and not 0 <= self.temperature <= 2:
            raise InputError("--temperature must be between 0 and 2.")
        if self.search and not self.endpoint.search:
            raise InputError(f"The {self.endpoint.name} endpoint has no web search. OpenAI and OpenRouter do.")
        if self.provider and self.endpoint.name != "openrouter":
            raise InputError("--provider chooses among OpenRouter's hosts, and this is not OpenRouter.")

    @cached_property
    def key(self) -> str:
        """Covers what was asked for, not what was sent, so learning about an endpoint orphans no reply."""
        asked = (self.effort, self.verbosity, self.max_tokens, self.temperature, self.search, self.provider)
        return digest(self.role, self.endpoint.url, self.model, *asked)

    @cached_property
    def traits(self) -> Traits:
        return traits(self.model, self.endpoint.name)

    @property
    def cap_sets_effort(self) -> bool:
        """The effort goes as a share of the output cap, so a lower cap would be another judge."""
        return bool(self.effort) and (self.traits.effort_is_share_of_cap or self.endpoint.effort_as == "thinking")

    def reasons(self, fixes: Fixes) -> bool:
        return "think" in fixes or (self.effort != "none" if self.effort else self.traits.reasons)

    def paper(self, fixes: Fixes) -> dict[str, Any]:
        reasons = self.reasons(fixes)
        temperature = (self.role == "generator" and self.traits.report_temperature) or (0.6 if reasons else 0)
        return {"temperature": temperature, "top_p": 0.95 if reasons else 0, "cap": CAPS[self.role, reasons]}

    def values(self, fixes: Fixes) -> dict[str, Any]:
        """The values to send; None leaves a field out."""
        values = self.paper(fixes) | {"effort": self.effort, "verbosity": self.verbosity, "hints": True}
        values |= {"pdf": self.endpoint.pdf_part, "cap_field": self.endpoint.cap_field}
        values["cap"] = self.max_tokens or values["cap"]
        if self.temperature is not None:
            values["temperature"] = self.temperature
        # A top_p of 0 is greedy, which would undo any temperature above 0.
        if values["top_p"] == 0 and (values["temperature"] or not self.endpoint.takes_top_p_zero):
            values["top_p"] = None
        values |= dict.fromkeys(self.traits.omit) | fixes
        if "budget" in fixes:
            values["cap"] = min(fixes["budget"], values["cap"] or fixes["budget"])
        return values

    def cap(self, fixes: Fixes) -> int:
        """The most tokens that a reply can have."""
        return self.values(fixes)["cap"] or self.max_tokens or self.paper(fixes)["cap"]

    def learn(self, fixes: Fixes) -> None:
        """Start every later call from the first request that worked."""
        if self.learnt is None:
            self.learnt = {name: value for name, value in fixes.items() if name != "budget"}

    def more_room(self, reply: Reply) -> Fixes | None:
        """The next larger cap for a judge that was cut off before its verdict."""
        if self.role != "judge" or self.max_tokens or not reply.cut or reply.verdict is not None:
            return None
        if self.cap(reply.fixes) < SHORT_CAP:
            return {"cap": SHORT_CAP}
        if not reply.text.strip() and not self.reasons(reply.fixes):
            return {"think": True, "cap": CAPS["judge", True]}
        return None

    def remedy(self, failure: Failure, fixes: Fixes, has_pdf: bool) -> Fixes | None:
        """A change that may get past a refusal. Each one only moves forward, so a search ends."""
        values, cap, message = self.values(fixes), self.cap(fixes), failure.message.lower()
        if failure.is_transient:  # some servers answer a top_p of 0 with a 500
            return {"top_p": None} if values["top_p"] == 0 and "top_p" in message else None
        for name, words in DISPENSABLE.items():
            if values[name] is not None and re.search(words, message) and (name != "pdf" or has_pdf):
                # A model that lacks just this level would run at another one, under the wrong name.
                wrong_level = name in ("effort", "verbosity") and re.search(rf"\b{values[name]}\b", message)
                return None if wrong_level else {name: None}
        if re.search("context.(length|window|size)|max_model_len", message):
            if "budget" in fixes:  # the cost limit needs some cap
                return {"budget": cap // 2} if cap > 2000 else None
            return {"cap": None} if values["cap"] and cap > SHORT_CAP and not self.max_tokens else None
        if re.search("max_(completion_|output_|new_)?tokens", message):
            if "cap_field" not in fixes and re.search("unsupported|not supported|unknown|unrecog|extra", message):
                return {"cap_field": "max_completion_tokens" if values["cap_field"] == "max_tokens" else "max_tokens"}
            if cap < SHORT_CAP:
                return {"cap": SHORT_CAP}
            if cap == SHORT_CAP:
                return self.more_room(Reply(cut=True, fixes=fixes))
            limits = [n for n in map(int, NUMBER.findall(message.replace(",", ""))) if 1000 <= n < cap]
            return {"cap": max(limits, default=cap // 2)} if cap > 2000 else None
        # The usual cause of a refusal that names nothing.
        return {"top_p": None} if values["top_p"] == 0 and self.learnt is None else None

    def departures(self, fixes: Fixes) -> list[str]:
        paper, values = self.paper(fixes), self.values(fixes)
        found = []
        if "think" in fixes:
            found.append("The model thinks before it answers, so it got the paper's settings for reasoning models.")
        if "budget" in fixes:
            found.append("The output cap was lowered to what the cost limit could pay for; no cut reply was used.")
        for name, label in (("temperature", "temperature"), ("top_p", "top_p"), ("cap", "the output cap")):
            if values[name] != paper[name] and not (name == "cap" and "budget" in fixes):
                sent = "left to the endpoint" if values[name] is None else values[name]
                found.append(f"The paper sets {label} to {paper[name]}; here it was {sent}.")
        for name in ("effort", "verbosity"):
            if getattr(self, name) and not values[name]:
                found.append(f"The endpoint refused the {name} setting, so the model ran at its default.")
        if values["cap_field"] != self.endpoint.cap_field:
            found.append(f"The endpoint refused {self.endpoint.cap_field}, so the cap went as {values['cap_field']}.")
        return found
