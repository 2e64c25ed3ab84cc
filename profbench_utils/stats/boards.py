"""Leaderboards: a row per judge, and a row per generator."""

from collections.abc import Sequence

import pandas as pd

from profbench_utils.stats.agreement import usage
from profbench_utils.stats.comparison import generator_differences, judge_differences, tied_with_best
from profbench_utils.stats.intervals import ALPHA
from profbench_utils.stats.records import overall
from profbench_utils.stats.solvers import undominated


def judge_board(table: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """A row per judge with labelled pairs, best Macro-F1 first. Only judges of all labelled pairs are ranked."""
    if table["human"].isna().all():
        return pd.DataFrame()
    labelled = table[table["labelled"]]
    judge = labelled["judge"].astype("str")
    board = overall(records, "macro_f1").rename(columns={"value": "macro_f1"})
    for metric in ["bias_index", "overall", "bias_p", "bias_floor"]:
        board[metric] = overall(records, metric)["value"]
    board = board.assign(pairs=judge.value_counts()).join(usage(labelled))
    ranked = board["macro_f1"].where(board["pairs"] == board["pairs"].max())
    board["rank"] = ranked.round(9).rank(ascending=False, method="min")
    board["tied"] = tied_with_best(ranked, judge_differences(labelled))
    board["biased"] = _rejected(board["bias_p"])
    board["unscored"] = labelled["unscored"].groupby(judge).sum()
    return board.sort_values("rank", kind="stable")


def _rejected(p: pd.Series) -> pd.Series:
    """Which tests stand after Holm's correction for having made all of them."""
    tested = p.dropna()
    stands = tested <= ALPHA / max(1, len(tested))
    if stands.any():  # otherwise the method stops at its first step, and the slow import is spared
        from statsmodels.stats.multitest import multipletests

        stands = multipletests(tested, ALPHA, "holm")[0]
    return pd.Series(stands, tested.index, dtype="boolean").reindex(p.index)


def generator_board(
    table: pd.DataFrame, records: pd.DataFrame, graders: Sequence[str], reports: pd.DataFrame
) -> pd.DataFrame:
    """A row per generator, under the first of `graders` that graded it. The first judge's rows are the `main` ones."""
    boards: list[pd.DataFrame] = []
    for judge in graders:
        placed = [name for board in boards for name in board.index]
        rows = table[(table["judge"] == judge) & ~table["generator"].isin(placed)]
        if len(rows):
            own = records[(records["judge"] == judge) & ~records["generator"].isin(placed)]
            boards.append(_graded_by_one(rows, own).assign(judge=judge, main=not boards))
    return pd.concat(boards).join(report_usage(reports)) if boards else pd.DataFrame()


def _graded_by_one(table: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    by_generator = table.groupby(table["generator"].astype("str"))
    board = overall(records, "score", "generator").rename(columns={"value": "score"})
    for metric in ["score_sd", "rerun_error"]:
        board[metric] = overall(records, metric, "generator")["value"]
    board["tasks"] = by_generator["task_id"].nunique()
    board["all_tasks"] = board["tasks"] == table["task_id"].nunique()
    board["rank"] = board["score"].round(9).rank(ascending=False, method="min")
    board["tied"] = tied_with_best(board["score"], generator_differences(table))
    board["unscored"] = by_generator["unscored"].sum()
    return board.sort_values("rank", kind="stable")


def report_usage(reports: pd.DataFrame) -> pd.DataFrame:
    """For each generator: how its reports ended, their mean length and tokens, and their total cost."""
    written = reports[reports["status"] != "missing"]
    rows = written.assign(chars=written["response"].str.len()).groupby("generator")
    means = rows[["chars", "tokens_in", "tokens_out"]].mean()
    statuses = pd.crosstab(reports["generator"], reports["status"])
    statuses = statuses.reindex(columns=["ok", "cut_off", "refused", "empty", "missing"], fill_value=0)
    costs = rows[["cost_usd", "billed_usd"]].sum(skipna=False)
    return statuses.assign(reports=statuses.sum(axis=1)).join(means).join(costs)


def pareto_frontier(cost: pd.Series, quality: pd.Series) -> pd.Index:
    """The entries that nothing beats on both counts, cheapest first."""
    points = pd.DataFrame({"cost": cost, "quality": quality.round(9)}, dtype=float).dropna()
    return points.index[undominated(points["cost"].to_numpy(), -points["quality"].to_numpy())]
