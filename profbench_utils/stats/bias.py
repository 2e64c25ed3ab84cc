"""A judge's bias toward each generator, the Bias-Index, and whether chance explains it."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from profbench_utils.stats.agreement import CONFUSION, confusion, macro_f1_of
from profbench_utils.stats.intervals import ALPHA, TASK, deviations, estimate_by, ratio, sum_by, withhold
from profbench_utils.study.schema import REPORT

SHUFFLES = 10_000
_SHUFFLED_REPORTS = 100_000_000  # beyond 10,000 reports, fewer shuffles keep the time in bounds


def _errors(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    rows = table[table["labelled"]]
    sums = sum_by(rows, keys, **confusion(rows["verdict"], rows["human"]), unscored=rows["verdict"].isna())
    return sums.assign(error=sums["false_yes"] - sums["false_no"], scored=sums[CONFUSION].sum(axis=1))


def _unscored_share(sums: pd.DataFrame, keys: list[str]) -> pd.Series:
    totals = sums.groupby(keys)[["unscored", "scored"]].sum()
    return totals["unscored"] / totals.sum(axis=1)


def bias(table: pd.DataFrame, alpha: float = ALPHA) -> pd.DataFrame:
    """The mean of verdict minus label, for each judge and generator."""
    keys = ["judge", "generator"]
    sums = _errors(table, [*keys, *TASK])
    return withhold(
        estimate_by(sums, keys, ["error", "scored"], ratio, -100, alpha), _unscored_share(sums, keys)
    ).reset_index()


def joint_bias(table: pd.DataFrame) -> pd.DataFrame:
    """`bias` with Bonferroni's intervals, which hold for all rows at once, and whether each is `beyond_chance`."""
    found = bias(table, ALPHA / table[table["labelled"]].groupby(["judge", "generator"]).ngroups)
    return found.assign(beyond_chance=(found["low"] > 0) | (found["high"] < 0))


def bias_index(table: pd.DataFrame) -> pd.DataFrame:
    """`bias_index` (largest bias minus smallest) and `overall` (Macro-F1 minus that) for each judge."""
    sums = _errors(table, ["judge", "generator", *TASK])
    rows = [(judge, *row) for judge, own in sums.groupby("judge") for row in _extremes(own[own["scored"] > 0])]
    estimates = pd.DataFrame(rows, columns=["judge", "metric", "value", "low", "high"]).set_index("judge")
    return withhold(estimates, _unscored_share(sums, ["judge"])).reset_index()


@np.errstate(divide="ignore", invalid="ignore")
def _extremes(sums: pd.DataFrame) -> list[tuple]:
    """A maximum has no smooth error, so its bounds come from those of every gap between two generators."""
    count = sums["generator"].nunique()
    if count < 2:
        return [(metric, np.nan, np.nan, np.nan) for metric in ("bias_index", "overall")]
    wide = sums.set_index([*TASK, "generator"])[["error", "scored", *CONFUSION]].unstack(fill_value=0)

    def parts(totals: np.ndarray) -> np.ndarray:
        cube = totals.reshape(*totals.shape[:-1], 6, count)
        f1 = macro_f1_of(cube[..., 2:, :].sum(-1))
        return np.concatenate([100 * cube[..., 0, :] / cube[..., 1, :], f1[..., None]], axis=-1)

    values = parts(wide.to_numpy().sum(0))
    pieces, strata = deviations(parts, wide.to_numpy(), pd.factorize(wide.index.get_level_values("domain"))[0])
    covariance, answered = pieces.T @ pieces, (wide["scored"] > 0).sum().to_numpy()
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


def bias_test(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """`bias_p` and `bias_floor`, the Bias-Index that a fair judge stays under 95 % of the time.

    Generators are shuffled among whole reports within a task, since errors on one report go together.
    """
    sums = _errors(table, ["judge", *REPORT])
    alike = defaultdict(list)  # judges with the same reports share their shuffles
    for judge, own in sums.groupby("judge"):
        alike[frozenset(own["generator"])].append((judge, own))
    rows: list[tuple] = []
    for generators, judges in alike.items():
        if len(generators) > 1:
            wide = pd.concat({judge: own.set_index(REPORT)[["error", "scored"]] for judge, own in judges}, axis=1)
            observed, null = _shuffled_indices(wide.fillna(0).sort_index(), np.random.default_rng(seed))
            p = (1 + (null >= observed - 1e-9).sum(0)) / (1 + len(null))
            rows += zip([judge for judge, _ in judges], p, np.quantile(null, 1 - ALPHA, axis=0), strict=True)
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
