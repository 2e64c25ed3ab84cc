"""One question to a model: its request, the replies that it has had, and whether to ask again."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from profbench_utils.client.documents import Document
from profbench_utils.client.protocol import EFFORTS, Settings, digest
from profbench_utils.client.replies import Fixes, Reply

CHARACTERS_PER_TOKEN = 3.2  # ProfBench's judge prompts, by Table 2
PDF_PAGE_TOKENS = 1000  # the page image, which is billed beside its text
SEARCH_TOKENS = 240_000  # o3's mean in Table 4
SMALLEST_CUT = 256  # tokens. No context leaves less of a prompt, so a lower count is a placeholder
EMPTY = "The reply was empty."


@dataclass(slots=True, eq=False)
class Call:
    settings: Settings
    prefix: str  # the start of the prompt, which a judge's calls on one report share
    rest: str = ""
    sample: int = 0
    documents: Sequence[Document] = ()
    history: Sequence[dict[str, Any]] = ()  # earlier turns of a conversation
    key: str = field(init=False)
    replies: list[Reply] = field(default_factory=list, init=False)
    note: str | None = field(default=None, init=False)  # why this run got no reply

    def __post_init__(self) -> None:
        files = [(document.name, document.checksum) for document in self.documents]
        self.key = digest(self.settings.key, self.prefix + self.rest, self.sample, files, list(self.history))

    def native(self, fixes: Fixes) -> list[Document]:
        """The documents that go as files."""
        return [document for document in self.documents if document.is_pdf and self.settings.values(fixes)["pdf"]]

    def text(self, fixes: Fixes) -> str:
        native = self.native(fixes)
        return "".join(d.as_text() for d in self.documents if d not in native) + self.prefix + self.rest

    def request(self, fixes: Fixes) -> tuple[str, dict[str, Any]]:
        """The path to post to, and the body."""
        settings, endpoint, values = self.settings, self.settings.endpoint, self.settings.values(fixes)
        body: dict[str, Any] = {"model": settings.model}
        content: Any = self.text(fixes)
        if files := [document.as_part(values["pdf"]) for document in self.native(fixes)]:
            content = [*files, {"type": "text", "text": content}]
        if values["hints"] and self.prefix and self.rest:
            if endpoint.affinity_field:
                body[endpoint.affinity_field] = digest(settings.key, self.prefix)
            if mark := settings.traits.cache_mark:
                content = [{"type": "text", "text": self.prefix, **mark}, {"type": "text", "text": self.rest}]
                body |= settings.traits.cache_options
        messages = [*self.history, {"role": "user", "content": content}]
        body |= {"temperature": values["temperature"], "top_p": values["top_p"]}
        effort, verbosity = values["effort"], values["verbosity"]
        if settings.search and endpoint.search == "responses":
            body |= {"input": messages, "max_output_tokens": values["cap"], "tools": [{"type": "web_search"}]}
            body |= {"reasoning": effort and {"effort": effort}, "text": verbosity and {"verbosity": verbosity}}
            return "/responses", _without_nulls(body)
        body |= {"messages": messages, values["cap_field"]: values["cap"], "verbosity": verbosity}
        if effort and endpoint.effort_as == "thinking":
            budget = max(1024, int(EFFORTS[effort] * settings.cap(fixes)))
            body["thinking"] = (
                {"type": "enabled", "budget_tokens": budget} if effort != "none" else {"type": "disabled"}
            )
        else:
            body["reasoning_effort"] = effort
        if effort and endpoint.effort_as == "template":
            body["chat_template_kwargs"] = {"reasoning_effort": effort}
        if settings.search:  # Exa is the engine that the paper's runs got from OpenRouter
            body["tools"] = [{"type": "openrouter:web_search", "parameters": {"engine": "exa"}}]
        if settings.provider:
            body["provider"] = {"order": [settings.provider], "allow_fallbacks": False}
        body["plugins"] = endpoint.plugins + (endpoint.pdf_plugins if files else []) or None
        return "/chat/completions", _without_nulls(body)

    def tokens_in(self, fixes: Fixes) -> tuple[int, int]:
        """The prompt's likely size in tokens, and its most."""
        pages = [page for document in self.native(fixes) for page in document.pages]
        text = "".join([self.text(fixes), *pages, *(str(turn["content"]) for turn in self.history)]).encode()
        symbols = len(text.translate(None, (string.ascii_letters + " ").encode()))  # at worst a token each
        unseen = len(pages) * PDF_PAGE_TOKENS + self.settings.search * SEARCH_TOKENS
        return int(len(text) / CHARACTERS_PER_TOKEN) + unseen, symbols + (len(text) - symbols) // 3 + 100 + 3 * unseen

    def fault(self, reply: Reply) -> str | None:
        """Why a reply is no answer to this question."""
        if reply.failure:
            return str(reply.failure)
        if reply.tokens_in and _was_cut_short(self.text(reply.fixes), reply.tokens_in):
            return (
                f"The server read only {reply.tokens_in:,} tokens of a longer prompt. Raise its context length "
                "(OLLAMA_CONTEXT_LENGTH in Ollama, --ctx-size in llama.cpp) and run again."
            )
        if reply.cut and "budget" in reply.fixes:
            return "The cost limit left too little room for the reply."
        if self.settings.role == "judge" and not (reply.text.strip() or reply.cut or reply.refused):
            return EMPTY
        return None

    def answer(self) -> Reply | None:
        """The first reply with a verdict, or else the last sound one. For a report, the first sound one."""
        sound = [reply for reply in self.replies if not self.fault(reply)]
        if self.settings.role == "generator":
            return sound[0] if sound else None
        return next((r for r in sound if r.verdict is not None), sound[-1] if sound else None)

    def is_done(self) -> bool:
        answer = self.answer()
        return answer is not None and not self.settings.more_room(answer)

    def lacks_verdict(self) -> bool:
        return all(reply.verdict is None or self.fault(reply) for reply in self.replies)

    def why_unanswered(self) -> str:
        return self.note or (self.replies and self.fault(self.replies[-1])) or "Not asked yet."

    def next_fixes(self) -> Fixes:
        """Follows from stored replies alone, so a restart sends what an unbroken run would have."""
        answer = self.answer()
        room = answer and self.settings.more_room(answer)
        return (self.settings.learnt or {}) | (answer.fixes | room if answer and room else {})


def _without_nulls(body: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if value is not None}


def _was_cut_short(prompt: str, tokens_read: int) -> bool:
    if not SMALLEST_CUT <= tokens_read <= len(prompt) / 5:
        return False
    # A tokenizer needs about a token or more for each of these pieces, and few contexts are under 2,048 tokens.
    pieces = _pieces(prompt[: len(prompt) // 1000 * 1000])
    return pieces > 1800 and tokens_read < 0.7 * pieces


@lru_cache(maxsize=64)
def _pieces(text: str) -> int:
    return len(re.findall(r"[^\W\d_]{1,10}|\d{1,3}|[^\w\s]+", text))
