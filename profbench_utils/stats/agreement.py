"""How well judges agree with the labels."""

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import (
    MAX_UNSCORED,
    TASK,
    Estimate,
    add_up,
    bounds_by,
    by_domain,
    by_type,
    jackknives,
    sum_by,
    withhold,
)
from profbench_utils.stats.scores import GRADED
from profbench_utils.study.schema import ALL

CONFUSION = ["true_yes", "false_yes", "false_no", "true_no"]
COUNTED = [*CONFUSION, "squares"]
GAPS = ["open_yes", "open_no", "open_both"]  # unscored, by its label; both where the label is lost too
_TALLIED = [*COUNTED, *GAPS, "pairs"]


def tallies(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The labelled `pairs` by `keys`: the weight in each cell of CONFUSION and GAPS, and the sum of its `squares`."""
    rows = table.loc[table["labelled"], [*keys, "verdict", "human", "label_weight"]]
    # Each cell is a verdict and a label, with −1 for none.
    verdict, human = (rows[name].to_numpy(np.int8, na_value=-1) for name in ["verdict", "human"])
    places = [(1, 1), (1, 0), (0, 1), (0, 0), (-1, 1), (-1, 0), (-1, -1)]
    weight = rows["label_weight"].to_numpy()
    cells = {
        name: weight * ((verdict == said) & (human == label))
        for name, (said, label) in zip([*CONFUSION, *GAPS], places, strict=True)
    }
    return sum_by(rows, keys, **cells, squares=weight**2 * (verdict >= 0), pairs=np.ones(len(rows)))


def label_counts(table: pd.DataFrame) -> pd.DataFrame:
    """`tallies` by judge, report and criterion type, which is all that agreement and bias are computed from."""
    counts = tallies(table, ["judge", "generator", *TASK, "sample", "criterion_type"])
    return counts.assign(**{f"unknown_{role}": counts[role].isin(unknown(table, role)) for role in GRADED})


def summed(counts: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """`label_counts` by fewer keys."""
    return sum_by(counts, keys, **counts[_TALLIED])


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


@np.errstate(divide="ignore", invalid="ignore")
def f1_differences(first: np.ndarray, second: np.ndarray, strata: np.ndarray, group: np.ndarray) -> list[Estimate]:
    """For each group of tasks: Macro-F1 of one judge minus another's, from their COUNTED by task on the same pairs."""

    def difference(totals: np.ndarray) -> np.ndarray:
        return macro_f1_of(totals) @ [1, -1]

    sums = np.stack([first, second], axis=1)  # tasks × judges × COUNTED
    totals = add_up(sums, group)[group]
    parts = (difference(totals) - difference(totals - sums + sums[:, ::-1])) / 2  # with one task's sides swapped
    found = jackknives(difference, sums, strata, lambda totals: f1_step(totals).max(-1), group)
    return [gap.tested(parts[group == number]) for number, gap in enumerate(found)]


def paired_f1(pairs: pd.DataFrame, first: pd.Series, second: pd.Series) -> Estimate:
    """The same for two columns of verdicts, on the labelled pairs that both scored."""
    both = pairs[first.notna() & second.notna() & pairs["human"].notna()]
    one, other = (tallies(both.assign(verdict=verdict[both.index]), TASK) for verdict in (first, second))
    if one.empty:
        return Estimate(np.nan, p=1)
    sides = one[COUNTED].to_numpy(), other[COUNTED].to_numpy()
    return f1_differences(*sides, one["stratum"].to_numpy(), np.zeros(len(one), int))[0]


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


def macro_f1(counts: pd.DataFrame, slices: bool = True) -> pd.DataFrame:
    """Each judge's Macro-F1 by slice, with its interval and its range over the unscored pairs."""
    keys = ["judge", *TASK]
    sums = summed(counts, keys).assign(slice=ALL)
    if slices:
        typed = by_type(counts[[*keys, "criterion_type", *_TALLIED]], keys)
        sums = pd.concat([by_domain(sums), typed], ignore_index=True)
    totals = sums.groupby(["judge", "slice"])[[*CONFUSION, *GAPS]].sum()
    estimates = bounds_by(sums, ["judge", "slice"], COUNTED, macro_f1_of, f1_step).reindex(totals.index)
    estimates = estimates.assign(worst=estimates["value"], best=estimates["value"])
    if (has_gaps := totals[GAPS].any(axis=1)).any():
        estimates.loc[has_gaps, ["worst", "best"]] = [_range(own[:4], *own[4:]) for own in totals[has_gaps].to_numpy()]
    estimates = withhold(estimates, totals[GAPS].sum(axis=1) / totals.sum(axis=1))
    estimates.loc[estimates.index.isin(counts["judge"][counts["unknown_judge"]], level="judge")] = np.nan
    return estimates.reset_index()


def usage(table: pd.DataFrame) -> pd.DataFrame:
    """Each judge's total cost and mean tokens a call. One verdict of unknown cost makes the total unknown."""
    judge = table["judge"]
    paid = table["verdict"].notna() | table["reply"].notna()
    costs = table[["cost_usd", "billed_usd"]]
    unknown = (costs.isna() & paid.to_numpy()[:, None]).groupby(judge).any()
    totals = costs.groupby(judge).sum(min_count=1).mask(unknown)
    return totals.join(table[["tokens_in", "tokens_out", "tokens_reasoning"]].groupby(judge).mean()).rename(str)
