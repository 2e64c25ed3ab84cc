"""Generators' scores and the gaps between them, by labels, by one judge, or by a judge corrected with labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import FEWEST_TASKS, MAX_UNSCORED, TASK, Estimate, jackknife, sum_by
from profbench_utils.stats.scores import GRADED, domain_weights
from profbench_utils.study.schema import ALL, CRITERION

FEWEST_LABELS = 40  # for a corrected score
_SUMS = ["judged", "weight", "mass", "gap", "checked", "squares"]
Basis = Literal["labels", "corrected", "judge"]


def label_of(rows: pd.DataFrame) -> pd.Series:
    """1, 0 or missing. A tie between raters is a half, since dropping ties would leave only the easy pairs."""
    return rows["human"].astype(float).mask(rows["tied"], 0.5)


def _shares(rows: pd.DataFrame, corrected: bool) -> pd.DataFrame:
    """Each pair's part in its task's score (`judged`, `worst`, `best`), and in the correction of that by the labels.

    The correction is the mean of label minus verdict: prediction-powered inference (Angelopoulos et al., 2023).
    """
    weight, verdict = rows["weight"], rows["verdict"].astype(float)
    task = rows.groupby([*GRADED, "task_id"]).ngroup()
    report = rows.groupby([task, "sample"]).ngroup()

    def share_among(counted: pd.Series) -> pd.Series:
        offered = (weight.clip(lower=0) * counted).groupby(report).transform("sum")
        samples = report.where(offered > 0).groupby(task).transform("nunique")
        return (weight * counted / offered / samples).where(offered > 0, 0)

    share = share_among(pd.Series(True, rows.index))
    if corrected:
        label = label_of(rows)
        judged = worst = best = share * verdict.fillna(0)  # any stand-in is corrected like the judge's other errors
        checked = share * rows["label_weight"] * label.notna()
        gap = checked * (label - verdict.fillna(0)).fillna(0)
    else:
        checked = share_among(verdict.notna())
        judged, gap = checked * verdict.fillna(0), 0 * share
        worst, best = (share * verdict.fillna(is_met.astype(float)) for is_met in (weight < 0, weight > 0))
    parts = {"judged": judged, "worst": worst, "best": best, "gap": gap}
    return pd.DataFrame(parts | {"mass": share.abs(), "checked": checked.abs(), "squares": checked**2})


def _weighted(tasks: pd.DataFrame) -> np.ndarray:
    """One generator's _SUMS by task, with each task's weight in the overall score."""
    weight = domain_weights(tasks).to_numpy()
    sums = np.column_stack([tasks[name] for name in _SUMS]) * weight[:, None]
    sums[:, -1] *= weight
    return sums


def _score(totals: np.ndarray) -> np.ndarray:
    judged, weight, mass, gap, checked, _ = np.moveaxis(totals, -1, 0)
    return 100 * (judged + np.where(gap == 0, 0, gap * mass / checked)) / weight


def _step(totals: np.ndarray) -> np.ndarray:
    _, weight, mass, _, checked, squares = np.moveaxis(totals, -1, 0)
    return 100 * squares * (mass / checked / weight) ** 2


def _capped(estimate: Estimate, *sides: pd.DataFrame) -> Estimate:
    """A correction is only as sure as the tasks that have labels make it."""
    checked = min((tasks["checked"] > 0).sum() for tasks in sides)
    return replace(estimate, df=min(estimate.df, max(1, checked - 1)))


def _estimate(tasks: pd.DataFrame) -> Estimate:
    return _capped(jackknife(_score, _weighted(tasks), tasks["stratum"].to_numpy(), _step), tasks)


def label_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Under each judge: `human_score` where a generator's every pair is labelled, `corrected_score` where some are."""
    share = label_of(table).notna().groupby([table["judge"], table["generator"]], sort=False).mean()
    graded = (share == 1)[share > 0].reset_index(name="is_whole")
    # Where every pair is labelled the judge makes no difference, so one stands for all.
    first = graded.groupby(["generator", "is_whole"])["judge"].transform("first")
    graded["stand_in"] = first.where(graded["is_whole"], graded["judge"])
    stands_in = graded.loc[graded["judge"] == graded["stand_in"], GRADED]
    rows = table[table["judge"].isin(stands_in["judge"])].merge(stands_in)
    has_label = label_of(rows).notna()
    counts = {"labels": has_label, "open": ~has_label & ~rows["labelled"], "lost": ~has_label & rows["labelled"]}
    sums = sum_by(rows, [*GRADED, *TASK], **_shares(rows, True), **counts, unchecked=rows["unchecked"])
    found = []
    for key, tasks in sums.assign(weight=1.0).groupby(GRADED):
        is_partial = tasks["open"].any()
        is_sound = _has_enough(tasks) if is_partial else tasks["lost"].sum() <= MAX_UNSCORED * tasks["labels"].sum()
        numbers = _estimate(tasks).within() if is_sound else [np.nan] * 3
        found.append((*key, ALL, "corrected_score" if is_partial else "human_score", *numbers))
    scores = pd.DataFrame(found, columns=["stand_in", "generator", "slice", "metric", "value", "low", "high"])
    return graded.drop(columns="is_whole").astype("str").merge(scores).drop(columns="stand_in")


def _has_enough(tasks: pd.DataFrame) -> bool:
    """Whether a generator's labels can stand for the rest: enough of them, and no kind of pair or domain left out."""
    labels, pairs = tasks["labels"].sum(), tasks["labels"].sum() + tasks["open"].sum()
    if tasks["unchecked"].sum() > MAX_UNSCORED * pairs:
        return False
    drawn = (tasks["labels"] > 0).sum()
    reached = tasks["domain"].isin(tasks["domain"][tasks["labels"] > 0]).mean()
    could_be_random = labels >= FEWEST_LABELS and drawn >= FEWEST_TASKS - 1 and reached**drawn > 0.01
    return bool(could_be_random or labels >= 0.9 * pairs)


@dataclass(frozen=True)
class Evidence:
    """A row per pair of some generators, with the `verdict` of one `judge` or, with no judge, of the labels.

    `room` is the most by which the judge's bias could move a gap. It is infinite for a judge that only guesses.
    """

    basis: Basis
    judge: str | None
    rows: pd.DataFrame
    room: float = 0

    @cached_property
    def tasks(self) -> dict[str, pd.DataFrame]:
        """For each generator, its sums by task."""
        has_label = label_of(self.rows).notna()
        counts = {"labels": has_label, "open": ~has_label, "unchecked": self.rows["unchecked"]}
        sums = sum_by(self.rows, ["generator", *TASK], **_shares(self.rows, self.basis == "corrected"), **counts)
        return {name: own.set_index("task_id") for name, own in sums.assign(weight=1.0).groupby("generator")}

    @property
    def is_correctable(self) -> bool:
        return all(map(_has_enough, self.tasks.values()))

    def shared_tasks(self, generators: list[str]) -> set[str]:
        return set.intersection(*(set(self.tasks[name].index) for name in generators))

    def on(self, generators: list[str]) -> "Evidence":
        """Only these generators, on the tasks that all of them answered."""
        keep = self.rows["generator"].isin(generators) & self.rows["task_id"].isin(self.shared_tasks(generators))
        return self if keep.all() else replace(self, rows=self.rows[keep])

    def score(self, generator: str) -> Estimate:
        return _estimate(self.tasks[generator])

    def _paired(self, first: str, second: str, cautious: bool) -> list[pd.DataFrame]:
        sides = [self.tasks[first], self.tasks[second]]
        if cautious:
            sides = [tasks.assign(judged=tasks[case]) for tasks, case in zip(sides, ["worst", "best"], strict=True)]
        elif self.basis != "corrected":
            sides = [tasks[tasks["checked"] > 0] for tasks in sides]
        shared = sides[0].index.intersection(sides[1].index)
        return [tasks.loc[shared] for tasks in sides]

    @np.errstate(divide="ignore", invalid="ignore")
    def difference(self, first: str, second: str, cautious: bool = False) -> Estimate:
        """On the tasks that both answered. If `cautious`, every unscored pair counts against the first."""
        sides = self._paired(first, second, cautious)
        one, other = map(_weighted, sides)
        size = len(_SUMS)
        found = jackknife(
            lambda totals: _score(totals[..., :size]) - _score(totals[..., size:]),
            np.hstack([one, other]),
            sides[0]["stratum"].to_numpy(),
            lambda totals: np.maximum(_step(totals[..., :size]), _step(totals[..., size:])),
        )
        parts = _points(sides[0], sides[0]) - _points(sides[1], sides[1])
        return _capped(found, *sides).tested(parts.to_numpy())

    def pair_gaps(self, first: str, second: str) -> pd.DataFrame:
        """A row per criterion: the share of each side's samples that meet it, and its exact part in `difference`."""
        shares = _shares(self.rows, self.basis == "corrected")
        rows = self.rows.astype({"verdict": float} | dict.fromkeys([*CRITERION, *TASK, "criterion_type"], "str"))
        met, points = {}, []
        for side, name, tasks in zip(
            ["first", "second"], [first, second], self._paired(first, second, False), strict=True
        ):
            own = rows[(rows["generator"] == name) & rows["task_id"].isin(tasks.index)]
            by_pair = _points(shares.loc[own.index].set_axis(own["task_id"]), tasks).to_numpy()
            sums = own.assign(points=by_pair).groupby([*CRITERION, "domain", "stratum", "criterion_type", "weight"])
            met[side] = sums["verdict"].mean()
            points.append(sums["points"].sum())
        return pd.DataFrame(met | {"points": points[0] - points[1]}).reset_index()


def _points(parts: pd.DataFrame, tasks: pd.DataFrame) -> pd.Series:
    """What each of some parts, indexed by task, adds to the overall score of a generator with these `tasks`."""
    weight = domain_weights(tasks)
    checked = weight @ tasks["checked"]
    scale = (weight @ tasks["mass"]) / checked if checked else 0
    return 100 * (parts["judged"] + scale * parts["gap"]) * (weight / weight.sum()).reindex(parts.index).to_numpy()
