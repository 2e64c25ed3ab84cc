"""Where a model is served, which key may go there, and what is known about both."""

import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from profbench_utils.errors import InputError

KNOWLEDGE = tomllib.loads(Path(__file__).with_name("endpoints.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Endpoint:
    name: str
    url: str | None = None
    key_env: str | None = None  # the variable that holds the key
    catalogue: str | None = None  # the provider's name in genai-prices
    concurrency: int = 4  # calls in flight at the start
    cap_field: str = "max_tokens"
    takes_top_p_zero: bool = True
    effort_as: str | None = None  # a "thinking" budget, or also a chat "template" argument
    affinity_field: str | None = None  # steers calls with one prefix to one cache
    pdf_part: str | None = None  # the type of message part that carries a PDF
    search: str | None = None  # through the "responses" API or a chat "tool"
    batch: bool = True
    plugins: list[dict[str, Any]] = field(default_factory=list)
    pdf_plugins: list[dict[str, Any]] = field(default_factory=list)

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not key:
            raise InputError(f"{self.url} needs a key: set the environment variable {self.key_env}.")
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(f"{self.key_env} holds spaces or characters that no key has.")
        return key


@dataclass(frozen=True)
class Traits:
    home: str | None = None  # the endpoint that serves the model when no other is named
    reasons: bool = False  # thinks even when no effort is asked for
    omit: list[str] = field(default_factory=list)  # refused or ignored request fields
    report_temperature: float | None = None  # the paper's exceptions when generating
    effort_is_share_of_cap: bool = False
    cache_mark: dict[str, Any] = field(default_factory=dict)  # goes on the part of a prompt to cache
    cache_options: dict[str, Any] = field(default_factory=dict)


def traits(model: str, endpoint: str | None = None) -> Traits:
    found: dict[str, Any] = {}
    for entry in KNOWLEDGE["models"]:
        if re.search(entry["pattern"], model, re.IGNORECASE) and entry.get("endpoint", endpoint) == endpoint:
            found |= {name: value for name, value in entry.items() if name not in ("pattern", "endpoint")}
    return Traits(**found)


def clean_url(url: str) -> str:
    """The address as it is stored. Errors never repeat it, since it may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--base-url must look like http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("--base-url is stored, so it may hold no password or query. Name a key with --api-key-env.")
    return parts.geturl().rstrip("/")


def find_endpoint(model: str, name: str | None, base_url: str | None, key_env: str | None, offline: bool) -> Endpoint:
    """The endpoint that the options name, or else the model's own provider. An `offline` one needs no address."""
    known = KNOWLEDGE["endpoints"]
    if key_env and not re.fullmatch(r"[A-Za-z_]\w{0,39}", key_env):
        raise InputError("--api-key-env takes the name of an environment variable, not the key itself.")
    if name is None and base_url:
        name = next((n for n, entry in known.items() if entry.get("url") == base_url), None)
    if name is None:
        name = "vllm" if offline else "generic" if base_url else traits(model).home
    if name is None:
        raise InputError(f"Who serves {model}? Give --base-url or --endpoint, or write vendor/model for OpenRouter.")
    if name not in known:
        raise InputError(f"Unknown endpoint {name}. Choose from {', '.join(known)}.")
    endpoint = Endpoint(name, **known[name])
    if base_url:
        return replace(endpoint, url=base_url, key_env=key_env)
    if not endpoint.url and not offline:
        raise InputError(f"--endpoint {name} needs --base-url.")
    if name == "openai" and os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", endpoint.url):
        # The key beside that variable belongs to some other host.
        raise InputError("OPENAI_BASE_URL is set. Unset it, or name the address with --base-url and --api-key-env.")
    return replace(endpoint, key_env=key_env or endpoint.key_env)
