"""What the HTML page about a study says, and in which order. Its conclusions all come from `findings`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from profbench_utils.api import score
from profbench_utils.display import findings, plot, tables, text
from profbench_utils.display.bias_map import ACROSS
from profbench_utils.display.exhibit import Exhibit, origin
from profbench_utils.errors import Missing, some
from profbench_utils.notebook.folder import provenance
from profbench_utils.pages import layout
from profbench_utils.stats.generators import report_usage
from profbench_utils.stats.results import Scores

Maker = Callable[[Scores], Exhibit]


def coverage(scores: Scores) -> Exhibit:
    scores.require_verdicts()
    data = scores.table.groupby(["generator", "judge"]).agg(
        tasks=("task_id", "nunique"), pairs=("pair", "size"), unscored=("unscored", "sum"), labelled=("human", "count")
    )
    count = scores.table["judge"].nunique()
    alike = data.reset_index().astype({"judge": "str"}).groupby(["generator", *data.columns])["judge"]
    judges = alike.agg(lambda names: f"all {count}" if len(names) == count > 1 else ", ".join(names))
    table = text.readable(judges.reset_index(), {name: name.capitalize() for name in [*judges.index.names, "judge"]})
    rule = "counted as No" if scores.unscored == "no" else "never counted as No"
    caption = f"The counts are for each judge named. Unscored pairs are {rule}."
    return Exhibit("coverage", "Coverage", origin(scores), caption, data.reset_index(), table)


def costs(scores: Scores) -> Exhibit:
    scores.require_verdicts()
    spent = scores.records[scores.records["metric"].isin(["cost_usd", "billed_usd"])]
    judges = spent.pivot(index="judge", columns="metric", values="value")
    data = pd.concat(
        {"judge": judges, "generator": report_usage(scores.study.reports)[list(judges)]}, names=["role", "name"]
    )
    if data.isna().all(axis=None):
        raise Missing("No cost was recorded for any judge or generator.")
    table = data[["cost_usd", "billed_usd"]].map(text.dollars).replace(text.BLANK, "unknown")
    table = table.set_axis(["At list price", "Billed"], axis=1).rename_axis(["Role", "Name"]).swaplevel().reset_index()
    return Exhibit("costs", "Cost", origin(scores), "List price has no cache discount.", data.reset_index(), table)


def _grader_against_labels(scores: Scores) -> Exhibit:
    """Every judge with every generator would run to dozens of sheets, and the bias map has the others."""
    exhibit = tables.judge_against_labels(scores)
    assert exhibit.table is not None
    return replace(exhibit, table=exhibit.table[exhibit.table["Judge"] == scores.grader])


def inputs(scores: Scores) -> Exhibit:
    record = provenance(scores.study)
    table = pd.DataFrame(list(record["inputs"].items()), columns=["File", "SHA-256"])
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return Exhibit("inputs", "Inputs", origin(scores), f"Seed {scores.seed}; {versions}.", table, table)


def _numbered_table(make: Callable[..., Exhibit], scores: Scores) -> Exhibit:
    """Its number is the paper's, and would mean nothing on the page of another study."""
    exhibit = make(scores, brief=True)
    number, _, title = exhibit.title.partition(". ")
    return replace(
        exhibit, title=f"{title}: {number} of the paper" if scores.study.published else f"{title} in numbers"
    )


def _generators_table(scores: Scores) -> Exhibit:
    exhibit = _numbered_table(tables.generators, scores)
    if scores.study.published and not scores.generators["main"].all():
        exhibit.caption += " The answer and the figures leave out the rows that repeat GPT-5 at other settings."
    return exhibit


def _bias_maps(scores: Scores) -> list[Maker]:
    """As many as it takes for each to be legible on one sheet."""
    names = sorted(scores.records.loc[scores.records["metric"] == "bias", "generator"].unique())
    count = math.ceil(len(names) / ACROSS)
    return [partial(plot.bias_map, generators=list(part)) for part in np.array_split(names, count)] if names else []


def _filters(scores: Scores) -> list[str]:
    """A sentence for each kind of name that the study has more of than the page."""
    study, sentences = scores.study, []
    if study.published:
        shown, whole = ([own.judges.index, own.generators.index] for own in (scores, score(study)))
    else:
        shown = [scores.table["judge"].unique(), scores.pairs["generator"].unique()]
        whole = [study.verdicts["judge"].unique(), study.reports["generator"].unique()]
    for role, kept, known in zip(["judges", "generators"], shown, whole, strict=True):
        if left_out := sorted(set(known) - set(kept)):
            sentences.append(f"It leaves out {len(left_out)} of {len(known)} {role}: {some(left_out, 8)}.")
    return sentences


def _sections(scores: Scores) -> dict[str, list[Maker]]:
    # The judges are the answer where there is no contest between generators.
    is_contest = len(scores.generators) > 1 and not scores.study.published
    return {
        layout.ANSWER: [findings.in_short, findings.generators]
        if is_contest
        else [findings.judges, findings.generators],
        layout.WHY: [] if scores.study.published else [findings.why],
        "The generators": [
            plot.generator_leaderboard,
            _generators_table,
            plot.generator_cost,
        ],
        "The judges": [
            *([findings.judges] if is_contest else []),
            plot.judge_leaderboard,
            partial(_numbered_table, tables.judges),
            *_bias_maps(scores),
            plot.judge_cost,
        ],
        "Details": [_grader_against_labels, costs, coverage, lambda _: tables.protocol(scores.study), inputs],
    }


def report_page(scores: Scores) -> str:
    """The page holds names and numbers, and no task, criterion or report text."""
    page = layout.Page(scores.study.name, scores.study.info.get("description", ""), _filters(scores))
    for title, makers in _sections(scores).items():
        for make in makers:
            try:
                page.add(title, make(scores))
            except Missing as lack:
                page.lacks.append(str(lack))
    return page.html()
