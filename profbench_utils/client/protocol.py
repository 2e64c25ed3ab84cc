"""The paper's settings, what a model's replies show about them, and the departures that result."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from profbench_utils.client.endpoints import Endpoint, Traits, traits
from profbench_utils.client.replies import Fixes, Reply
from profbench_utils.errors import InputError
from profbench_utils.study.reply_text import answers_first, opening_misleads

# Each level's share of the output cap, where effort has to be sent as a thinking budget.
EFFORTS = {"none": 0, "minimal": 0.1, "low": 0.2, "medium": 0.5, "high": 0.8, "xhigh": 0.95, "max": 0.95}
CAPS = {("judge", False): 1, ("judge", True): 32_768, ("generator", False): 32_000, ("generator", True): 64_000}
SHORT_CAP = 16  # the least that some endpoints take
ROOM = 2048  # tokens, for a judge to give its reasons
CHECKS = 5  # calls that get that room before a judge is trusted to answer in its first token
ONE_CALLS_OWN = ("budget", "context", "check", "room")  # fixes that say nothing about the next call
DIGEST_LENGTH = 32
MISLEADS = "The judge's first token was not always its verdict, so it got room to finish its reply."


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


@dataclass
class Evidence:
    """What the replies to one way of calling a model have shown."""

    fixes: Fixes | None = None  # of the first request that worked
    replies: int = 0
    has_verdict: bool = False
    may_think: bool = False
    checks_passed: int = 0
    explains: bool = False  # some checked reply's first token was not its only verdict
    misleads: bool = False  # nor did it even open with its verdict, so no reply that was cut short can be trusted
    longest_check: int = 0  # tokens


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
    extra_body: dict[str, Any] | None = None
    run: str | None = None  # keeps a second run's replies apart from those of the first with these settings
    always_room: bool = False  # where a round of checks cannot be waited for
    caller: str = "study"  # or "grade", whose texts may be nothing like those of a study that shares its cache
    seen: Evidence = field(default_factory=Evidence, init=False)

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
        key = digest(self.role, self.endpoint.url, self.model, *asked)
        return digest(key, self.extra_body, self.run) if self.extra_body or self.run else key

    @cached_property
    def traits(self) -> Traits:
        return traits(self.model, self.endpoint.name)

    @property
    def cap_sets_effort(self) -> bool:
        """The effort goes as a share of the output cap, so a lower cap would be another judge."""
        return bool(self.effort) and (self.traits.effort_is_share_of_cap or self.endpoint.effort_as == "thinking")

    def reasons(self, fixes: Fixes) -> bool:
        return "think" in fixes or (self.effort != "none" if self.effort else bool(self.traits.reasons))

    def paper(self, fixes: Fixes) -> dict[str, Any]:
        reasons = self.reasons(fixes)
        temperature = 0.6 if reasons else 0
        if self.role == "generator" and self.traits.report_temperature:
            temperature = self.traits.report_temperature
        return {"temperature": temperature, "top_p": 0.95 if reasons else 0, "cap": CAPS[self.role, reasons]}

    def values(self, fixes: Fixes) -> dict[str, Any]:
        """The values to send; None leaves a field out.

        Most fixes replace the value of their name. "think" stands for the reasoning settings, "check" and "room" for
        the cap ROOM, and "budget" is the most tokens that the cost limit can pay for.
        """
        values = self.paper(fixes) | {"effort": self.effort, "verbosity": self.verbosity, "hints": True}
        values |= {"pdf": self.endpoint.pdf_part, "cap_field": self.endpoint.cap_field, "stream_usage": True}
        values["cap"] = self._planned_cap(fixes)
        # A gateway gives up on a long reply that it hears nothing of.
        values["stream"] = self.role == "generator" or self._planned_cap(fixes) > ROOM or None
        if self.temperature is not None:
            values["temperature"] = self.temperature
        # A top_p of 0 is greedy, which would undo any temperature above 0.
        if values["top_p"] == 0 and (values["temperature"] or not self.endpoint.takes_top_p_zero):
            values["top_p"] = None
        values |= dict.fromkeys(self.traits.omit) | fixes
        if "budget" in fixes:
            values["cap"] = min(fixes["budget"], values["cap"] or fixes["budget"])
        return values

    def _planned_cap(self, fixes: Fixes) -> int:
        if "check" in fixes or "room" in fixes:
            return ROOM
        return self.max_tokens or CAPS[self.role, self.reasons(fixes)]

    def cap(self, fixes: Fixes) -> int:
        """The most tokens that a reply can have."""
        return self.values(fixes)["cap"] or self._planned_cap(fixes)

    def first_fixes(self) -> Fixes:
        """How a call is first sent, given the replies so far."""
        fixes = self.seen.fixes or {}
        if not self._cuts_short(fixes):
            return fixes
        if self.seen.misleads:
            return fixes if self.max_tokens else _with(fixes, "room")
        if self.checks_left or ((self.always_room or self.seen.explains) and not self.max_tokens):
            return _with(fixes, "check") | {"check": self.caller}
        return fixes

    def _cuts_short(self, fixes: Fixes) -> bool:
        """The request leaves a judge no room to explain itself."""
        return self.role == "judge" and not self.reasons(fixes) and self._planned_cap(fixes) < ROOM

    @property
    def checks_left(self) -> int:
        if self.seen.explains or self.always_room or not self._cuts_short(self.seen.fixes or {}):
            return 0
        return max(0, CHECKS - self.seen.checks_passed)

    def verdict(self, reply: Reply) -> bool | None:
        """A reply that was cut off has reached no conclusion, unless its judge is one that answers first."""
        if reply.cut:
            is_unfinished = len(reply.text.split()) > 1
            if self._cuts_short(reply.fixes):
                is_unfinished = self.seen.misleads or (self.seen.explains and is_unfinished)
            if is_unfinished:
                return None
        return reply.verdict

    def larger(self, fixes: Fixes) -> Fixes | None:
        """The next step of a judge's cap: from one token to room for its reasons, and on to room for thinking."""
        if self.role != "judge" or self.max_tokens or self.reasons(fixes):
            return None
        if self._cuts_short(fixes):
            return _with(fixes, "room")
        return None if self.traits.reasons is False else _with(fixes, "think")

    def more_room(self, reply: Reply) -> Fixes | None:
        """How to ask again, if the judge was cut off before its verdict or turns out to be one that thinks."""
        thinks = "check" in reply.fixes and reply.thought and not reply.refused
        if not thinks and not (reply.cut and self.verdict(reply) is None):
            return None
        fixes = self.larger(reply.fixes)
        if fixes and "think" in fixes and reply.text.strip() and not reply.thought:
            fixes["think"] = "perhaps"  # thinking whose opening tag was in the prompt, or just a very long reply
        return fixes

    def learn(self, reply: Reply, is_own: bool) -> None:
        """Take in a sound reply. Stored ones pass through here too, so a restart knows what an unbroken run would.

        Only checks on the run's own texts earn trust, but one that failed on any of a study's reports forfeits it.
        """
        seen, has_verdict = self.seen, self.role == "judge" and self.verdict(reply) is not None
        seen.replies += 1
        if reply.refused:
            return
        seen.has_verdict |= has_verdict
        seen.may_think |= reply.may_have_thought
        needs_room = self.more_room(reply) is not None
        if "check" in reply.fixes and (is_own or reply.fixes["check"] != "grade"):
            self._check(reply, is_own, has_verdict, needs_room)
        if needs_room:
            return
        if seen.fixes is None:
            seen.fixes = _for_other_calls(reply)
        elif reply.fixes.get("cap") == SHORT_CAP:  # the endpoint's least, which no check can show
            seen.fixes["cap"] = SHORT_CAP

    def _check(self, reply: Reply, is_own: bool, has_verdict: bool, needs_room: bool) -> None:
        seen, content = self.seen, reply.content.lstrip(" ")
        seen.longest_check = max(seen.longest_check, reply.tokens_out or 0)
        if has_verdict and not reply.thought and answers_first(content):
            seen.checks_passed += is_own
        else:
            seen.misleads |= needs_room or opening_misleads(content)
            seen.explains |= has_verdict or seen.misleads

    def departures(self, fixes: Fixes) -> list[str]:
        paper, values = self.paper(fixes), self.values(fixes)
        found, labels = [], {"temperature": "temperature", "top_p": "top_p", "cap": "the output cap"}
        if fixes.get("think") == "perhaps":
            found.append(f"A reply that ran past {ROOM:,} tokens was asked for again with the reasoning settings.")
        elif "think" in fixes:
            found.append("The model thinks before it answers, so it got the paper's settings for reasoning models.")
        if "check" in fixes or "room" in fixes:
            del labels["cap"]  # a check that passes gives the verdict that one token would have
            if self.seen.misleads:
                found.append(MISLEADS)
            elif self.seen.explains:
                found.append("The judge repeats or marks up its verdict, so it got room to finish its reply.")
            elif "room" in fixes:
                found.append("Where the judge's first token was no verdict, it was asked again with room to finish.")
        elif "budget" in fixes:
            del labels["cap"]
            found.append("The output cap was lowered to what the cost limit could pay for; no cut reply was used.")
        for name, label in labels.items():
            if values[name] != paper[name]:
                sent = "left to the endpoint" if values[name] is None else values[name]
                found.append(f"The paper sets {label} to {paper[name]}; here it was {sent}.")
        for name in ("effort", "verbosity"):
            if getattr(self, name) and not values[name]:
                found.append(f"The endpoint refused the {name} setting, so the model ran at its default.")
        if self.effort not in (None, "none", "minimal") and self.seen.replies >= CHECKS and not self.seen.may_think:
            found.append(f"No reply at {self.effort} effort shows any thinking.")
        if values["cap_field"] != self.endpoint.cap_field:
            found.append(f"The endpoint refused {self.endpoint.cap_field}, so the cap went as {values['cap_field']}.")
        if self.extra_body:
            found.append(f"Each request also carried {json.dumps(self.extra_body, sort_keys=True)}.")
        return found


def _for_other_calls(reply: Reply) -> Fixes:
    fixes = _without(reply.fixes, *ONE_CALLS_OWN)
    was_only_long = fixes.get("think") == "perhaps" and not reply.thought
    if "check" in reply.fixes or "room" in reply.fixes or was_only_long:
        return _without(fixes, "cap", "think")
    return fixes | {"think": True} if "think" in fixes else fixes


def _without(fixes: Fixes, *names: str) -> Fixes:
    return {name: value for name, value in fixes.items() if name not in names}


def _with(fixes: Fixes, step: str) -> Fixes:
    """The same request at another step of the cap."""
    return _without(fixes, *ONE_CALLS_OWN, "cap") | {step: True}
