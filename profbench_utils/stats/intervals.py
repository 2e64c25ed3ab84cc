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

    def within(self, floor: float = 0) -> tuple[float, float, float]:
        """The value and its bounds, for a figure that lies between `floor` and 100."""
        value = np.clip(self.value, floor, 100)
        return value, np.maximum(value - self.margin(), floor), np.minimum(value + self.margin(), 100)

    def tested(self, parts: np.ndarray) -> "Estimate":
        """With p, given each task's part of the value: the larger of the t test's and the sign-flip test's."""
        parts = parts[np.abs(parts) > 1e-9]
        p = sign_flip_p(parts)
        if len(parts) >= FEWEST_TASKS and self.error > 0:
            p = max(p, float(2 * stdtr(self.df, -abs(self.value) / self.error)))
        return replace(self, p=p)


def sign_flip_p(parts: np.ndarray) -> float:
    """How often the parts add up to as much with random signs. For many parts, the least that this can be."""
    if len(parts) > _MOST_FLIPPED:
        return 2.0 ** (1 - len(parts))
    totals = parts[:1].sum(keepdims=True)
    for part in parts[1:]:
        totals = np.concatenate([totals + part, totals - part])
    return float((np.abs(totals) >= abs(parts.sum()) - 1e-9).mean())


def ratio(totals: np.ndarray) -> np.ndarray:
    return 100 * totals[..., 0] / totals[..., 1]


def ratio_step(totals: np.ndarray) -> np.ndarray:
    """How far one pair moves a `ratio`, where the third total sums the pairs' squared weights."""
    return 100 * totals[..., 2] / totals[..., 1] ** 2


def deviations(statistic: Statistic, sums: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's scaled effect on the statistic, whose squares add up to the variance, and its stratum's number."""
    strata = np.unique(strata, return_inverse=True)[1]
    if np.bincount(strata).min() < 2:  # a lone task cannot be left out of its stratum
        strata = np.zeros_like(strata)
    member = np.arange(strata.max() + 1)[:, None] == strata
    size = member.sum(1)[strata][:, None]
    replicates = statistic(sums.sum(0) + ((member @ sums)[strata] - size * sums) / (size - 1))
    flat = replicates.reshape(len(sums), -1)
    pieces = (flat - (member @ flat)[strata] / size) * np.sqrt((size - 1) / size)
    return pieces.reshape(replicates.shape), strata


@np.errstate(divide="ignore", invalid="ignore")
def jackknife(statistic: Statistic, sums: np.ndarray, strata: np.ndarray, step: Statistic) -> Estimate:
    """The statistic of the tasks' `sums`, with its standard error and Satterthwaite's degrees of freedom.

    `step` is how far one pair moves it. A few such steps are added to the variance, so that tasks which happen to
    agree, or errors too rare to have shown, do not pass for certainty.
    """
    totals = sums.sum(0)
    if len(sums) < 2:
        return Estimate(float(statistic(totals)), tasks=len(sums))
    pieces, strata = deviations(statistic, sums, strata)
    variances, dfs = np.bincount(strata, pieces**2), np.bincount(strata) - 1
    df = variances.sum() ** 2 / (variances**2 / dfs).sum() if variances.sum() > 1e-18 else dfs.sum()
    error = np.sqrt(variances.sum() + UNSEEN * step(totals) ** 2)
    return Estimate(float(statistic(totals)), float(error), float(df), len(sums))


def mean_over_tasks(parts: ArrayLike, strata: ArrayLike, step: float = 0) -> Estimate:
    """The sum of each task's part in a mean, such as `points` of `pair_gaps` by task, with its interval and p.

    Give every task, with 0 where it has no part. `step` is how far one pair moves the sum.
    """
    sums = np.asarray(parts, float)[:, None]
    found = jackknife(lambda totals: totals[..., 0], sums, np.asarray(strata), lambda _: np.asarray(step))
    return found.tested(sums[:, 0])


def estimate_by(
    sums: pd.DataFrame, keys: list[str], columns: list[str], statistic: Statistic, step: Statistic, floor: float = 0
) -> pd.DataFrame:
    """`value`, `low` and `high` for each group of per-task sums, kept between `floor` and 100."""
    values, strata = sums[columns].to_numpy(float), pd.factorize(sums["stratum"])[0]
    rows = []
    for key, where in sums.groupby(keys).indices.items():
        where = where[values[where].any(axis=1)]
        estimate = jackknife(statistic, values[where], strata[where], step)
        rows.append((*(key if len(keys) > 1 else [key]), *estimate.within(floor)))
    return pd.DataFrame(rows, columns=[*keys, "value", "low", "high"]).set_index(keys).astype(float)


def sum_by(rows: pd.DataFrame, keys: list[str], **columns: pd.Series) -> pd.DataFrame:
    """Sum the given columns by the rows' keys. Missing values count as zero."""
    groups = rows.groupby(keys)
    group = groups.ngroup().to_numpy()
    sums = {name: np.bincount(group, column.to_numpy(float, na_value=0)) for name, column in columns.items()}
    first = np.unique(group, return_index=True)[1]
    names = {key: rows[key].take(first).astype("int64" if key == "sample" else "str").array for key in keys}
    return pd.DataFrame(names | sums)


def by_domain(sums: pd.DataFrame) -> pd.DataFrame:
    """The rows twice: in the slice All, and in their domain's."""
    return pd.concat(
        [sums.assign(slice=ALL), sums.assign(slice=sums["domain"]).query("slice != ''")], ignore_index=True
    )


def by_type(sums: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sums by `keys` and criterion type. A criterion with two types counts in both."""
    types = {cell: split_types(cell) for cell in sums["criterion_type"].unique()}
    named = [(cell, name) for cell, names in types.items() for name in names]
    rows = sums.merge(pd.DataFrame(named, columns=["criterion_type", "slice"], dtype="str"))
    return rows.drop(columns="criterion_type").groupby([*keys, "slice"], as_index=False).sum()


def withhold(estimates: pd.DataFrame, unscored_share: pd.Series) -> pd.DataFrame:
    """Blank the estimates that rest on too few of their pairs."""
    too_many = unscored_share.reindex(estimates.index) > MAX_UNSCORED
    return estimates.assign(**{name: estimates[name].mask(too_many) for name in ["value", "low", "high"]})
