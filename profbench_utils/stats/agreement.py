"""How well judges agree with the labels."""

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import (
    MAX_UNSCORED,
    TASK,
    Estimate,
    by_domain,
    by_type,
    estimate_by,
    jackknife,
    sum_by,
    withhold,
)
from profbench_utils.study.schema import ALL

CONFUSION = ["true_yes", "false_yes", "false_no", "true_no"]
COUNTED = [*CONFUSION, "squares"]
GAPS = ["open_yes", "open_no", "open_both"]  # unscored, by its label; both where the label is lost too


def confusion(verdict: pd.Series, human: pd.Series) -> dict[str, pd.Series]:
    scored = verdict.notna()
    cells = [verdict & human, verdict & ~human, ~verdict & human, ~verdict & ~human]
    return {name: cell & scored for name, cell in zip(CONFUSION, cells, strict=True)}


def tallies(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The labelled pairs by `keys`: the weight in each cell of CONFUSION and GAPS, and the sum of its `squares`."""
    rows = table.loc[table["labelled"], [*keys, "verdict", "human", "label_weight"]]
    # Each cell is a verdict and a label, with −1 for none.
    verdict, human = (rows[name].astype(float).fillna(-1).to_numpy() for name in ["verdict", "human"])
    places = [(1, 1), (1, 0), (0, 1), (0, 0), (-1, 1), (-1, 0), (-1, -1)]
    weight = rows["label_weight"]
    cells = {
        name: weight * ((verdict == said) & (human == label))
        for name, (said, label) in zip([*CONFUSION, *GAPS], places, strict=True)
    }
    return sum_by(rows, keys, **cells, squares=weight**2 * (verdict >= 0))


def unknown(table: pd.DataFrame, role: str) -> set[str]:
    """The judges, or the generators, that have too many of their pairs in strata with no label."""
    column = "unseen" if role == "judge" else "unchecked"
    if not table[column].any():
        return set()
    sums = sum_by(table, [role], without=table[column], checked=table["labelled"] * table["label_weight"])
    return set(sums[role][sums["without"] > MAX_UNSCORED * (sums["without"] + sums["checked"])])


@np.errstate(divide="ignore", invalid="ignore")
def macro_f1_of(counts: np.ndarray) -> np.ndarray:
    """The mean F1 of Yes and No. A class that neither side ever uses is left out, as in scikit-learn."""
    right, wrong = counts[..., [0, 3]], counts[..., 1:3].sum(-1, keepdims=True)
    used = 2 * right + wrong > 1e-9
    return 100 * np.where(used, 2 * right / (2 * right + wrong), 0).sum(-1) / used.sum(-1)


def f1_step(totals: np.ndarray) -> np.ndarray:
    """How far one more pair can move Macro-F1, given the totals of COUNTED."""
    counts = totals[..., None, :4]
    one_more = counts + np.eye(4) * totals[..., None, 4:] / counts.sum(-1, keepdims=True)
    return np.abs(macro_f1_of(one_more) - macro_f1_of(counts)).max(-1)


def f1_estimate(tasks: pd.DataFrame) -> Estimate:
    """From one judge's `tallies` by task."""
    tasks = tasks[tasks["squares"] > 0]
    return jackknife(macro_f1_of, tasks[COUNTED].to_numpy(), tasks["stratum"].to_numpy(), f1_step)


def f1_difference(first: np.ndarray, second: np.ndarray, strata: np.ndarray) -> Estimate:
    """Macro-F1 of one judge minus another's, from their COUNTED by task on the same pairs."""

    def difference(totals: np.ndarray) -> np.ndarray:
        return macro_f1_of(totals[..., :5]) - macro_f1_of(totals[..., 5:])

    def step(totals: np.ndarray) -> np.ndarray:
        return np.maximum(f1_step(totals[..., :5]), f1_step(totals[..., 5:]))

    sums, swapped = np.hstack([first, second]), np.hstack([second, first])
    found = jackknife(difference, sums, strata, step)
    return found.tested((found.value - difference(sums.sum(0) - sums + swapped)) / 2)


def paired_f1(pairs: pd.DataFrame, first: pd.Series, second: pd.Series) -> Estimate:
    """The same for two columns of verdicts, on the labelled pairs that both scored."""
    both = pairs[first.notna() & second.notna() & pairs["human"].notna()]
    one, other = (tallies(both.assign(verdict=verdict[both.index]), TASK) for verdict in (first, second))
    return f1_difference(one[COUNTED].to_numpy(), other[COUNTED].to_numpy(), one["stratum"].to_numpy())


def verdicts_by_pair(table: pd.DataFrame, column: str = "verdict") -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labelled pairs, and a column of theirs for each judge."""
    rows = table[table["human"].notna()]
    wide = rows.astype({"judge": "str"}).pivot(index="pair", columns="judge", values=column)
    return rows.drop_duplicates("pair").set_index("pair").loc[wide.index], wide


def _range(counts: np.ndarray, open_yes: float, open_no: float, open_both: float) -> tuple[float, float]:
    """Macro-F1 if every unscored verdict is wrong, and if every one is right, over the ways lost labels could fall."""
    yes = open_yes + np.arange(open_both + 1)[:, None]
    no = open_yes + open_no + open_both - yes
    all_wrong = counts + yes * [0, 0, 1, 0] + no * [0, 1, 0, 0]
    all_right = counts + yes * [1, 0, 0, 0] + no * [0, 0, 0, 1]
    return macro_f1_of(all_wrong).min(), macro_f1_of(all_right).max()


def macro_f1(table: pd.DataFrame, slices: bool = True) -> pd.DataFrame:
    """Each judge's Macro-F1 by slice, with its interval and its range over the unscored pairs."""
    sums = tallies(table, ["judge", *TASK, "criterion_type"])
    by_task = sums.drop(columns="criterion_type").groupby(["judge", *TASK], as_index=False).sum()
    parts = [by_domain(by_task), by_type(sums, ["judge", *TASK])] if slices else [by_task.assign(slice=ALL)]
    sums = pd.concat(parts, ignore_index=True)
    totals = sums.groupby(["judge", "slice"])[[*CONFUSION, *GAPS]].sum()
    worst, best = np.reshape([_range(own[:4], *own[4:]) for own in totals.to_numpy()], (-1, 2)).T
    estimates = estimate_by(sums, ["judge", "slice"], COUNTED, macro_f1_of, f1_step).reindex(totals.index)
    estimates = withhold(estimates, totals[GAPS].sum(axis=1) / totals.sum(axis=1)).assign(worst=worst, best=best)
    estimates.loc[estimates.index.isin(unknown(table, "judge"), level="judge")] = np.nan
    return estimates.reset_index()


def usage(table: pd.DataFrame) -> pd.DataFrame:
    """Each judge's total cost and mean tokens a call. One verdict of unknown cost makes the total unknown."""
    judge = table["judge"].astype("str")
    paid = table["verdict"].notna() | table["reply"].notna()
    costs = table[["cost_usd", "billed_usd"]]
    unknown = costs.isna().where(paid, False, axis=0).groupby(judge).any()
    totals = costs.groupby(judge).sum(min_count=1).mask(unknown)
    return totals.join(table[["tokens_in", "tokens_out", "tokens_reasoning"]].groupby(judge).mean())
