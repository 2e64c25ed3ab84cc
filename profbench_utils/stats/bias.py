"""A judge's bias toward each generator, the Bias-Index, whether chance explains it, and whether it is favouritism."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from profbench_utils.stats.agreement import CONFUSION, GAPS, label_counts, macro_f1_of, summed
from profbench_utils.stats.intervals import (
    ALPHA,
    TASK,
    UNSEEN,
    Estimate,
    bounds_by,
    deviations,
    ratio,
    ratio_step,
    sign_flip_p,
    withhold,
)
from profbench_utils.study.schema import REPORT

SHUFFLES = 10_000
_SHUFFLED_REPORTS = 100_000_000  # beyond 10,000 reports, fewer shuffles keep the time in bounds


def _errors(counts: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    sums = summed(counts, keys)
    error = sums["false_yes"] - sums["false_no"]
    return sums.assign(error=error, scored=sums[CONFUSION].sum(axis=1), unscored=sums[GAPS].sum(axis=1))


def _lacking(counts: pd.DataFrame, sums: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The share of each group's labelled pairs that is unscored, or all of it if its labels miss a stratum."""
    totals = sums.groupby(keys)[["unscored", "scored"]].sum()
    blind = counts.groupby(keys)["unknown_generator"].any()
    return (totals["unscored"] / totals.sum(axis=1)).mask(blind, 1)


def bias(counts: pd.DataFrame, level: float = ALPHA) -> pd.DataFrame:
    """The mean of verdict minus label, for each judge and generator."""
    keys = ["judge", "generator"]
    sums = _errors(counts, [*keys, *TASK])
    estimates = bounds_by(sums, keys, ["error", "scored", "squares"], ratio, ratio_step, -100, level)
    return withhold(estimates, _lacking(counts, sums, keys)).reset_index()


def joint_bias(table: pd.DataFrame) -> pd.DataFrame:
    """`bias` with Bonferroni's intervals, which hold for all rows at once, and whether each is `beyond_chance`."""
    counts, keys = label_counts(table), ["judge", "generator"]
    found = bias(counts, ALPHA / counts.groupby(keys).ngroups)
    excludes_zero = (found["low"] > 0) | (found["high"] < 0)
    # As on a leaderboard, the signs of the tasks must bear it out too. The interval then holds zero if they do not.
    tasks = _errors(counts, [*keys, *TASK]).merge(found.loc[excludes_zero, keys].reset_index())
    signs = tasks.groupby("index")["error"].agg(lambda errors: sign_flip_p(errors.to_numpy()))
    beyond = signs.reindex(found.index) < ALPHA
    low, high = (
        found["low"].where(beyond, found["low"].clip(upper=0)),
        found["high"].where(beyond, found["high"].clip(0)),
    )
    return found.assign(low=low, high=high, beyond_chance=beyond)


def bias_index(counts: pd.DataFrame) -> pd.DataFrame:
    """`bias_index` (largest bias minus smallest) and `overall` (Macro-F1 minus that) for each judge."""
    sums = _errors(counts, ["judge", "generator", *TASK])
    cubes = _cubes(sums, ["error", "scored", "squares", *CONFUSION])
    rows = [(judge, *row) for judge, cube, strata in cubes for row in _extremes(cube, strata)]
    estimates = pd.DataFrame(rows, columns=["judge", "metric", "value", "low", "high"]).set_index("judge")
    return withhold(estimates, _lacking(counts, sums, ["judge"])).reset_index()


def _cubes(sums: pd.DataFrame, columns: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each judge, its sums as tasks × columns × generators, and each task's stratum."""
    values = sums[columns].to_numpy()
    tasks, generators, strata = (pd.factorize(sums[key])[0] for key in ["task_id", "generator", "stratum"])
    for judge, own in sums.groupby("judge").indices.items():
        _, first, task = np.unique(tasks[own], return_index=True, return_inverse=True)
        generator = pd.factorize(generators[own])[0]
        cube = np.zeros((len(first), len(columns), generator.max() + 1))
        cube[task, :, generator] = values[own]
        yield judge, cube, strata[own][first]


def favouritism(counts: pd.DataFrame) -> pd.Series:
    """For each judge, p that it says Yes equally often to every generator, among pairs with the same task and label.

    A judge that errs evenly has a Bias-Index too, since weak generators have more pairs to pass wrongly.
    """
    found = {}
    for judge, cube, _ in _cubes(summed(counts, ["judge", "generator", *TASK]), CONFUSION):
        yes, pairs = cube[:, :2], cube[:, :2] + cube[:, 2:]  # tasks × label × generators
        expected = pairs * yes.sum(2, keepdims=True) / pairs.sum(2, keepdims=True).clip(1e-9)
        parts = (yes - expected).sum(1)  # as in Mantel and Haenszel's test, with a stratum for each task and label
        tests = [_t_test(part).p for part in parts.T]
        found[judge] = min(1, min(tests) * (1 if len(tests) == 2 else len(tests)))
    return pd.Series(found, dtype=float)


def _t_test(parts: np.ndarray) -> Estimate:
    """Of the parts' sum. It is what the jackknife comes to for a sum in one stratum."""
    error = np.sqrt(len(parts) * parts.var(ddof=1)) if len(parts) > 1 else np.nan
    return Estimate(parts.sum(), error, len(parts) - 1).tested(parts)


@np.errstate(divide="ignore", invalid="ignore")
def _extremes(cube: np.ndarray, strata: np.ndarray) -> list[tuple]:
    """A maximum has no smooth error, so its bounds come from those of every gap between two generators."""
    is_scored = cube[:, 1] > 0
    cube, strata = cube[is_scored.any(1)][:, :, is_scored.any(0)], strata[is_scored.any(1)]
    count = cube.shape[2]
    if count < 2:
        return [(metric, np.nan, np.nan, np.nan) for metric in ("bias_index", "overall")]

    def parts(totals: np.ndarray) -> np.ndarray:
        own = totals.swapaxes(-1, -2)
        return np.concatenate([ratio(own), macro_f1_of(own[..., 3:].sum(-2))[..., None]], axis=-1)

    values = parts(cube.sum(0))
    pieces, strata = deviations(parts, cube, strata, np.zeros(len(cube), int))
    steps = np.append(ratio_step(cube.sum(0).T), 0)
    covariance, answered = pieces.T @ pieces + np.diag(UNSEEN * steps**2), (cube[:, 1] > 0).sum(0)
    one, other = np.nonzero(~np.eye(count, dtype=bool))
    df = (np.minimum(answered[one], answered[other]) - strata.max() - 1).clip(1)
    gaps = values[one] - values[other]
    variance = covariance[one, one] + covariance[other, other] - 2 * covariance[one, other]
    any_gap, one_gap = stdtrit(df, 1 - ALPHA / len(gaps)), stdtrit(df, 1 - ALPHA / 2)

    def largest(terms: np.ndarray, variances: np.ndarray) -> np.ndarray:
        errors = np.sqrt(variances.clip(0))
        return np.array([terms.max(), (terms - any_gap * errors).max(), (terms + one_gap * errors).max()])

    with_f1 = variance + covariance[-1, -1] - 2 * (covariance[one, -1] - covariance[other, -1])
    index = largest(gaps, variance).clip(0, 200)
    # Overall is minus the largest of gap − Macro-F1, so its bounds change places.
    value, high, low = (-largest(gaps - values[-1], with_f1)).clip(-200, 100)
    return [("bias_index", *index), ("overall", value, low, high)]


def bias_test(counts: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """`bias_p` and `bias_floor`, the Bias-Index that a fair judge stays under 95 % of the time.

    Generators are shuffled among whole reports within a task, since errors on one report go together.
    """
    sums = _errors(counts, ["judge", *REPORT])
    alike = defaultdict(list)  # judges with the same reports share their shuffles
    for judge, generators in sums.groupby("judge")["generator"].unique().items():
        alike[frozenset(generators)].append(judge)
    rows: list[tuple] = []
    for generators, judges in alike.items():
        if len(generators) > 1:
            wide = sums[sums["judge"].isin(judges)].pivot(index=REPORT, columns="judge", values=["error", "scored"])
            wide = wide.swaplevel(axis=1).sort_index(axis=1).sort_index().fillna(0)
            observed, null = _shuffled_indices(wide, np.random.default_rng(seed))
            p = (1 + (null >= observed - 1e-9).sum(0)) / (1 + len(null))
            rows += zip(judges, p, np.quantile(null, 1 - ALPHA, axis=0), strict=True)
    return pd.DataFrame(rows, columns=["judge", "bias_p", "bias_floor"]).set_index("judge")


@np.errstate(divide="ignore", invalid="ignore")
def _shuffled_indices(reports: pd.DataFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each judge's Bias-Index as observed and under every shuffle. Rows are sorted by task."""
    sums, size = np.ascontiguousarray(reports.to_numpy()), len(reports)
    task, generator = (pd.factorize(reports.index.get_level_values(name))[0] for name in REPORT[:2])
    by_generator, counts = np.argsort(generator, kind="stable"), np.bincount(generator)
    per_task = np.bincount(task)[task]
    blocks = [np.flatnonzero(per_task == width).reshape(-1, width) for width in np.unique(per_task)]

    def indices(orders: np.ndarray) -> np.ndarray:
        starts = np.concatenate([[0], np.tile(counts, len(orders)).cumsum()])
        picks = csr_array((np.ones(orders.size), orders[:, by_generator].ravel(), starts), (len(starts) - 1, size))
        biases = ratio((picks @ sums).reshape(len(orders), len(counts), -1, 2))
        return np.fmax.reduce(biases, axis=1) - np.fmin.reduce(biases, axis=1)

    def shuffle(times: int) -> np.ndarray:
        orders = np.empty((times, size), np.int32)
        for block in blocks:
            orders[:, block.ravel()] = rng.permuted(np.tile(block, (times, 1, 1)), axis=2).reshape(times, -1)
        return orders

    total, step = int(np.clip(_SHUFFLED_REPORTS // size, 200, SHUFFLES)), max(1, 1_000_000 // size)
    null = [indices(shuffle(min(step, total - done))) for done in range(0, total, step)]
    return indices(np.arange(size)[None])[0], np.concatenate(null)
