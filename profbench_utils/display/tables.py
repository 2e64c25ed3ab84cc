"""The tables that notebooks, commands and the report share. Each is an Exhibit, with its numbers in `.data`."""

import pandas as pd

from profbench_utils.display.exhibit import Exhibit, basis, labeller, origin
from profbench_utils.display.text import readable
from profbench_utils.stats.evidence import FEWEST_LABELS
from profbench_utils.stats.intervals import ALPHA, MAX_UNSCORED
from profbench_utils.stats.records import overall
from profbench_utils.stats.results import Scores
from profbench_utils.stats.routing import FOLDS, Routing
from profbench_utils.study.plans import Plan
from profbench_utils.study.schema import ALL, Study

_COSTS = {"cost_usd": "Cost", "billed_usd": "Billed"}
_RANKS = {"rank": "Rank", "tied": "Tied with best"}
_TOKENS = {"tokens_in": "Tokens in", "tokens_out": "Tokens out"}
_TROUBLES = {"cut_off": "Cut off", "refused": "Refused", "empty": "Empty", "missing": "Missing"}

# What a caption says of a column, wherever that column has numbers.
_WITHHELD = f"A figure is withheld if over {100 * MAX_UNSCORED:g} % of its pairs are unscored."
_JUDGE_NOTES = {
    "low": "In brackets, 95 % intervals over tasks.",
    "rank": "Rank and ties go by Macro-F1, among judges of all labelled pairs.",
    "bias_floor": "A fair judge's Bias-Index stays under the noise floor 95 % of the time.",
    "favouritism_p": "Favouritism is bias among pairs with the same label.",
    "printed_overall": "Bias-Index and Overall are recomputed from the printed parts.",
    "cost_usd": "Cost is for the labelled pairs, at list price.",
    "unscored": _WITHHELD,
}
_GENERATOR_NOTES = {
    "low": "The 95 % interval over tasks says how the score would move on other tasks like these.",
    "rerun_error": "The rerun error is the standard error for new samples of the same tasks.",
    "score_sd": "SD is the deviation across repeats of the whole benchmark.",
    "domain_mean": "The mean of the printed domains is recomputed.",
    "unscored": _WITHHELD,
}


def _notes(data: pd.DataFrame, notes: dict[str, str]) -> list[str]:
    return [note for column, note in notes.items() if column in data and data[column].fillna(0).any()]


def side_by_side(records: pd.DataFrame, index: str | list[str], columns: str, prefix: str = "") -> pd.DataFrame:
    """Records as a column for each value of `columns`, in order of appearance, with its `_low` and `_high`."""
    order = records[columns].unique()
    parts = [
        records.pivot(index=index, columns=columns, values=field)[order].add_prefix(prefix).add_suffix(suffix)
        for field, suffix in [("value", ""), ("low", "_low"), ("high", "_high")]
        if field in records
    ]
    return pd.concat(parts, axis=1).dropna(axis=1, how="all").rename_axis(columns=None)


def _in_order(slices: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The domains, in the study's order, and then the criterion types."""
    places = {domain: place for place, domain in enumerate(study.tasks["domain"].unique())}
    return slices[slices["slice"] != ALL].sort_values("slice", key=lambda names: names.map(places), kind="stable")


def judges(scores: Scores, brief: bool = False) -> Exhibit:
    """Table 2. `brief` leaves out the slices, the biases and the tokens."""
    board, slices = scores.checked_judges(), _in_order(scores.records.query("metric == 'macro_f1'"), scores.study)
    biases = scores.records[scores.records["metric"] == "bias"]
    derived = scores.records[scores.records["metric"].isin(["bias_index", "overall"])]
    parts = [
        side_by_side(slices, "judge", "slice", "f1_"),
        side_by_side(biases, "judge", "generator", "bias_of_"),
        side_by_side(derived, "judge", "metric").filter(regex="_low|_high"),
    ]
    data = board.join(pd.concat(parts, axis=1)).rename_axis("judge").reset_index()
    headings = {"judge": "Judge", "macro_f1": "Macro-F1", "bias_index": "Bias-Index", "overall": "Overall"}
    headings |= {"bias_floor": "Noise floor", "bias_p": "Bias p", "favouritism_p": "Favouritism p", **_COSTS}
    headings |= {"pairs": "Pairs", "unscored": "Unscored", **_RANKS}
    if not brief:
        headings |= {f"f1_{name}": name for name in slices["slice"]}
        headings |= {f"bias_of_{name}": f"Bias: {name}" for name in biases["generator"]} | _TOKENS
    caption = " ".join([f"Agreement with the {labeller(scores.study)} labels, in points.", *_notes(data, _JUDGE_NOTES)])
    return Exhibit("table2_judges", "Table 2. Judges", origin(scores), caption, data, readable(data, headings))


def generators(scores: Scores, brief: bool = False) -> Exhibit:
    """Table 3. `brief` leaves out the slices, the length and the tokens."""
    first = scores.leaderboard().iloc[0]
    board, slices = scores.generators, _in_order(scores.slices, scores.study)
    sds = scores.slices[["generator", "slice", "score_sd"]].rename(columns={"score_sd": "value"})
    parts = [side_by_side(slices, "generator", "slice", "score_"), side_by_side(sds, "generator", "slice", "sd_")]
    data = board.join(pd.concat(parts, axis=1)).rename_axis("generator").reset_index()
    data["scored_by"] = data.apply(basis, axis=1, study=scores.study)
    headings, notes = {"generator": "Generator"}, [f"Scores are by {data['scored_by'][0]}."]
    if "group" in data and data["group"].max() > 1:
        headings |= {"group": "Group", "scored_by": "Scored by"}
        notes = ["Scores, ranks and ties compare only within a group, which shares its tasks and its evidence."]
    headings |= {"score": "Score", "judge_score": "By the judge", "domain_mean": "Mean of domains", **_RANKS}
    headings |= {"rank_apart": "Rank in its group", "rerun_error": "Rerun error"}
    headings |= {"score_sd": "SD", "tasks": "Tasks", "reports": "Reports", "unscored": "Unscored"}
    headings |= {name: heading for name, heading in _TROUBLES.items() if name in data and data[name].any()}
    if not brief:
        for name in slices["slice"].unique():
            headings[f"score_{name}"] = name
            if f"score_{name}_low" not in data:  # the only measure of its noise
                headings[f"sd_{name}"] = f"SD: {name}"
        headings |= {"chars": "Characters", **_TOKENS}
    if "judge_score" in data:
        notes.append(f"Beside them are the scores by {first['graded_by']} alone.")
    if not brief and (data["basis"] == "corrected").any():
        notes.append("Domains and types are not corrected.")
    caption = " ".join([*notes, *_notes(data, _GENERATOR_NOTES)])
    table = readable(data, headings | _COSTS)
    return Exhibit(
        "table3_generators", "Table 3. Generators", origin(scores), caption, data.drop(columns="scored_by"), table
    )


def judge_against_labels(scores: Scores) -> Exhibit:
    """Each generator's weighted score by each judge and by the labels, as in Appendix E."""
    keys = ["judge", "generator"]
    metrics = {"score": "By the judge", "human_score": "By the labels", "corrected_score": "Corrected"}
    checked = scores.labelled()[keys].drop_duplicates().astype("str")
    rows = pd.concat(overall(scores.records, metric, keys).assign(metric=metric) for metric in metrics)
    data = side_by_side(rows.reset_index().merge(checked), keys, "metric").reset_index()
    caption = "With 95 % intervals over tasks."
    if (rows["metric"] == "corrected_score").any():
        caption += (
            " Where only some pairs are labelled, the corrected score adds the judge's mean error on them. "
            f"It needs {FEWEST_LABELS} labels."
        )
    title = f"Weighted scores by the judge and by the {labeller(scores.study)} labels"
    table = readable(data, {"judge": "Judge", "generator": "Generator", **metrics})
    return Exhibit("judge_against_labels", title, origin(scores), caption, data, table)


def _describe(plan: Plan) -> str:
    if plan.voters:
        return f"majority of {', '.join(plan.voters)}"
    others = f", with {len(plan.routes)} kinds of pair sent to {', '.join(plan.judges[1:])}" if plan.routes else ""
    return f"{plan.default}{others}"


def routing(scores: Scores, found: Routing) -> Exhibit:
    data = found.candidates.assign(plan={kind: _describe(plan) for kind, plan in found.plans.items()})
    data = data.rename_axis("kind").reset_index()
    headings = {"kind": "Kind", "in_sample": "In-sample Macro-F1", "held_out": "Held-out Macro-F1"}
    headings |= {"gain": "Held-out gain", "p": "p", "cost_usd": "Cost", "plan": "Plan"}
    advice = f"Recommended: {_describe(found.plan)}."
    if found.recommended == "single judge":
        advice += " No combination beats it beyond chance on held-out tasks."
    caption = (
        f"Held-out figures repeat the whole choice in {FOLDS} folds of tasks. "
        "The gain is over the single judge that is chosen in the same way, "
        f"with its 95 % interval; a plan must beat that and the best judge at p < {ALPHA / (len(data) - 1):g}."
    )
    table = readable(data, headings)
    return Exhibit("routing", "Routing and voting", origin(scores), caption, data, table, sentences=[advice])


def protocol(study: Study) -> Exhibit:
    """How each run departs from the paper's protocol."""
    rows = [
        (role, name, departure)
        for role, records in [("judge", study.judges), ("generator", study.generators)]
        for name, record in records.items()
        for departure in record.get("departures", ["Imported: its settings are not known."]) or ["None."]
    ]
    data = pd.DataFrame(rows, columns=["role", "name", "departure"])
    data = data.groupby(["role", "departure"], as_index=False, sort=False)["name"].agg(", ".join)[data.columns]
    title = "Departures from the paper's protocol"
    return Exhibit("departures", title, origin(study), "", data, data.rename(columns=str.capitalize))
