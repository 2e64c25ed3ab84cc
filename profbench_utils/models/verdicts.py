"""From pairs to a judge's calls, and from their replies to verdicts."""

import re
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from profbench_utils.client import signals
from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price
from profbench_utils.client.endpoints import Endpoint
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.options import Options
from profbench_utils.client.protocol import Settings
from profbench_utils.client.provenance import provenance, usage
from profbench_utils.client.runs import obtain
from profbench_utils.client.summary import INTERRUPTED, Summary
from profbench_utils.errors import InputError, log
from profbench_utils.models.names import experiment, separate_run
from profbench_utils.study.plans import needs_high_effort
from profbench_utils.study.schema import PAIR, USAGE, Record, conform, is_current
from profbench_utils.study.store import check_name, read_run

_QUESTION = "Response:\n\n{response}\n\nEvaluate whether the response above satisfies this criterion: {criterion}. "
TEMPLATES = {
    "yes-no": _QUESTION + "Only answer Yes or No.",
    "true-false": _QUESTION + "Only answer True or False.",
    "1-0": _QUESTION + "Only answer 1 or 0.",
}
NO_VERDICT = "The reply holds no verdict."
NO_ROOM = "The model used up its output cap before giving a verdict."
REFUSED = "The endpoint or the model refused the prompt."
EMPTY_REPORT = "The report is empty, so no call was made."
OTHER_PROMPT = "The prompt is not the paper's."
IDENTITY = [*PAIR, "fingerprint"]

Graded = tuple[Summary, Record, pd.DataFrame]
Save = Callable[[Record, pd.DataFrame], None]


def is_local(model: str) -> bool:
    return model == "local" or model.startswith("local:")


def held_rows(path: Path, pairs: pd.DataFrame, name: str) -> tuple[Record, pd.DataFrame]:
    """A judge's record, and for each pair the row that the study holds for today's texts."""
    record, rows = read_run(path, "judge", name)
    held = pairs[IDENTITY].merge(rows.rename(columns={"fingerprint": "then"}), how="left", on=PAIR)
    held = held.set_index(pairs.index)
    fresh = is_current(held.pop("then"), held["fingerprint"])
    return record, pairs[IDENTITY].join(held.loc[fresh].drop(columns=IDENTITY))


def grade_pairs(
    path: Path, pairs: pd.DataFrame, name: str, settings: Record, options: Options, save: Save | None = None
) -> Graded:
    """One judge's row for each pair. Raw replies are stored; a local judge has none, so it calls `save` as it goes."""
    no_text = pairs["response"].isna() | pairs["criterion"].isna()
    empty = ~no_text & pairs["response"].map(cache(str.strip), na_action="ignore").eq("")
    free = dict.fromkeys(USAGE, 0)
    asked = pairs[~(no_text | empty)]
    if is_local(settings["model"]):
        summary, record, rows = _grade_locally(path, asked, name, settings, options, save)
    else:
        summary, record, rows = _grade_remotely(path, asked, name, settings, options)
    parts = [
        rows,
        pairs.loc[no_text, IDENTITY].assign(note="The study holds no text for this pair."),
        pairs.loc[empty, IDENTITY].assign(verdict=False, note=EMPTY_REPORT, **free),
    ]
    if empty.any():
        summary.notes.append(f"{empty.sum():,} pairs are No without a call, since their report is empty.")
    return summary, record, pd.concat([conform("verdicts", part) for part in parts], ignore_index=True)


def _grade_locally(
    path: Path, pairs: pd.DataFrame, name: str, settings: Record, options: Options, save: Save | None
) -> Graded:
    record, held = held_rows(path, pairs, name)
    if record.get("settings", {}).get("model") != settings["model"]:
        check_name(path, "judge", name, settings)
    done = held["verdict"].notna()
    summary = Summary(name, cached=int(done.sum()), dry_run=options.dry_run)
    if options.dry_run or done.all():
        summary.notes.append(f"{(~done).sum():,} pairs to judge in this process.")
        return summary, record, held
    from profbench_utils.local.judge import judge_locally  # slow to import

    parts = [held[done]]
    try:
        with signals.caught():
            for record, rows in judge_locally(pairs[~done], settings["model"]):
                parts.append(rows)
                if save:
                    save(record, rows)
    except KeyboardInterrupt:
        if len(parts) == 1:
            raise
        summary.stopped = INTERRUPTED
    judged = pd.concat(parts)
    summary.notes.append(f"{len(judged) - done.sum():,} pairs judged in this process.")
    return summary, record, pd.concat([judged, pairs[IDENTITY].drop(judged.index).assign(note="Not asked yet.")])


def _grade_remotely(path: Path, pairs: pd.DataFrame, name: str, settings: Record, options: Options) -> Graded:
    earlier, held = held_rows(path, pairs, name)
    endpoint, price = options.find(settings["model"], earlier)
    if "{prompt}" in settings["template"] and pairs["prompt"].isna().any():
        raise InputError("The template uses {prompt}, but the study holds no prompt for some tasks.")
    ways = judge_settings(settings, endpoint, always_room=options.is_offline)
    run = separate_run(path, "judge", name, settings, ways)
    calls = judge_calls(pairs, settings["template"], [replace(way, run=run) for way in ways])
    # A result whose raw reply is not at hand, as in a study copied without its cache, stays as it is.
    stays = held["verdict"].notna() | held["note"].isin(
        [] if options.retry_unscored else [NO_VERDICT, NO_ROOM, REFUSED]
    )
    if stays.any():
        with Cache(path, create=False) as stored:
            known = stored.texts({call.settings.key for call in calls})
        replies = zip((call.key for call in calls), held["reply"].fillna(""), strict=True)
        stays &= pd.Series([reply not in known for reply in replies], held.index)
    calls = [call for call, stay in zip(calls, stays, strict=True) if not stay]
    summary = obtain(path, name, calls, price, options, experiment("judge", settings))
    summary.cached += int(stays.sum())
    record = provenance(calls, endpoint, price, earlier)
    record["settings"] = settings
    if settings["template"] != TEMPLATES["yes-no"]:
        record["departures"].append(OTHER_PROMPT)
    if calls and settings["effort"] and not options.dry_run:
        record["thinking"] = _thinking_by_effort(path, calls[0].settings, summary)
    rows = pd.DataFrame([verdict_row(call, price) for call in calls], pairs.index[~stays])
    return summary, record, pd.concat([held[stays], pairs.loc[~stays, IDENTITY].join(rows)])


def withdrawn_rows(path: Path, pairs: pd.DataFrame, name: str, record: Record, options: Options) -> pd.DataFrame:
    """A gap for each of these pairs whose stored verdict came from a reply that can no longer be trusted."""
    settings, (_, held) = record["settings"], held_rows(path, pairs, name)
    pairs = pairs[held["verdict"].notna()]
    endpoint, price = options.find(settings["model"], record)
    ways = [replace(way, run=record.get("run")) for way in judge_settings(settings, endpoint, always_room=False)]
    calls = judge_calls(pairs, settings["template"], ways)
    with Cache(path, create=False) as stored:
        asked = Ledger(stored, price, options, calls).calls
    rows = pd.DataFrame([verdict_row(asked[call.key], price) for call in calls], pairs.index)
    rows = conform("verdicts", pairs[IDENTITY].join(rows))
    return rows[rows["verdict"].isna() & rows["reply"].notna()]


def judge_settings(settings: Record, endpoint: Endpoint, always_room: bool) -> list[Settings]:
    """The one way in which a judge is called or, for the adaptive judge, the low and the high one."""
    efforts = ["low", "high"] if settings["effort"] == "adaptive" else [settings["effort"]]
    chosen: Record = {key: settings.get(key) for key in ("max_tokens", "temperature", "provider", "extra_body")}
    return [Settings("judge", settings["model"], endpoint, e, always_room=always_room, **chosen) for e in efforts]


def judge_calls(pairs: pd.DataFrame, template: str, ways: list[Settings]) -> list[Call]:
    is_hard = needs_high_effort(pairs) if len(ways) > 1 else [False] * len(pairs)

    def fill(text: str, response: str, prompt: str, criterion: str = "") -> str:
        """In one pass, so that braces in a report are never taken for a placeholder."""
        values = {"{response}": response, "{prompt}": prompt, "{criterion}": criterion}
        return re.sub("{response}|{prompt}|{criterion}", lambda found: values[found[0]], text)

    split, fill_once = template.index("{criterion}"), cache(fill)
    texts = pairs[["response", "prompt", "criterion", "sample"]].fillna("").itertuples(index=False)
    return [
        Call(ways[hard], fill_once(template[:split], *row[:2]), fill(template[split:], *row[:3]), row.sample)
        for hard, row in zip(is_hard, texts, strict=True)
    ]


def verdict_row(call: Call, price: Price) -> Record:
    answer = call.answer()
    if not answer:
        return {"note": call.why_unanswered()} | usage(call.replies, price)
    verdict, note = call.verdict(), None
    if not call.is_done():
        verdict, note = None, call.note or "The reply needs more room, which the next run gives it."
    elif answer.refused:
        note = REFUSED
    elif verdict is None:
        note = NO_ROOM if answer.cut else NO_VERDICT
    return {"verdict": verdict, "reply": answer.text, "note": note} | usage(call.replies, price)


def _thinking_by_effort(path: Path, settings: Settings, summary: Summary) -> list[Record]:
    """Mean reasoning tokens by effort and host, with a warning where effort seems to be ignored."""
    counts: dict[tuple[str, str], list[int]] = {}
    with Cache(path, create=False) as stored:
        for effort in {str(settings.effort), "low", "high"}:
            for _, reply in stored.replies(replace(settings, effort=effort).key):
                if reply.tokens_out and not reply.failure:
                    tokens = reply.tokens_reasoning or reply.tokens_out  # many servers count thinking only as output
                    counts.setdefault((effort, reply.provider or ""), []).append(tokens)
    means = {key: round(statistics.fmean(tokens), 1) for key, tokens in sorted(counts.items())}
    for (effort, host), high in means.items():
        if effort == "high" and (low := means.get(("low", host))):
            where = f" at {host}" if host else ""
            text = f"Reasoning tokens a call{where}: {low:,.0f} at low effort, {high:,.0f} at high."
            summary.notes.append(text)
            if high < 1.25 * low:
                log.warning(f"{text} High is hardly more, so the endpoint may be ignoring the effort setting.")
    return [{"effort": effort, "provider": host or None, "tokens": mean} for (effort, host), mean in means.items()]
