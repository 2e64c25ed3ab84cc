"""Intervals and tests that resample tasks: the delete-one jackknife within strata, with Student's t.

Every statistic here is a function of sums over tasks, so leaving a task out is one subtraction.
See Wolter, Introduction to Variance Estimation, chapter 4.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
MAX_UNSCORED = 0.02  # of a figure's weight
FEWEST_TASKS = 6  # with fewer, even winning them all is no more than chance
UNSEEN = 4  # pairs that a lucky sample may have missed, as in Agresti and Coull's interval
ROUNDING = 1e-9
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

    def within(self, floor: float = 0, ceiling: float = 100, level: float = ALPHA) -> tuple[float, float, float]:
        """The value and its bounds, for a figure that cannot pass these limits."""
        ends = self.value, self.value - self.margin(level), self.value + self.margin(level)
        value, low, high = (min(max(end, floor), ceiling) for end in ends)  # a missing first argument stays missing
        return value, low, high

    def tested(self, parts: np.ndarray) -> "Estimate":
        """With p, given each task's part of the value: the larger of the t test's and the sign-flip test's."""
        p = sign_flip_p(parts)
        if (np.abs(parts) > ROUNDING).sum() >= FEWEST_TASKS and self.error > 0:
            p = max(p, float(2 * stdtr(self.df, -abs(self.value) / self.error)))
        return replace(self, p=p)


@dataclass(frozen=True)
class Gap:
    """One minus another. In the `worst` case every unscored pair goes against the first, and in the `best` for it."""

    value: float
    worst: Estimate
    best: Estimate

    @property
    def p(self) -> float:
        return self.worst.p if self.worst.value > 0 else self.best.p if self.best.value < 0 else 1.0

    @property
    def assured(self) -> float:
        """The value or, where that is withheld and the gap is significant even so, its case that is nearest to 0."""
        if np.isnan(self.value) and self.sign():
            return min(self.worst.value, self.best.value, key=abs)
        return self.value

    def sign(self, level: float = ALPHA) -> int:
        """1 or −1 if it is significant in either case, else 0. Signs of tasks are too coarse for a stricter level."""
        if not self.p < ALPHA:
            return 0
        return int(self.worst.value > self.worst.margin(level)) - int(-self.best.value > self.best.margin(level))


def sign_flip_p(parts: np.ndarray) -> float:
    """How often the parts add up to as much with random signs. For many parts, the least that this can be."""
    parts = parts[np.abs(parts) > ROUNDING]
    if len(parts) > _MOST_FLIPPED:
        return 2.0 ** (1 - len(parts))
    halves = [np.zeros(1), np.zeros(1)]  # the totals of each half, to be met in the middle
    for number, part in enumerate(parts):
        halves[number % 2] = np.add.outer(halves[number % 2], [part, -part]).ravel()
    as_low = np.searchsorted(np.sort(halves[0]), ROUNDING - abs(parts.sum()) - halves[1]).sum()
    return min(1.0, 2 * float(as_low) / 2 ** len(parts))


def ratio(totals: np.ndarray) -> np.ndarray:
    return totals[..., 0] / totals[..., 1]


def add_up(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The sum of the rows with each number in `by`."""
    columns = [np.bincount(by, column) for column in values.reshape(len(values), -1).T]
    return np.column_stack(columns).reshape(-1, *values.shape[1:])


def deviations(
    statistic: Statistic, sums: np.ndarray, strata: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's scaled effect on its `group`'s statistic, whose squares add up to the variance; and its peers.

    Those are its stratum or, since a lone task cannot be left out of its stratum, the whole of such a group.
    """
    peers = pd.factorize(group * len(sums) + pd.factorize(strata)[0])[0]
    has_lone_task = np.bincount(group, np.bincount(peers)[peers] < 2)[group] > 0
    peers = pd.factorize(np.where(has_lone_task, -1 - group, peers))[0]
    size = np.bincount(peers)[peers]  # transposed arrays have their tasks last, where this broadcasts
    left_out = (add_up(sums, peers)[peers].T - size * sums.T) / (size - 1)
    replicates = statistic(add_up(sums, group)[group] + left_out.T)
    pieces = (replicates.T - add_up(replicates, peers)[peers].T / size) * np.sqrt((size - 1) / size)
    return pieces.T, peers


@np.errstate(divide="ignore", invalid="ignore")
def jackknives(
    statistic: Statistic, sums: np.ndarray, strata: np.ndarray, group: np.ndarray, design: np.ndarray, step: np.ndarray
) -> list[Estimate]:
    """For each group of tasks, the statistic of their `sums` with its error.

    The degrees of freedom come from the `design`, each task's squared weight, as Bell and McCaffrey's (2002) do.
    `step` is how far one pair moves each group's statistic. A few such steps are added to the variance, so that tasks
    which happen to agree, or errors too rare to have shown, do not pass for certainty.
    """
    pieces, peers = deviations(statistic, sums, strata, group)
    tasks, size = np.bincount(group), np.bincount(peers)[peers]
    error = np.where(tasks > 1, np.sqrt(np.bincount(group, pieces**2) + UNSEEN * step**2), nan)
    df = (np.bincount(group, design) ** 2 / np.bincount(group, design**2 * size / (size - 1))).clip(1)
    columns = statistic(add_up(sums, group)), error, df, tasks
    return [Estimate(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def task_weights(strata: ArrayLike) -> np.ndarray:
    """Each task's share of a score in which every stratum counts the same: each domain, or else all tasks as one."""
    stratum, names = pd.factorize(np.asarray(strata))
    return 1 / np.bincount(stratum)[stratum] / len(names)


def mean_over_tasks(parts: ArrayLike, strata: ArrayLike, step: float = 0, variance: float = 0) -> Estimate:
    """The sum of each task's part in a mean, such as `points` of `pair_gaps` by task, with its interval and p.

    Give every task, with 0 where it has no part. `step` is how far one pair moves the sum, and `variance` is any that
    does not come from the choice of tasks.
    """
    parts, weight = np.asarray(parts, float), task_weights(strata)
    if not len(parts):
        return Estimate(nan, p=1)
    sums, together = np.column_stack([parts, weight]), np.zeros(len(parts), int)
    (found,) = jackknives(ratio, sums, np.asarray(strata), together, weight**2, np.array(step))
    return replace(found, error=(found.error**2 + variance) ** 0.5).tested(parts)


def is_withheld(unscored_share: Any) -> Any:
    return unscored_share > MAX_UNSCORED + ROUNDING


def withhold(estimates: pd.DataFrame, unscored_share: pd.Series) -> pd.DataFrame:
    """Blank the estimates that rest on too little of their weight."""
    blank = is_withheld(unscored_share.reindex(estimates.index))
    return estimates.assign(**{name: estimates[name].mask(blank) for name in ["value", "low", "high"]})
