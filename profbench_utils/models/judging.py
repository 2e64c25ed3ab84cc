"""Grade a study's reports with one judge, or with a plan made of several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from profbench_utils.client import EFFORTS, MISLEADS, REMOTE, Options, Summary
from profbench_utils.errors import InputError, log, some
from profbench_utils.models.templates import default_template, read_template
from profbench_utils.models.verdicts import (
    IDENTITY,
    NO_VERDICT,
    Graded,
    Save,
    grade_pairs,
    held_rows,
    is_local,
    withdrawn_rows,
)
from profbench_utils.study.folders import folder_of, updates_study
from profbench_utils.study.plans import Plan
from profbench_utils.study.reply_text import strip_thinking
from profbench_utils.study.schema import PAIR, Record, Study, choose, conform, positions
from profbench_utils.study.store import check_name, read_run, read_study, save_verdicts


@updates_study
def judge(
    study_path: Path | str | Study,
    model: str | None = None,
    *,
    effort: str | None = None,
    name: str | None = None,
    generators: Sequence[str] | None = None,
    labelled: bool = False,
    template: Path | str | None = None,
    plan: Path | str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    **options: Any,
) -> Summary:
    """Ask `model`, or the judges of a `plan`, about each pair that lacks a verdict. `options` are those of Options.

    With `labelled`, only pairs with a label are asked about, and the judge owes no verdict on the rest.
    Raises RunStopped, after saving, if the run ends early. Pairs left unscored are counted in the summary.
    """
    path, how = folder_of(study_path), Options(**options)
    if bool(model) == bool(plan):
        raise InputError("Give either --model or --plan.")
    if plan and (effort or template or max_tokens or temperature is not None or how.price or how.is_offline):
        raise InputError("A plan calls its judges with the settings and prices that they already have.")
    if plan:
        how.warn_unused("by a plan, whose judges keep their own", "provider", "extra_body")
    study = read_study(path, verdicts=False)
    pairs = gradable_pairs(study, generators, labelled)
    if plan:
        name, settings = name or Path(plan).stem, {"plan": Plan.read(plan).model_dump()}
    else:
        name, settings = describe_judge(str(model), how, effort, name, template, max_tokens, temperature, study)
    return run_judge(path, pairs, name, settings, how, labelled).unless_stopped()


def describe_judge(
    model: str,
    options: Options,
    effort: str | None = None,
    name: str | None = None,
    template: Path | str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    study: Study | None = None,
) -> tuple[str, Record]:
    """A judge's name, and the settings that the name stands for."""
    if is_local(model):
        if effort or template or options.base_url or options.batch or options.is_offline:
            raise InputError("A local judge runs in this process, with no effort, template, address or batch.")
        options.warn_unused("by a local judge", *REMOTE, max_tokens=max_tokens, temperature=temperature)
        return name or model, {"model": model}
    if effort and effort not in ("adaptive", *EFFORTS):
        raise InputError(f"--effort is adaptive or one of {', '.join(EFFORTS)}.")
    parts = [model, effort, Path(template).stem if template and template != "yes-no" else None]
    name = name or "-".join(filter(None, parts))
    text = read_template(str(template or default_template(study, name)), study)
    settings = {"effort": effort or None, "template": text, "max_tokens": max_tokens, "temperature": temperature}
    return name, options.address(model) | settings


def gradable_pairs(study: Study, generators: Sequence[str] | None, labelled: bool = False) -> pd.DataFrame:
    """The pairs of the chosen generators, with any thinking taken out of the reports."""
    names = choose("generator", generators, list(study.generators))
    pairs = study.labelled_pairs() if labelled else study.pairs()
    has_text = set(pairs.loc[pairs["response"].notna() & pairs["criterion"].notna(), "generator"])
    if textless := [name for name in names if name not in has_text]:
        log.warning(f"The study holds no text of the reports or criteria for {some(textless)}, so none can be judged.")
    pairs = pairs[pairs["generator"].isin(has_text.intersection(names))].reset_index(drop=True)
    if pairs.empty:
        raise InputError("There is no report to judge. Make some with `profbench generate` or `profbench add`.")
    if labelled:
        pairs = pairs[pairs["human"].notna()].reset_index(drop=True)
        if pairs.empty:
            raise InputError("None of these pairs has a label. `profbench sheet` writes a sheet to fill in.")
    return _without_thinking(pairs)


def _without_thinking(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(response=pairs["response"].map(cache(strip_thinking), na_action="ignore"))


def run_judge(
    path: Path, pairs: pd.DataFrame, name: str, settings: Record, options: Options, labelled: bool = False
) -> Summary:
    with options.claim(path, "judge", name, settings):
        earlier, old_rows = read_run(path, "judge", name)
        if not is_local(settings.get("model", "")) and earlier.get("settings") != settings:
            check_name(path, "judge", name, settings)
        limited = _labelled_only(earlier, old_rows, set(pairs["generator"].unique()), labelled)

        def save(record: Record, rows: pd.DataFrame) -> None:
            record = {key: value for key, value in record.items() if key != "labelled_only"}
            record |= {"labelled_only": limited} if limited else {}
            if record != earlier or not _are_same(rows, old_rows):
                save_verdicts(path, name, record, rows)

        if "plan" in settings:
            graded = _follow(path, pairs, Plan(**settings["plan"]), name, options)
        else:
            graded = grade_pairs(path, pairs, name, settings, options, save)
        inherited = earlier.get("departures", []) if old_rows["verdict"].notna().any() else []
        graded[1]["departures"] = [*graded[1].get("departures", []), *inherited]
        return graded[0] if options.dry_run or options.export_batch else _conclude(path, graded, save, options)


def _are_same(rows: pd.DataFrame, stored: pd.DataFrame) -> bool:
    in_order = conform("verdicts", rows.sort_values(PAIR))
    return in_order.drop(columns="judge").equals(stored.drop(columns="judge"))


def _labelled_only(record: Record, rows: pd.DataFrame, generators: set[str], labelled: bool) -> list[str]:
    """The generators on which the judge will owe only labelled pairs: those that no full run has begun."""
    before = set(record.get("labelled_only", []))
    return sorted(before | (generators - set(rows["generator"])) if labelled else before - generators)


def _conclude(path: Path, graded: Graded, save: Save, options: Options) -> Summary:
    summary, record, rows = graded
    summary.departures = sorted(set(record["departures"]))
    if MISLEADS in summary.departures:  # that holds for the judge's verdicts outside this run too
        pairs = read_study(path, verdicts=False).pairs().dropna(subset=["response", "criterion"])
        others = _without_thinking(pairs[positions(pairs, rows, PAIR) < 0])
        rows = pd.concat([rows, withdrawn_rows(path, others, summary.name, record, options)], ignore_index=True)
    if not summary.is_misnamed:
        with summary.saving():
            save(record | {"departures": summary.departures}, rows)
    summary.count_unscored(list(rows.loc[rows["verdict"].isna(), "note"].fillna(NO_VERDICT)))
    return summary


def _follow(path: Path, pairs: pd.DataFrame, plan: Plan, name: str, options: Options) -> Graded:
    """Ask each member about its own pairs. Members are not saved: each would then owe all the other pairs too."""
    settings, judges = {"plan": plan.model_dump()}, read_study(path, verdicts=False).judges
    choose("judge", plan.judges, list(judges))
    addresses = [judges[member].get("settings", {}).get("base_url") for member in plan.judges]
    if not options.base_url or options.base_url not in addresses:
        options.warn_unused("unless --base-url is that of a judge in the plan", "base_url", "api_key_env", "endpoint")
    _, own = held_rows(path, pairs, name)
    done = own["verdict"].notna()
    parts: list[Summary] = []
    rows = []
    for member, mask in plan.asks(pairs).items():
        _, held = held_rows(path, pairs[mask & ~done], member)
        lacking, asked = held["verdict"].isna(), judges[member].get("settings", {})
        can_be_called = "template" in asked or is_local(asked.get("model") or "")
        rows.append(held[~lacking].assign(judge=member))
        if not lacking.any():
            part = Summary(member, dry_run=options.dry_run)
        elif any(part.stopped for part in parts) or not can_be_called:
            part = Summary(member, dry_run=options.dry_run, notes=[f"{lacking.sum():,} pairs lack its verdict."])
            why = "was not asked" if can_be_called else "was imported, and cannot be called"
            rows.append(held.loc[lacking, IDENTITY].assign(judge=member, note=f"{member} {why}."))
        else:
            own_pairs = pairs.loc[held.index[lacking]]
            part, record, new = grade_pairs(path, own_pairs, member, asked, _reach(asked, options))
            part.departures = record.get("departures", [])
            rows.append(new.assign(judge=member))
        part.cached += int((~lacking).sum())
        part.departures = sorted({*part.departures, *judges[member].get("departures", [])})
        parts.append(part)
    summary = Summary.of(name, parts)
    summary.cached += int(done.sum())
    combined = plan.combine(pd.concat(rows).merge(pairs[[*PAIR, "domain", "criterion_type"]], on=PAIR))
    return summary, {"settings": settings, "departures": summary.departures}, pd.concat([own[done], combined])


def _reach(settings: Record, options: Options) -> Options:
    """Options for a stored judge. Studies get shared, so a stored address gets a key only if the user names it too."""
    is_named = options.base_url is not None and options.base_url == settings.get("base_url")
    return replace(
        options,
        base_url=settings.get("base_url"),
        provider=settings.get("provider"),
        extra_body=settings.get("extra_body"),
        endpoint=options.endpoint if is_named else settings.get("endpoint"),
        api_key_env=options.api_key_env if is_named else None,
        max_cost=options.budget,
    )
