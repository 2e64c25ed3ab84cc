"""The generators' leaderboard, on the best evidence that its rows share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf

import pandas as pd

from profbench_utils.stats.evidence import Evidence, label_of
from profbench_utils.stats.intervals import MAX_UNSCORED
from profbench_utils.stats.ranking import comparable, standings
from profbench_utils.stats.results import HUMAN, Verdicts
from profbench_utils.stats.scores import generator_scores
from profbench_utils.stats.solvers import undominated
from profbench_utils.study.schema import ALL

_BOUNDS = ["value", "low", "high"]


def fully_labelled(pairs: pd.DataFrame) -> set[str]:
    missing = label_of(pairs).isna().groupby(pairs["generator"]).mean()
    return set(missing.index[missing <= MAX_UNSCORED])


def _judged(verdicts: Verdicts, judge: str, generators: set[str]) -> pd.DataFrame:
    table = verdicts.table
    return table[(table["judge"] == judge) & table["generator"].isin(generators) & table["whole"]]


def best_evidence(verdicts: Verdicts, generators: set[str], all_of_them: bool = False) -> Evidence | None:
    """Labels if they cover all of these generators, else a corrected score if it does, else one judge.

    That judge may have graded only some, unless `all_of_them`. One that was asked for by name comes before the rest.
    """
    labelled = fully_labelled(verdicts.pairs) & generators
    pairs = verdicts.pairs[verdicts.pairs["generator"].isin(labelled)]
    by_labels = Evidence("labels", None, pairs.assign(judge=HUMAN, verdict=label_of(pairs))) if labelled else None
    if verdicts.by == HUMAN or (verdicts.by is None and labelled == generators):
        return by_labels
    by_judges = []
    for judge, room in verdicts.graders.items():
        if len(rows := _judged(verdicts, judge, generators)):
            by_judges.append(Evidence("judge", judge, rows, room))
    if verdicts.by is None:
        of_all = (one for one in by_judges if one.rows["generator"].nunique() == len(generators))
        if (first := next(of_all, None)) and (corrected := replace(first, basis="corrected", room=0)).is_correctable:
            return corrected
    else:
        by_labels = None
    # In order of trust, with a judge that only guesses as the last resort.
    sound = [one for one in by_judges if one.room < inf]
    candidates = [one for one in [*sound, by_labels, *by_judges] if one]
    return next((one for one in candidates if not all_of_them or generators <= set(one.tasks)), None)


def groups(verdicts: Verdicts) -> Iterator[tuple[Evidence, list[str]]]:
    """The main leaderboard's evidence and generators, and then those of any that have to be ranked apart."""
    left = set(verdicts.table.loc[verdicts.table["whole"], "generator"].unique()) | fully_labelled(verdicts.pairs)
    while left and (evidence := best_evidence(verdicts, left)):
        names = comparable({name: set(tasks.index) for name, tasks in evidence.tasks.items()})
        if len(names) < len(evidence.tasks):  # fewer generators may share better evidence
            evidence = best_evidence(verdicts, set(names)) or evidence
            names = [name for name in names if name in evidence.tasks]
        if evidence.basis == "corrected" and not evidence.on(names).is_correctable:
            evidence = replace(evidence, basis="judge", room=verdicts.graders[evidence.judge])
        yield evidence, names
        left -= set(names)


def generator_board(verdicts: Verdicts) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per generator, with the `main` leaderboard first; and the scores behind them, by slice."""
    found = [_board(verdicts, evidence, names) for evidence, names in groups(verdicts)]
    if not found:
        return pd.DataFrame(), pd.DataFrame()
    board = pd.concat(own.assign(group=number) for number, (own, _) in enumerate(found, 1))
    board["main"] = board["group"] == 1
    board["answered"] = verdicts.pairs.groupby("generator")["task_id"].nunique()
    board["all_tasks"] = board["answered"] == verdicts.pairs["task_id"].nunique()
    if len(board) > 1:  # there is no coming first alone
        board.loc[board.groupby("group")["group"].transform("size") == 1, ["rank", "tied"]] = None
    board["rank_apart"], board["rank"] = board["rank"].mask(board["main"]), board["rank"].where(board["main"])
    return board.join(report_usage(verdicts.study.reports)), pd.concat(slices for _, slices in found)


def _board(verdicts: Verdicts, everywhere: Evidence, names: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Scores are on the tasks that all share. A lead is tested on all that the two share, as `compare` does."""
    evidence = everywhere.on(names)
    slices = generator_scores(evidence.rows, verdicts.study)
    board = slices[slices["slice"] == ALL].set_index("generator")
    board = board[[*_BOUNDS, "worst", "best", "score_sd", "rerun_error"]]
    judge, judged = evidence.judge, evidence.rows
    if evidence.basis == "corrected":
        board = board.assign(judge_score=board["value"])
        board[_BOUNDS] = [evidence.score(name).within() for name in board.index]
        board["worst"] = board["best"] = board["value"]
    elif evidence.basis == "labels" and len(verdicts.graders):
        judge = verdicts.graders.index[0]
        judged = _judged(verdicts, judge, set(board.index))
        if len(judged := judged[judged["task_id"].isin(evidence.rows["task_id"].unique())]):
            beside = generator_scores(judged, verdicts.study, slices=False)
            board = board.assign(judge_score=beside.set_index("generator")["value"])
    board = board.assign(basis=evidence.basis, judge=evidence.judge, graded_by=judge, room=evidence.room)
    board["tasks"] = evidence.rows["task_id"].nunique()
    gaps = evidence.rows["verdict"].isna() | evidence.rows.get("unscored", False)
    board["unscored"] = gaps.groupby(evidence.rows["generator"].astype("str")).sum()
    places = standings(board["value"], board, partial(everywhere.difference, cautious=True), evidence.room)
    if evidence.room == inf:
        places[["rank", "tied"]] = None
    board = board.join(places[["rank", "tied"]].astype({"rank": float, "tied": "boolean"}))
    board = board.sort_values(["rank", "value"], ascending=[True, False], kind="stable")
    return board.rename(columns={"value": "score"}), slices.drop(columns="judge")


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
