"""How well judges agree with the labels."""

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import TASK, by_domain, by_type, estimate_by, sum_by, withhold

CONFUSION = ["true_yes", "false_yes", "false_no", "true_no"]


def confusion(verdict: pd.Series, human: pd.Series) -> dict[str, pd.Series]:
    scored = verdict.notna()
    cells = [verdict & human, verdict & ~human, ~verdict & human, ~verdict & ~human]
    return {name: cell & scored for name, cell in zip(CONFUSION, cells, strict=True)}


@np.errstate(divide="ignore", invalid="ignore")
def macro_f1_of(counts: np.ndarray) -> np.ndarray:
    """The mean F1 of Yes and No. A class that neither side ever uses is left out, as in scikit-learn."""
    right, wrong = counts[..., [0, 3]], counts[..., 1:3].sum(-1, keepdims=True)
    used = 2 * right + wrong > 1e-9
    return 100 * np.where(used, 2 * right / (2 * right + wrong), 0).sum(-1) / used.sum(-1)


def _range(counts: np.ndarray, open_yes: float, open_no: float, open_both: float) -> tuple[float, float]:
    """Macro-F1 if every unscored verdict is wrong, and if every one is right, over the ways lost labels could fall."""
    yes = open_yes + np.arange(open_both + 1)[:, None]
    no = open_yes + open_no + open_both - yes
    all_wrong = counts + yes * [0, 0, 1, 0] + no * [0, 1, 0, 0]
    all_right = counts + yes * [1, 0, 0, 0] + no * [0, 0, 0, 1]
    return macro_f1_of(all_wrong).min(), macro_f1_of(all_right).max()


def macro_f1(table: pd.DataFrame) -> pd.DataFrame:
    """Each judge's Macro-F1 by slice, with its interval and its range over the unscored pairs."""
    rows = table[table["labelled"]]
    unscored, human = rows["verdict"].isna(), rows["human"]
    gaps = {"open_yes": unscored & human, "open_no": unscored & ~human, "open_both": unscored & human.isna()}
    cells = confusion(rows["verdict"], human) | gaps
    sums = sum_by(rows, ["judge", *TASK, "criterion_type"], **cells)
    by_task = sums.groupby(["judge", *TASK], as_index=False)[list(cells)].sum()
    sums = pd.concat([by_domain(by_task), by_type(sums, ["judge", *TASK])], ignore_index=True)
    totals = sums.groupby(["judge", "slice"])[list(cells)].sum()
    worst, best = np.reshape([_range(own[:4], *own[4:]) for own in totals.to_numpy()], (-1, 2)).T
    estimates = estimate_by(sums, ["judge", "slice"], CONFUSION, macro_f1_of).reindex(totals.index)
    share = totals[list(gaps)].sum(axis=1) / totals.sum(axis=1)
    return withhold(estimates, share).assign(worst=worst, best=best).reset_index()


def usage(table: pd.DataFrame) -> pd.DataFrame:
    """Each judge's total cost and mean tokens a call. One verdict of unknown cost makes the total unknown."""
    judge = table["judge"].astype("str")
    paid = table["verdict"].notna() | table["reply"].notna()
    costs = table[["cost_usd", "billed_usd"]]
    unknown = costs.isna().where(paid, False, axis=0).groupby(judge).any()
    totals = costs.groupby(judge).sum(min_count=1).mask(unknown)
    return totals.join(table[["tokens_in", "tokens_out", "tokens_reasoning"]].groupby(judge).mean())
