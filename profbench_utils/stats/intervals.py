"""Intervals that resample tasks: the delete-one jackknife within domains, with Student's t.

Every statistic here is a function of sums over tasks, so leaving a task out is one subtraction.
See Wolter, Introduction to Variance Estimation, chapter 4.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from profbench_utils.study.schema import ALL, split_types

ALPHA = 0.05
MAX_UNSCORED = 0.02
TASK = ["domain", "task_id"]
Statistic = Callable[[np.ndarray], np.ndarray]  # totals on the last axis → value


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = nan
    df: float = nan
    tasks: int = 0

    @property
    def bounds(self) -> tuple[float, float]:
        margin = float(stdtrit(self.df, 1 - ALPHA / 2)) * self.error
        return self.value - margin, self.value + margin

    @property
    def p(self) -> float:
        """Two-sided, against zero. With no spread at all it is the sign test's."""
        if self.error < 1e-9:
            return 1.0 if abs(self.value) < 1e-9 else 2.0 ** (1 - self.tasks)
        return float(2 * stdtr(self.df, -abs(self.value) / self.error))

    def as_difference(self) -> dict[str, float]:
        low, high = self.bounds
        return {"difference": self.value, "low": low, "high": high, "p": self.p, "tasks": self.tasks}


def ratio(totals: np.ndarray) -> np.ndarray:
    return 100 * totals[..., 0] / totals[..., 1]


def deviations(statistic: Statistic, sums: np.ndarray, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's scaled effect on the statistic, whose squares add up to the variance, and its stratum."""
    strata = np.unique(domains, return_inverse=True)[1]
    if np.bincount(strata).min() < 2:  # a lone task cannot be left out of its domain
        strata = np.zeros_like(strata)
    pieces = np.empty((len(sums), *np.shape(statistic(sums.sum(0)))))
    for stratum in range(strata.max() + 1):
        own = sums[strata == stratum]
        size = len(own)
        replicates = statistic(sums.sum(0) + (own.sum(0) - size * own) / np.float64(size - 1))
        pieces[strata == stratum] = (replicates - replicates.mean(0)) * np.sqrt((size - 1) / size)
    return pieces, strata


@np.errstate(divide="ignore", invalid="ignore")
def jackknife(statistic: Statistic, sums: np.ndarray, domains: np.ndarray) -> Estimate:
    """The statistic of the tasks' `sums`, with its standard error and Satterthwaite's degrees of freedom."""
    if len(sums) < 2:
        return Estimate(float(statistic(sums.sum(0))), tasks=len(sums))
    pieces, strata = deviations(statistic, sums, domains)
    variances, dfs = np.bincount(strata, pieces**2), np.bincount(strata) - 1
    df = variances.sum() ** 2 / (variances**2 / dfs).sum() if variances.sum() > 1e-18 else dfs.sum()
    return Estimate(float(statistic(sums.sum(0))), float(np.sqrt(variances.sum())), float(df), len(sums))


def estimate_by(
    sums: pd.DataFrame,
    keys: list[str],
    columns: list[str],
    statistic: Statistic,
    floor: float = 0,
    alpha: float = ALPHA,
) -> pd.DataFrame:
    """`value`, `low` and `high` for each group of per-task sums, kept between `floor` and 100."""
    values, domains = sums[columns].to_numpy(float), pd.factorize(sums["domain"])[0]
    rows = []
    for key, where in sums.groupby(keys).indices.items():
        where = where[values[where].any(axis=1)]
        estimate = jackknife(statistic, values[where], domains[where])
        margin = stdtrit(estimate.df, 1 - alpha / 2) * estimate.error
        rows.append(
            (*(key if len(keys) > 1 else [key]), estimate.value, estimate.value - margin, estimate.value + margin)
        )
    estimates = pd.DataFrame(rows, columns=[*keys, "value", "low", "high"]).set_index(keys)
    return estimates.astype(float).clip(floor, 100)


def sum_by(rows: pd.DataFrame, keys: list[str], **columns: pd.Series) -> pd.DataFrame:
    """Sum the given columns by the rows' keys. Missing values count as zero."""
    summed = rows[keys].assign(**{name: column.astype("float64") for name, column in columns.items()})
    return summed.groupby(keys).sum().reset_index().astype({key: "str" for key in keys if key != "sample"})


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
