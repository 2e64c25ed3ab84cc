"""Sample reports for a study's tasks."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price
from profbench_utils.client.documents import task_documents
from profbench_utils.client.options import Options
from profbench_utils.client.protocol import Settings
from profbench_utils.client.runs import departures, obtain, provenance, usage
from profbench_utils.client.summary import Summary
from profbench_utils.errors import InputError, log, some
from profbench_utils.paths import DATA
from profbench_utils.readers.allocation_files import read_allocation
from profbench_utils.study.schema import Record, Study
from profbench_utils.study.store import check_name, read_study, save_reports

CONTEXTS = ("none", "documents", "search")
MOST_SAMPLES = 1000


def generate(
    study_path: Path | str,
    model: str,
    *,
    samples: int | str | Path | None = None,
    context: str = "none",
    effort: str | None = None,
    verbosity: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    name: str | None = None,
    **options: Any,
) -> Summary:
    """Obtain each planned report that the study lacks. `options` are those of Options.

    `samples` is a number for every task, "lite" or an allocation file; by default "lite" on ProfBench, else 1.
    Raises RunStopped, after saving, if the run ends early.
    """
    path, how, context = Path(study_path), Options(**options), context or "none"
    effort, verbosity = effort or None, verbosity or None
    if context not in CONTEXTS:
        raise InputError(f"--context is one of {', '.join(CONTEXTS)}.")
    study = read_study(path, verdicts=False)
    parts = [model, effort, verbosity and f"verbosity-{verbosity}", context != "none" and context]
    name = name or "-".join(str(part) for part in parts if part)
    chosen: Record = {"effort": effort, "verbosity": verbosity, "max_tokens": max_tokens, "temperature": temperature}
    asked = how.address(model) | chosen | {"context": context}
    check_name(path, "generator", name, asked)
    earlier = study.generators.get(name, {})
    endpoint, price = how.find(model, earlier)
    settings = Settings("generator", model, endpoint, search=context == "search", provider=how.provider, **chosen)

    planned = _calls(path, study, plan_samples(study, samples), settings, context)
    own = study.reports[(study.reports["generator"] == name) & study.reports["response"].notna()]
    held = dict(zip(zip(own["task_id"], own["sample"], strict=True), own["status"], strict=True))
    calls = {key: call for key, call in planned.items() if key not in held}
    if not settings.values({})["temperature"] and not settings.reasons({}) and any(sample for _, sample in calls):
        log.warning("At temperature 0, as in the paper, a task's samples may be identical. See --temperature.")
    outdated = _outdated(path, settings, planned, own)
    for text in outdated:
        log.warning(f"{text} Use --name for a fresh set.")
    summary = obtain(path, name, list(calls.values()), price, how)
    summary.cached += len(planned) - len(calls)
    if how.dry_run or how.export_batch:
        return summary

    rows: list[Record] = [
        {"task_id": task_id, "sample": sample} | _report(call, price) for (task_id, sample), call in calls.items()
    ]
    forms = sorted({*own["documents_as"].dropna(), *(row["documents_as"] for row in rows if row.get("documents_as"))})
    found = departures(list(calls.values())) + outdated + (earlier.get("departures", []) if held else [])
    if any("text" in form for form in forms):
        found.append("Documents went as text in the prompt; the paper sent all of them as PDF files.")
    summary.departures = sorted(set(found))
    record = provenance(list(calls.values()), endpoint, price, earlier)
    record |= {"settings": asked, "departures": summary.departures, "context": context, "documents_as": forms}
    statuses = Counter([held[key] for key in planned if key in held] + [row["status"] for row in rows])
    # A generator with no report at all, such as a misspelt model, would only burden every judge.
    if held or statuses["missing"] < len(planned):
        save_reports(path, name, record, rows)
    summary.notes.append("Reports: " + ", ".join(f"{n:,} {status.replace('_', ' ')}" for status, n in statuses.items()))
    summary.count_gaps([call.why_unanswered() for call in calls.values() if not call.answer()])
    return summary.unless_stopped()


def plan_samples(study: Study, samples: int | str | Path | None) -> dict[str, int]:
    """How many reports each task gets."""
    task_ids = list(study.tasks["task_id"])
    lite = read_allocation(DATA / "paper" / "figure3_allocation.csv")
    if samples in (None, ""):
        samples = "lite" if set(task_ids) == set(lite) else 1
    if samples == "lite":
        if not set(task_ids) <= set(lite):
            raise InputError("--samples lite is for ProfBench's tasks. Give a number, or see `profbench allocate`.")
        counts = {task_id: lite[task_id] for task_id in task_ids}
    elif str(samples).lstrip("-").isdecimal():
        counts = dict.fromkeys(task_ids, int(str(samples)))
    elif Path(str(samples)).is_file():
        counts = read_allocation(Path(str(samples)))
        if odd := sorted(set(counts) ^ set(task_ids)):
            raise InputError(f"{samples} and the study must hold the same tasks, but only one has {some(odd)}.")
    else:
        raise InputError(f"--samples is a whole number, lite or an allocation file; there is no file {samples}.")
    if not all(1 <= count <= MOST_SAMPLES for count in counts.values()):
        raise InputError(f"Each task needs between 1 and {MOST_SAMPLES:,} samples.")
    return counts


def _calls(
    path: Path, study: Study, counts: dict[str, int], settings: Settings, context: str
) -> dict[tuple[str, int], Call]:
    calls = {}
    for task in study.tasks.itertuples():
        *history, last = task.messages or [{"role": "user", "content": task.prompt}]
        if not isinstance(last["content"], str) or not last["content"].strip() or last["role"] != "user":
            raise InputError(f"Task {task.task_id} has no prompt to answer.")
        documents = task_documents(path, task.task_id, task.filepaths) if context == "documents" else []
        for sample in range(counts[task.task_id]):
            calls[task.task_id, sample] = Call(settings, last["content"], "", sample, documents, history)
        calls[task.task_id, 0].tokens_in({})  # reads every document, so that a bad one fails before any call
    # Every task's first sample before any second one, so that a run that stops early still covers the benchmark.
    return dict(sorted(calls.items(), key=lambda item: item[0][1]))


def _outdated(path: Path, settings: Settings, planned: dict[tuple[str, int], Call], own: pd.DataFrame) -> list[str]:
    """The departure, if any held report is the reply to a call that its task no longer makes."""
    with Cache(path, create=False) as stored:
        known = stored.texts({settings.key})
    keys = {call.key for call in planned.values()}
    others = {text for key, text in known if key not in keys}
    tasks = {
        task_id
        for task_id, sample, text in own[["task_id", "sample", "response"]].values
        if text in others and (call := planned.get((task_id, sample))) and (call.key, text) not in known
    }
    return [f"Some reports answer an earlier prompt or documents of {some(sorted(tasks))}."] if tasks else []


def _report(call: Call, price: Price) -> Record:
    answer = call.answer()
    if not answer:
        return {"status": "missing", "response": None} | usage(call.replies, price)
    status = "refused" if answer.refused else "cut_off" if answer.cut else "ok" if answer.text.strip() else "empty"
    native = call.native(answer.fixes)
    forms = sorted({"native" if document in native else "text" for document in call.documents})
    row = {"status": status, "response": answer.text, "documents_as": " and ".join(forms) or None}
    return row | usage(call.replies, price)
