"""The rules of every leaderboard: who has which place, and who is behind the best beyond chance."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import ALPHA, FEWEST_TASKS, Estimate

Difference = Callable[[str, str], Estimate]


def level(rows: int) -> float:
    """The best is picked after seeing them all, so any two rows might have been compared."""
    return ALPHA / max(1, rows * (rows - 1) // 2)


def is_beyond_chance(gap: Estimate, rows: int) -> bool:
    """For a gap between two of so many rows. Signs alone are too coarse to allow for many; the interval does."""
    return gap.p < ALPHA and abs(gap.value) > gap.margin(level(rows))


def standings(values: pd.Series, cases: pd.DataFrame, difference: Difference, room: float = 0) -> pd.DataFrame:
    """`rank` and `tied` for each row, and the first row's `lead` over it as an Estimate.

    A withheld value keeps its place if its `worst` and `best` cases agree on it. `tied` is False where the first row
    is ahead beyond chance and by more than `room`, and missing where they share too few tasks to say.
    `difference` must count every unscored pair against the first.
    """
    least, most = (values.fillna(cases[case]).round(9).to_numpy() for case in ["worst", "best"])
    surely_above = (least > most[:, None]).sum(1)
    maybe_above = ((most > least[:, None]) & ~np.eye(len(values), dtype=bool)).sum(1)
    is_placed = values.notna() | ((surely_above == maybe_above) & ~np.isnan(least) & (len(values) > 1))
    rank = pd.Series(1.0 + surely_above, values.index).where(is_placed)
    leads: dict[str, Estimate] = {}
    tied = {}
    if rank.notna().any() and rank.min() == 1:
        first = rank.idxmin()
        for name in values.index[~np.isnan(least)]:
            leads[name] = lead = difference(first, name)
            if name == first or lead.tasks >= FEWEST_TASKS:
                tied[name] = not (rank[name] != 1 and lead.value > room and is_beyond_chance(lead, len(values)))
    found = pd.DataFrame({"rank": rank, "tied": pd.Series(tied, dtype="boolean")}, values.index)
    return found.assign(lead=[leads.get(name) for name in values.index])


def comparable(answered: dict[str, set[str]]) -> list[str]:
    """The generators to rank together, given each one's tasks: those that allow the most comparisons of a task."""

    def shared(names: list[str]) -> int:
        return len(set.intersection(*(answered[name] for name in names)))

    def comparisons(names: list[str]) -> int:
        is_a_scrap = shared(names) < min(FEWEST_TASKS, max(len(answered[name]) for name in names))
        return 0 if is_a_scrap else (len(names) - 1) * shared(names)

    groups = [list(answered)]
    while True:
        names = groups[-1]
        if len(names) == 1 or shared(names) == max(len(answered[name]) for name in names):
            break
        # Leave out the one that holds the others back most.
        fewest_first = sorted(names, key=lambda name: len(answered[name]))
        groups.append(max(([other for other in names if other != name] for name in fewest_first), key=shared))
    best = max(groups, key=comparisons)
    return best if comparisons(best) else groups[-1]
