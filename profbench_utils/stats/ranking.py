"""The rules of every leaderboard. Names play no part in them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import ALPHA
from profbench_utils.stats.solvers import undominated


def level(rows: int) -> float:
    """The best is picked after seeing them all, so any two rows might have been compared."""
    return ALPHA / max(1, rows * (rows - 1) // 2)


def reachable(links: np.ndarray) -> np.ndarray:
    """Whether a path leads from each row to each other."""
    paths = links | np.eye(len(links), dtype=bool)
    for via in range(len(paths)):
        paths |= paths[:, [via]] & paths[via]
    return paths


def ranks(rows: pd.DataFrame, beats: np.ndarray | None = None) -> pd.Series:
    """By `value`, but no row is placed above one that `beats` it, and a ring of such rows shares a place.

    A withheld value keeps its place if its `worst` and `best` cases agree on it.
    """
    least, most = (rows["value"].fillna(rows[case]).round(9).to_numpy() for case in ["worst", "best"])
    surely_above = least[:, None] > most
    paths = reachable(np.zeros_like(surely_above) if beats is None else beats)
    rank, waiting = np.full(len(rows), np.nan), ~np.isnan(least)
    while waiting.any():
        free = waiting & ~(paths & ~paths.T)[waiting].any(0)
        placed = waiting & (paths & paths.T)[free & ~surely_above[free].any(0)].any(0)
        rank[placed], waiting = 1 + (~np.isnan(rank)).sum(), waiting & ~placed
    could_pass = ((most[:, None] >= least) & (least[:, None] <= most) & ~paths & ~paths.T).any(1)
    has_place = rows["value"].notna().to_numpy() | (~could_pass & ~np.isnan(least) & (len(rows) > 1))
    above = (rank[:, None] < rank) & (has_place[:, None] | surely_above)
    return pd.Series(1.0 + above.sum(0), rows.index).where(has_place)


def tied(rank: pd.Series, is_ahead: Callable[[str, str], bool | None]) -> pd.Series:
    """False where a first row is significantly ahead, and missing where none of them can be tested against it."""
    firsts, found = rank.index[rank == 1], {}
    for name in rank.index:
        tests = [False] if name in firsts else [is_ahead(first, name) for first in firsts]
        found[name] = None if set(tests) <= {None} else not any(tests)
    return pd.Series(found, rank.index, "boolean")


def content_keys(values: pd.DataFrame, *groups: np.ndarray) -> list[np.ndarray]:
    """For each row, a hash of all the values in its group: an order for random draws that no renaming changes."""
    hashes = pd.util.hash_pandas_object(values.round(6), index=False)
    return [hashes.groupby(group).transform("sum").to_numpy() for group in groups]


def pareto_frontier(cost: pd.Series, quality: pd.Series) -> pd.Index:
    """The entries that nothing beats on both counts, cheapest first."""
    points = pd.DataFrame({"cost": cost, "quality": quality.round(9)}, dtype=float).dropna()
    return points.index[undominated(points["cost"].to_numpy(), -points["quality"].to_numpy())]
