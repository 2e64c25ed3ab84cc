"""Intervals and tests that resample tasks: the delete-one jackknife within strata, with Student's t.

Every statistic here is a function of sums over tasks, so leaving a task out is one subtraction.
See Wolter, Introduction to Variance Estimation, chapter 4.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from profbench_utils.study.schema import ALL, split_types

ALPHA = 0.05
MAX_UNSCORED = 0.02
FEWEST_TASKS = 6  # with fewer, even winning them all is no more than chance
UNSEEN = 4  # pairs that a lucky sample may have missed, as in Agresti and Coull's interval
TASK = ["stratum", "domain", "task_id"]
_MOST_FLIPPED = 18
_NOTHING = 1e-9  # but rounding
Statistic = Callable[[np.ndarray], np.ndarray]  # totals on the last axis → value


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = nan
    df: float = nan
    tasks: int = 0
    p: float = nan  # two-sided against zero, for a difference

    def margin(self, level: float = ALPHA) -> float:
        return float(stdtrit(self.df, 1 - level / 2)) * self.error

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.value - self.margin(), self.value + self.margin()
        if self.p >= ALPHA:  # an interval never excludes what its test cannot
            return np.minimum(low, 0), np.maximum(high, 0)
        return low, high

    def within(self, floor: float = 0, level: float = ALPHA) -> tuple[float, float, float]:
        """The value and its bounds, for a figure that lies between `floor` and 100."""
        value, margin = min(max(self.value, floor), 100), self.margin(level)
        return value, max(value - margin, floor), min(value + margin, 100)  # a missing first argument stays missing

    def tested(self, parts: np.ndarray) -> "Estimate":
        """With p, given each task's part of the value: the larger of the t test's and the sign-flip test's."""
        p = sign_flip_p(parts)
        if (np.abs(parts) > _NOTHING).sum() >= FEWEST_TASKS and self.error > 0:
            p = max(p, float(2 * stdtr(self.df, -abs(self.value) / self.error)))
        return replace(self, p=p)


def sign_flip_p(parts: np.ndarray) -> float:
    """How often the parts add up to as much with random signs. For many parts, the least that this can be."""
    parts = parts[np.abs(parts) > _NOTHING]
    if len(parts) > _MOST_FLIPPED:
        return 2.0 ** (1 - len(parts))
    totals = parts[:1].sum(keepdims=True)
    for part in parts[1:]:
        totals = np.concatenate([totals + part, totals - part])
    return float((np.abs(totals) >= abs(parts.sum()) - _NOTHING).mean())


def ratio(totals: np.ndarray) -> np.ndarray:
    return 100 * totals[..., 0] / totals[..., 1]


def ratio_step(totals: np.ndarray) -> np.ndarray:
    """How far one pair moves a `ratio`, where the third total sums the pairs' squared weights."""
    return 100 * totals[..., 2] / totals[..., 1] ** 2


def add_up(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The sum of the rows with each number in `by`."""
    columns = [np.bincount(by, column) for column in values.reshape(len(values), -1).T]
    return np.column_stack(columns).reshape(-1, *values.shape[1:])


def deviations(
    statistic: Statistic, sums: np.ndarray, strata: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's scaled effect on its `group`'s statistic, whose squares add up to the variance; and its cell.

    A cell is a stratum of a group or, since a lone task cannot be left out of its stratum, the whole of such a group.
    """
    cell = pd.factorize(group * len(sums) + pd.factorize(strata)[0])[0]
    has_lone_task = np.bincount(group, np.bincount(cell)[cell] < 2)[group] > 0
    cell = pd.factorize(np.where(has_lone_task, -1 - group, cell))[0]
    size = np.bincount(cell)[cell]  # transposed arrays have their tasks last, where this broadcasts
    left_out = (add_up(sums, cell)[cell].T - size * sums.T) / (size - 1)
    replicates = statistic(add_up(sums, group)[group] + left_out.T)
    pieces = (replicates.T - add_up(replicates, cell)[cell].T / size) * np.sqrt((size - 1) / size)
    return pieces.T, cell


@np.errstate(divide="ignore", invalid="ignore")
def jackknives(
    statistic: Statistic, sums: np.ndarray, strata: np.ndarray, step: Statistic, group: np.ndarray
) -> list[Estimate]:
    """For each group of tasks, the statistic of their `sums` with its error and Satterthwaite's degrees of freedom.

    `step` is how far one pair moves it. A few such steps are added to the variance, so that tasks which happen to
    agree, or errors too rare to have shown, do not pass for certainty.
    """
    totals, tasks = add_up(sums, group), np.bincount(group)
    pieces, cell = deviations(statistic, sums, strata, group)
    of_cells, dfs = np.bincount(cell, pieces**2), np.bincount(cell) - 1
    owner = group[np.unique(cell, return_index=True)[1]]
    variance = np.bincount(owner, of_cells)
    df = np.where(variance > 1e-18, variance**2 / np.bincount(owner, of_cells**2 / dfs), np.bincount(owner, dfs))
    error = np.where(tasks > 1, np.sqrt(variance + UNSEEN * step(totals) ** 2), nan)
    return [
        Estimate(*row) for row in zip(*(part.tolist() for part in (statistic(totals), error, df, tasks)), strict=True)
    ]


def jackknife(statistic: Statistic, sums: np.ndarray, strata: np.ndarray, step: Statistic) -> Estimate:
    """The same for one group."""
    return jackknives(statistic, sums, strata, step, np.zeros(len(sums), int))[0] if len(sums) else Estimate(nan)


def mean_over_tasks(parts: ArrayLike, strata: ArrayLike, step: float = 0) -> Estimate:
    """The sum of each task's part in a mean, such as `points` of `pair_gaps` by task, with its interval and p.

    Give every task, with 0 where it has no part. `step` is how far one pair moves the sum.
    """
    sums = np.asarray(parts, float)[:, None]
    found = jackknife(lambda totals: totals[..., 0], sums, np.asarray(strata), lambda _: np.asarray(step))
    return found.tested(sums[:, 0])


def estimates_by(
    sums: pd.DataFrame, keys: list[str], columns: list[str], statistic: Statistic, step: Statistic
) -> pd.Series:
    """An Estimate for each group of per-task sums. A task whose sums are all zero takes no part."""
    groups, values = sums.groupby(keys), sums[columns].to_numpy(float)
    found = np.full(groups.ngroups, Estimate(nan))
    if (counted := values.any(axis=1)).any():
        group, places = pd.factorize(groups.ngroup().to_numpy()[counted])
        found[places] = jackknives(statistic, values[counted], sums["stratum"].to_numpy()[counted], step, group)
    return pd.Series(found, groups.size().index)


def bounds_by(
    sums: pd.DataFrame,
    keys: list[str],
    columns: list[str],
    statistic: Statistic,
    step: Statistic,
    floor: float = 0,
    level: float = ALPHA,
) -> pd.DataFrame:
    """`value`, `low` and `high` for each group of per-task sums, kept between `floor` and 100."""
    found = estimates_by(sums, keys, columns, statistic, step)
    rows = [estimate.within(floor, level) for estimate in found]
    return pd.DataFrame(rows, found.index, ["value", "low", "high"], float)


def sum_by(rows: pd.DataFrame, keys: list[str], **columns: ArrayLike) -> pd.DataFrame:
    """Sum the given columns, which have no missing value, by the rows' keys."""
    implied = ["stratum", "domain"] if "task_id" in keys else []
    group = rows.groupby([key for key in keys if key not in implied]).ngroup().to_numpy()
    sums = {name: np.bincount(group, np.asarray(column, float)) for name, column in columns.items()}
    member = np.zeros(group.max(initial=-1) + 1, int)
    member[group] = np.arange(len(group))
    names = {key: rows[key].take(member).astype("int64" if key == "sample" else "str").array for key in keys}
    return pd.DataFrame(names | sums)


def by_domain(sums: pd.DataFrame) -> pd.DataFrame:
    """The rows twice: in the slice All, and in their domain's."""
    return pd.concat(
        [sums.assign(slice=ALL), sums.assign(slice=sums["domain"])[sums["domain"] != ""]], ignore_index=True
    )


def by_type(sums: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sums by `keys` and criterion type. A criterion with two types counts in both."""
    types = {cell: split_types(cell) for cell in sums["criterion_type"].unique()}
    named = [(cell, name) for cell, names in types.items() for name in names]
    rows = sums.merge(pd.DataFrame(named, columns=["criterion_type", "slice"], dtype="str"))
    return sum_by(rows, [*keys, "slice"], **rows.drop(columns=[*keys, "slice", "criterion_type"]))


def withhold(estimates: pd.DataFrame, unscored_share: pd.Series) -> pd.DataFrame:
    """Blank the estimates that rest on too few of their pairs."""
    too_many = unscored_share.reindex(estimates.index) > MAX_UNSCORED
    return estimates.assign(**{name: estimates[name].mask(too_many) for name in ["value", "low", "high"]})
