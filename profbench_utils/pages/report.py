"""One self-contained HTML page about a study."""

import html
from collections.abc import Callable
from functools import partial

import pandas as pd

from profbench_utils.display import findings, markup, plot, tables, text
from profbench_utils.display.exhibit import Exhibit, origin
from profbench_utils.errors import InputError, Missing
from profbench_utils.notebook.folder import provenance
from profbench_utils.stats.generators import report_usage
from profbench_utils.stats.results import Scores

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{name}: rubric evaluation</title><link rel="icon" href="data:,">
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2.5rem }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
td, th {{ padding: .3rem .6rem; border-bottom: 1px solid #e4e4e4; vertical-align: top }}
td:first-child {{ min-width: 9rem }}
small, .missing {{ color: #555 }}
.exhibit {{ margin: 1.5rem 0 }}
</style></head><body><h1>{name}</h1><p>{description}</p>{body}</body></html>
"""


def coverage(scores: Scores) -> Exhibit:
    scores.require_verdicts()
    data = scores.table.groupby(["judge", "generator"]).agg(
        tasks=("task_id", "nunique"), pairs=("pair", "size"), unscored=("unscored", "sum"), labelled=("human", "count")
    )
    table = data.map(text.count).reset_index().rename(columns=str.capitalize)
    rule = "counted as No" if scores.unscored == "no" else "never counted as No"
    return Exhibit("coverage", "Coverage", origin(scores), f"Unscored pairs are {rule}.", data.reset_index(), table)


def costs(scores: Scores) -> Exhibit:
    scores.require_verdicts()
    spent = scores.records[scores.records["metric"].isin(["cost_usd", "billed_usd"])]
    judges = spent.pivot(index="judge", columns="metric", values="value")
    data = pd.concat(
        {"judge": judges, "generator": report_usage(scores.study.reports)[list(judges)]}, names=["role", "name"]
    )
    table = data[["cost_usd", "billed_usd"]].map(text.dollars).replace(text.BLANK, "unknown")
    table = table.set_axis(["At list price", "Billed"], axis=1).rename_axis(["Role", "Name"]).reset_index()
    return Exhibit("costs", "Cost", origin(scores), "List price has no cache discount.", data.reset_index(), table)


def inputs(scores: Scores) -> Exhibit:
    record = provenance(scores.study)
    table = pd.DataFrame(list(record["inputs"].items()), columns=["File", "SHA-256"])
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return Exhibit("inputs", "Inputs", origin(scores), f"Seed {scores.seed}; {versions}.", table, table)


def report_page(scores: Scores) -> str:
    """The page holds names and numbers, and no task, criterion or report text."""
    study = scores.study
    if study.published:
        raise InputError("A report needs a study's own verdicts. For the paper, run `profbench figures paper`.")
    sections: dict[str, list[Callable[[Scores], Exhibit]]] = {
        "Findings": [findings.judges, findings.generators],
        "Judges": [plot.judge_leaderboard, partial(tables.judges, brief=True), plot.bias_map, plot.judge_cost],
        "Generators": [
            plot.generator_leaderboard,
            partial(tables.generators, brief=True),
            tables.judge_against_labels,
            plot.generator_cost,
        ],
        "Cost and coverage": [costs, coverage],
        "Protocol and provenance": [lambda _: tables.protocol(study), inputs],
    }
    body: list[str] = []
    for title, makers in sections.items():
        parts = []
        for make in makers:
            try:
                parts.append(make(scores)._repr_html_())
            except Missing as lack:
                parts.append(f'<p class="missing">{markup.html_prose(str(lack))}</p>')
        if new := [part for part in dict.fromkeys(parts) if part not in body]:
            body += [f"<h2>{title}</h2>", *new]
    description = html.escape(study.info.get("description", ""))
    return _PAGE.format(name=html.escape(study.name), description=description, body="\n".join(body))
