"""The explorer's pairs: choosing them, listing them, and one of them in full."""

import html
from collections.abc import Mapping

import numpy as np
import pandas as pd

from profbench_utils.display import text
from profbench_utils.display.exhibit import labeller
from profbench_utils.display.names import shortened
from profbench_utils.pages.passage import best_passage
from profbench_utils.study.schema import CRITERION, PAIR, REPORT, UNNAMED, Record, Study, split_types

OUTCOMES = ("False Yes", "False No", "Yes", "No", "Unscored")
# What the list can show, and the outcomes that each choice keeps.
WITH_LABELS = {
    "Disagreements": ("False Yes", "False No"),
    "False Yes": ("False Yes",),
    "False No": ("False No",),
    "Unscored": ("Unscored",),
    "All": OUTCOMES,
}
WITHOUT_LABELS = {"All": OUTCOMES, "Yes": ("Yes", "False Yes"), "No": ("No", "False No"), "Unscored": ("Unscored",)}


def with_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """A verdict is false where a label contradicts it."""
    yes, wrong = table["verdict"].fillna(False), (table["verdict"] != table["human"]).fillna(False)
    cases = {"Unscored": table["verdict"].isna(), "False Yes": wrong & yes, "False No": wrong, "Yes": yes}
    codes = np.select([case.to_numpy(bool) for case in cases.values()], list(range(len(cases))), len(cases))
    return table.assign(outcome=pd.Categorical.from_codes(codes, [*cases, "No"]))


def names_in(rows: pd.DataFrame, column: str) -> list:
    found = rows[column].unique()
    if column == "criterion_type":
        found = {name for cell in found for name in split_types(cell)}
    return sorted(name for name in found if name != "")


def narrowed(rows: pd.DataFrame, wanted: Mapping[str, object]) -> pd.DataFrame:
    """The rows with these values. A criterion with two types belongs to both."""
    for column, name in wanted.items():
        cells = [name]
        if column == "criterion_type":
            cells = [cell for cell in rows[column].unique() if name in split_types(cell)]
        rows = rows[rows[column].isin(cells)]
    return rows


def listing(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per pair, with its count of each outcome: the heaviest first, then those with most verdicts."""
    counts = pd.get_dummies(rows["outcome"]).groupby(rows["pair"]).sum()
    pairs = rows.drop_duplicates("pair").set_index("pair")[[*PAIR, "weight"]].join(counts)
    pairs = pairs.assign(stake=pairs["weight"].abs(), verdicts=counts.sum(axis=1))
    return pairs.sort_values(["stake", "verdicts", "pair"], ascending=[False, False, True])


def lines(study: Study, listed: pd.DataFrame) -> list[str]:
    """A line for each pair of a listing, which opens with its outcomes."""
    found, tasks = [], shortened(study.tasks["task_id"], 20)
    for _, pair in listed.merge(study.criteria[[*CRITERION, "criterion"]], how="left").iterrows():
        marks = [name if pair[name] == 1 else f"{name} ×{pair[name]}" for name in OUTCOMES if pair[name]]
        criterion = pair["criterion"] if pd.notna(pair["criterion"]) else f"criterion {pair['criterion_id']}"
        parts = [", ".join(marks), f"weight {pair['weight']:g}", pair["generator"], tasks[pair["task_id"]], criterion]
        found.append(text.one_line(" · ".join(parts)))
    return found


def for_export(study: Study, rows: pd.DataFrame, reports: bool) -> pd.DataFrame:
    """A row per verdict, in the order of the list."""
    about = ["domain", "criterion_type", "weight", "outcome", "verdict", "human", "probability", "reply"]
    rows = listing(rows).index.to_frame(index=False).merge(rows)[["judge", *PAIR, *about]]
    rows = rows.merge(study.criteria[[*CRITERION, "criterion"]], how="left")
    return rows.merge(study.reports[[*REPORT, "response"]], how="left") if reports else rows


def pair_page(study: Study, verdicts: pd.DataFrame, votes: pd.DataFrame) -> str:
    """One pair, from every judge's row on it and its raters' votes."""
    pair = verdicts.iloc[0]
    task, criterion, report = (
        narrowed(part, pair[keys].to_dict()).iloc[0]
        for part, keys in [(study.tasks, ["task_id"]), (study.criteria, CRITERION), (study.reports, REPORT)]
    )
    weight = f"weight {pair['weight']:g}" + (", a penalty: Yes loses points" if pair["weight"] < 0 else "")
    facts = [f"Task {pair['task_id']}", f"criterion {pair['criterion_id']}", pair["domain"], pair["criterion_type"]]
    facts += [weight, f"{pair['generator']}, sample {pair['sample']}"]
    cards = [_label_card(study, pair, votes), *(_verdict_card(row) for row in verdicts.to_dict("records"))]
    return (
        f'<div class="pb-pair tex2jax_ignore mathjax_ignore"><p class="criterion">{_text(criterion["criterion"])}</p>'
        f"<p><small>{html.escape(' · '.join(filter(None, facts)))}</small></p>"
        f'<details><summary>The task</summary><div class="text">{_text(task["prompt"])}</div></details>'
        f'<div class="cards">{"".join(cards)}</div>{_report(report, criterion["criterion"])}</div>'
    )


def _text(content: object) -> str:
    return html.escape(content) if isinstance(content, str) else "<i>The study does not hold this text.</i>"


def _card(name: str, outcome: str, reasons: list[str]) -> str:
    look, body = outcome.lower().replace(" ", "-"), html.escape("\n".join(reasons))
    return f'<div class="card {look}"><b>{html.escape(name)}: {outcome}</b><div class="text">{body}</div></div>'


def _label_card(study: Study, pair: pd.Series, votes: pd.DataFrame) -> str:
    if votes.empty:
        return ""
    named = "Rater " + votes["rater"] + ": " + votes["given"].fillna(votes["human"].map(text.yes_no).astype("str"))
    given = votes["given"].where(votes["rater"] == UNNAMED, named).dropna()
    label = "Tied" if pair["no_majority"] else text.yes_no(pair["human"]).capitalize()
    return _card(f"The {labeller(study)} label", label, list(given))


def _verdict_card(row: Record) -> str:
    reasons = [row[column] for column in ["reply", "note"] if pd.notna(row[column])]
    if pd.notna(row["probability"]):
        reasons.append(f"Probability of Yes: {row['probability']:.2f}")
    return _card(row["judge"], row["outcome"], reasons)


def _report(report: pd.Series, criterion: object) -> str:
    response = report["response"]
    title = "The report" if report["status"] == "ok" else f"The report ({report['status'].replace('_', ' ')})"
    body, note = _text(response), ""
    if isinstance(response, str) and isinstance(criterion, str):
        note = "No passage shares a word with the criterion."
        if span := best_passage(criterion, response):
            before, passage, after = map(
                html.escape, [response[: span[0]], response[slice(*span)], response[span[1] :]]
            )
            body = f"{before}<mark>{passage}</mark>{after}"
            note = "Highlighted: the passage closest to the criterion in wording. A judge may have gone by another."
    return f'<p><b>{html.escape(title)}</b> <small>{note}</small></p><div class="text report">{body}</div>'
