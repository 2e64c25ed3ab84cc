"""What is recorded beside a run's results: usage, who answered, and departures from the paper."""

import re
from collections.abc import Sequence
from typing import Any

from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price, total
from profbench_utils.client.endpoints import Endpoint
from profbench_utils.client.replies import Reply
from profbench_utils.study.schema import USAGE, Record


def usage(replies: Sequence[Reply], price: Price) -> dict[str, Any]:
    """The usage columns for all the replies to one call, the unusable ones too."""
    if not replies:
        return {}
    sums = {name: total(getattr(reply, name) for reply in replies) for name in USAGE if name != "cost_usd"}
    return sums | {"cost_usd": total(map(price.cost, replies))}


def provenance(calls: Sequence[Call], endpoint: Endpoint, price: Price, earlier: Record) -> Record:
    """A run's record, less its settings."""
    hosts, models = set(earlier.get("providers", [])), set(earlier.get("answered_by", []))
    for call in calls:
        hosts.update(reply.provider for reply in call.replies if reply.provider)
        models.update(reply.model for reply in call.sound if reply.model)
    record = earlier | {"endpoint": endpoint.name, "providers": sorted(hosts), "price": price.describe()}
    if endpoint.safe_key_env or not endpoint.key_env:
        record["api_key_env"] = endpoint.safe_key_env
    if calls and calls[0].settings.run:
        record["run"] = calls[0].settings.run
    if models:
        record["answered_by"] = sorted(models)
    record["departures"] = _departures(calls, sorted(hosts), sorted(models))
    return record


def _departures(calls: Sequence[Call], hosts: list[str], models: list[str]) -> list[str]:
    """How the answers in use departed from the paper's protocol, or from what was asked for."""
    answers = [(call.settings, answer) for call in calls if (answer := call.answer())]
    ways = {(settings, str(answer.fixes)): answer.fixes for settings, answer in answers}
    found = {text for (settings, _), fixes in ways.items() for text in settings.departures(fixes)}
    if any(answer.ending_is_inferred for _, answer in answers):
        found.add("The endpoint gave no finish reason, so a reply counts as whole unless it used its output cap.")
    if len(hosts) > 1:
        found.add(f"Several hosts served the model ({', '.join(hosts)}), and hosts differ; --provider pins one.")
    if calls and models and {_undated(model) for model in models} != {_undated(calls[0].settings.model)}:
        found.add(f"{calls[0].settings.model} was asked for, and the replies came from {', '.join(models)}.")
    elif len(models) > 1:
        found.add(f"Several versions of the model answered: {', '.join(models)}.")
    return sorted(found)


def _undated(model: str) -> str:
    """A provider answers for an alias with the dated snapshot behind it."""
    return re.sub(r"^.*/|-(\d{4}-\d\d-\d\d|\d{8})$|:latest$", "", model.lower())
