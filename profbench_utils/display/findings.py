"""What the numbers can bear, in sentences."""

import pandas as pd

from profbench_utils.display import text
from profbench_utils.display.exhibit import Exhibit, labeller, origin
from profbench_utils.errors import some
from profbench_utils.stats.comparison import generator_differences
from profbench_utils.stats.intervals import ALPHA
from profbench_utils.stats.records import overall
from profbench_utils.stats.results import Scores

_CHANCE_F1 = 50


def _with_interval(value: float, low: float, high: float) -> str:
    bounds = f" (95 % interval {text.number(low)} to {text.number(high)})" if pd.notna(low) else ""
    return text.number(value) + bounds


def _withheld(board: pd.DataFrame, column: str, what: str) -> list[str]:
    return [
        f"{name} has no {what}: {text.count(row['unscored'])} of its pairs are unscored, "
        f"which leaves anything from {text.number(row['worst'])} to {text.number(row['best'])}."
        for name, row in board[board[column].isna()].head(5).iterrows()
    ]


def _ties(ranked: pd.DataFrame, role: str) -> list[str]:
    others = ranked["tied"].iloc[1:]
    if len(tied := others.index[others.fillna(False)]):
        return [f"It is not ahead of these beyond chance: {some(tied, 8)}."]
    return [f"It is ahead of every other {role}."] if len(others) and others.notna().all() else []


def _advice(ranked: pd.DataFrame) -> str:
    best = ranked.iloc[0]
    fair = ranked[ranked["tied"] & ~ranked["biased"].fillna(False) & (ranked["low"] > _CHANCE_F1)]
    if pd.isna(best["low"]):
        return "No judge can be recommended on the labels of one task."
    if best["low"] <= _CHANCE_F1:
        return f"No judge can be recommended: the best is not clearly above {_CHANCE_F1}, which guessing can reach."
    if fair.empty:
        return "No judge can be recommended for ranking generators: the best ones favour some over others."
    if len(ranked) == 1:
        return "It is the only ranked judge; `profbench judge STUDY --model M` adds one to compare."
    advice = f"Of these judges, use {fair.index[0]}."
    if fair["cost_usd"].notna().all() and (cheapest := fair["cost_usd"].idxmin()) != fair.index[0]:
        prices = " against ".join(text.dollars(fair["cost_usd"][name]) for name in (cheapest, fair.index[0]))
        gap = text.number(fair["macro_f1"].iloc[0] - fair["macro_f1"][cheapest])
        advice += f" To save money ({prices}), use {cheapest}: it is {gap} points behind, which could be chance."
    if fair["biased"].isna().all():
        advice += " Bias is untested, as that needs labels on two generators."
    return advice


def judges(scores: Scores) -> Exhibit:
    board = scores.checked_judges()
    if "rank" not in board:  # printed numbers, which no test can be run on
        best = board[board["overall"] == board["overall"].max()]
        cheapest = best["cost_usd"].idxmin()
        sentences = [
            f"The best Overall is {text.number(best['overall'].iloc[0])}: {some(best.index)}.",
            f"At that score {cheapest} costs least, {text.dollars(best['cost_usd'][cheapest])}.",
        ]
        return Exhibit("judge_findings", "Findings on judges", origin(scores), sentences=sentences)
    ranked, sentences = board[board["rank"].notna()], []
    if len(ranked):
        f1 = _with_interval(*ranked.iloc[0][["macro_f1", "low", "high"]])
        sentences.append(f"{ranked.index[0]} agrees best with the {labeller(scores.study)} labels: Macro-F1 {f1}.")
        sentences += _ties(ranked, "judge")
    if len(tested := board[board["biased"].notna()]):
        biased = tested.index[tested["biased"]]
        sentences.append(
            f"These favour some generators beyond chance: {some(biased, 8)}."
            if len(biased)
            else "There is no evidence of bias: allowing for the number of judges, every Bias-Index is within chance."
        )
    if len(partial := board.index[board["rank"].isna() & board["macro_f1"].notna()]):
        sentences.append(f"Not ranked, as they graded only some of the labelled generators: {some(partial)}.")
    sentences += _withheld(board, "macro_f1", "Macro-F1") + ([_advice(ranked)] if len(ranked) else [])
    return Exhibit("judge_findings", "Findings on judges", origin(scores), sentences=sentences)


def difference(first: str, second: str, found: pd.Series) -> str:
    """One sentence for the result of `compare`."""
    gap, low, high, p = found[["difference", "low", "high", "p"]]
    if gap < 0:
        first, second, gap, low, high = second, first, -gap, -high, -low
    if pd.isna(p):
        return f"{first} is {text.number(gap)} points above {second}, but one task cannot show whether that is chance."
    if low == high and p >= ALPHA and gap:
        return f"{first} leads {second} by {text.number(gap)} points on every task, but so few tasks could be chance."
    chance = "p < 0.001" if p < 0.001 else f"p = {text.p_value(p)}"
    size = f"{text.number(gap)} points (95 % interval {text.number(low)} to {text.number(high)}, {chance})"
    return (
        f"{first} beats {second} by {size}."
        if p < ALPHA
        else f"{first} cannot be told from {second}: it leads by {size}."
    )


def generators(scores: Scores) -> Exhibit:
    board = scores.leaderboard()
    ranked, sentences = board.dropna(subset="score"), []
    if len(ranked):
        best = _with_interval(*ranked.reindex(columns=["score", "low", "high"]).iloc[0])
        verb = "scores highest:" if len(ranked) > 1 else "scores"
        sentences.append(f"Graded by {scores.grader}, {ranked.index[0]} {verb} {best}.")
    graded = scores.table[scores.table["judge"] == scores.grader]
    if graded.empty:
        return Exhibit("generator_findings", "Findings on generators", origin(scores), sentences=sentences)
    if not board["all_tasks"].all():
        sentences.append("The generators answered different tasks, so only paired differences compare like with like.")
    sentences += _ties(ranked, "generator") if len(ranked) > 2 else []
    if len(ranked) > 1 and (gap := generator_differences(graded)(*ranked.index[:2])).tasks:
        sentences.append(difference(ranked.index[0], ranked.index[1], pd.Series(gap.as_difference())))
    if ungraded := list(scores.generators.index.difference(board.index)):
        sentences.append(f"{scores.grader} has not graded {some(ungraded)}, which this ranking therefore leaves out.")
    sentences += _withheld(board, "score", "score") + _caveats(scores)
    return Exhibit("generator_findings", "Findings on generators", origin(scores), sentences=sentences)


def _caveats(scores: Scores) -> list[str]:
    own = scores.records[scores.records["judge"] == scores.grader]
    sentences = [
        f"If its labelled pairs were drawn at random, {name}'s corrected score is {_with_interval(*row[:3])}."
        for name, row in overall(own, "corrected_score", "generator").dropna(subset="value").iterrows()
    ]
    if scores.grader not in scores.judges.index:
        return [*sentences, "No label checks these scores; `profbench sheet STUDY labels.xlsx` draws pairs to label."]
    judge = scores.judges.loc[scores.grader]
    if pd.notna(judge["macro_f1"]):
        bias = ", and it favours some generators" if pd.notna(judge["biased"]) and judge["biased"] else ""
        sentences.append(
            f"These scores are only as good as the judge: its Macro-F1 is {text.number(judge['macro_f1'])}{bias}."
        )
    return sentences
