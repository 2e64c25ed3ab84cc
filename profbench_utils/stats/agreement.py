"""How well judges agree with the labels."""

from math import nan

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import ALPHA, MAX_UNSCORED, Estimate, Gap, Statistic, add_up, jackknives, withhold
from profbench_utils.stats.sums import GRADED, REPORT, TASK, by_domain, by_type, numbered, sum_by

CONFUSION = ["true_yes", "false_yes", "false_no", "true_no"]
COUNTED = [*CONFUSION, "squares"]
UNSCORED = ["unscored_yes", "unscored_no", "unscored_lost"]  # by the label, which may be lost with its row
_TALLIED = [*COUNTED, *UNSCORED, "pairs", "unknown_judge", "unknown_generator"]


def label_counts(table: pd.DataFrame) -> pd.DataFrame:
    """The labelled `pairs` by judge, report and criterion type, which is all that agreement and bias read.

    CONFUSION and UNSCORED hold the labels' weights, and `squares` their squares. `unknown_judge` and
    `unknown_generator` mark those that have too many of their pairs in cells with no label.
    """
    keys = [*REPORT, "criterion_type"]
    rows = table.loc[table["labelled"], [*keys, "verdict", "human", "label_weight"]]
    # Each cell is a verdict and a label, with −1 for none.
    verdict, human = (rows[name].to_numpy(np.int8, na_value=-1) for name in ["verdict", "human"])
    places = [(1, 1), (1, 0), (0, 1), (0, 0), (-1, 1), (-1, 0), (-1, -1)]
    weight = rows["label_weight"].to_numpy()
    cells = {
        name: weight * ((verdict == said) & (human == label))
        for name, (said, label) in zip([*CONFUSION, *UNSCORED], places, strict=True)
    }
    counts = sum_by(rows, keys, **cells, squares=weight**2 * (verdict >= 0), pairs=np.ones(len(rows)))
    return counts.assign(**{f"unknown_{role}": counts[role].isin(_unknown(table, role)) for role in GRADED})


def _unknown(table: pd.DataFrame, role: str) -> set[str]:
    column = "unseen" if role == "judge" else "unchecked"
    if not table[column].any():
        return set()
    sums = sum_by(table, [role], without=table[column], checked=table["labelled"] * table["label_weight"])
    return set(sums[role][sums["without"] > MAX_UNSCORED * (sums["without"] + sums["checked"])])


def summed(counts: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """`label_counts` by fewer keys."""
    return sum_by(counts, keys, **{name: counts[name] for name in _TALLIED})


@np.errstate(divide="ignore", invalid="ignore")
def macro_f1_of(counts: np.ndarray) -> np.ndarray:
    """The mean F1 of Yes and No. A class that neither side ever uses is left out, as in scikit-learn."""
    right, wrong = counts[..., [0, 3]], counts[..., 1:3].sum(-1, keepdims=True)
    used = 2 * right + wrong > 1e-9
    return 100 * np.where(used, 2 * right / (2 * right + wrong), 0).sum(-1) / used.sum(-1)


def _kappa(counts: np.ndarray) -> np.ndarray:
    true_yes, false_yes, false_no, true_no = np.moveaxis(counts[..., :4], -1, 0)
    differing_by_luck = (true_yes + false_yes) * (false_yes + true_no) + (true_yes + false_no) * (false_no + true_no)
    return 2 * (true_yes * true_no - false_yes * false_no) / differing_by_luck


def _rate(counted: list[int], among: list[int]) -> Statistic:
    return np.errstate(invalid="ignore")(lambda counts: 100 * (counts[..., :4] @ counted) / (counts[..., :4] @ among))


def _balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    return 100 - (METRICS["false_yes_rate"][0](counts) + METRICS["false_no_rate"][0](counts)) / 2


Metric = tuple[Statistic, float, float]  # a function of CONFUSION, with the least and the most that it can be
METRICS: dict[str, Metric] = {
    "macro_f1": (macro_f1_of, 0, 100),
    "accuracy": (_rate([1, 0, 0, 1], among=[1, 1, 1, 1]), 0, 100),
    "balanced_accuracy": (_balanced_accuracy, 0, 100),
    "kappa": (_kappa, -1, 1),
    "false_yes_rate": (_rate([0, 1, 0, 0], among=[0, 1, 0, 1]), 0, 100),
    "false_no_rate": (_rate([0, 0, 1, 0], among=[1, 0, 1, 0]), 0, 100),
    "leniency": (_rate([0, 1, -1, 0], among=[1, 1, 1, 1]), -100, 100),  # toward one generator, that is its bias
}


@np.errstate(divide="ignore", invalid="ignore")
def step_of(statistic: Statistic, totals: np.ndarray) -> np.ndarray:
    """How far one more pair can move a statistic, given the totals of COUNTED."""
    counts = totals[..., None, :4]
    one_more = counts + np.eye(4) * totals[..., None, 4:] / counts.sum(-1, keepdims=True)
    return np.fmax.reduce(np.abs(statistic(one_more) - statistic(counts)), axis=-1)


def measure(
    counts: pd.DataFrame, metric: str | Metric, keys: list[str], level: float = ALPHA, withheld: bool = True
) -> pd.DataFrame:
    """A metric by the keys: its `value`, `low` and `high`; and for Macro-F1 its `worst` and `best`."""
    statistic, floor, ceiling = METRICS[metric] if isinstance(metric, str) else metric
    tasks = summed(counts, [*keys, *TASK])
    totals = summed(tasks, keys).astype(dict.fromkeys(keys, "str")).set_index(keys)
    sums, bounds = tasks[COUNTED].to_numpy(), np.full((len(totals), 3), nan)
    if (scored := sums.any(axis=1)).any():
        group, places = pd.factorize(numbered(tasks, keys)[scored])
        step = step_of(statistic, totals[COUNTED].to_numpy()[places])
        found = jackknives(statistic, sums[scored], tasks["stratum"].array[scored], group, sums[scored, -1], step)
        bounds[places] = [own.within(floor, ceiling, level) for own in found]
    estimates = pd.DataFrame(bounds, totals.index, ["value", "low", "high"])
    if metric == "macro_f1":
        estimates[["worst", "best"]] = [_range(own[:4], *own[4:]) for own in totals[CONFUSION + UNSCORED].to_numpy()]
    unknown = totals["unknown_generator" if "generator" in keys else "unknown_judge"] > 0
    return withhold(estimates, unscored_share(totals) * withheld).mask(unknown, axis=0)


def unscored_share(totals: pd.DataFrame) -> pd.Series:
    return totals[UNSCORED].sum(axis=1) / totals[CONFUSION + UNSCORED].sum(axis=1)


def _range(counts: np.ndarray, yes: float, no: float, lost: float) -> tuple[float, float]:
    """Macro-F1 if every unscored verdict is wrong, and if every one is right, over the ways lost labels could fall."""
    all_yes = yes + np.arange(lost + 1)[:, None]
    all_no = yes + no + lost - all_yes
    all_wrong = counts + all_yes * [0, 0, 1, 0] + all_no * [0, 1, 0, 0]
    all_right = counts + all_yes * [1, 0, 0, 0] + all_no * [0, 0, 0, 1]
    return macro_f1_of(all_wrong).min(), macro_f1_of(all_right).max()


def sliced(counts: pd.DataFrame) -> pd.DataFrame:
    """`label_counts` in the `slice` All, in that of their domain, and in that of each of their types."""
    rows = pd.concat([by_domain(summed(counts, [*GRADED, *TASK])), by_type(counts)], ignore_index=True)
    return rows.astype({"slice": "category"})


@np.errstate(divide="ignore", invalid="ignore")
def f1_differences(first: np.ndarray, second: np.ndarray, strata: np.ndarray, group: np.ndarray) -> list[Estimate]:
    """For each group of tasks: Macro-F1 of one judge minus another's, from their COUNTED by task on the same pairs."""

    def difference(totals: np.ndarray) -> np.ndarray:
        return macro_f1_of(totals) @ [1, -1]

    sums = np.stack([first, second], axis=1)  # tasks × judges × COUNTED
    totals = add_up(sums, group)
    # With one task's sides swapped.
    parts = (difference(totals)[group] - difference(totals[group] - sums + sums[:, ::-1])) / 2
    found = jackknives(difference, sums, strata, group, sums[..., -1].max(1), step_of(macro_f1_of, totals).max(-1))
    return [gap.tested(parts[group == number]) for number, gap in enumerate(found)]


def leads(counts: pd.DataFrame, first: str) -> dict[str, Gap]:
    """A judge's Macro-F1 minus every other's, each on the labelled reports that the two share."""
    rows = summed(counts, [*GRADED, *TASK])
    place, own = numbered(rows, ["generator", "task_id"]), np.flatnonzero(rows["judge"] == first)
    twin = pd.Index(place[own]).get_indexer(place)
    counted, yes, no = (rows[columns].to_numpy() for columns in [COUNTED, ["unscored_yes"], ["unscored_no"]])
    worst = counted + yes * [0, 0, 1, 0, 0] + no * [0, 1, 0, 0, 0]
    best = counted + yes * [1, 0, 0, 0, 0] + no * [0, 0, 0, 1, 0]
    other, one = np.flatnonzero(twin >= 0), own[twin[twin >= 0]]
    task = numbered(rows.iloc[other], ["judge", "task_id"])
    tasks = rows.iloc[other[np.unique(task, return_index=True)[1]]]
    group, judges = pd.factorize(tasks["judge"])

    def between(ours: np.ndarray, theirs: np.ndarray) -> list[Estimate]:
        return f1_differences(add_up(ours[one], task), add_up(theirs[other], task), tasks["stratum"].array, group)

    values = between(counted, counted)
    cases = (between(worst, best), between(best, worst)) if (yes + no).any() else (values, values)
    return {judge: Gap(own.value, *ends) for judge, own, *ends in zip(judges, values, *cases, strict=True)}


def usage(table: pd.DataFrame, role: str = "judge") -> pd.DataFrame:
    """The total cost of the verdicts, and their mean tokens. One verdict of unknown cost makes the total unknown."""
    costs, tokens = table[["cost_usd", "billed_usd"]], table[["tokens_in", "tokens_out", "tokens_reasoning"]]
    is_paid = ~table["unscored"].to_numpy()
    is_paid[~is_paid] = table["reply"][~is_paid].notna()
    unknown = (costs.isna() & is_paid[:, None]).groupby(table[role]).any()
    totals = costs.groupby(table[role]).sum(min_count=1).mask(unknown)
    return totals.join(tokens.groupby(table[role]).mean()).rename(str)
