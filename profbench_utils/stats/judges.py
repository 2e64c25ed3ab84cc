"""The judges' leaderboard, and which of them to use."""

from functools import cache

import numpy as np
import pandas as pd

from profbench_utils.stats.agreement import (
    COUNTED,
    f1_differences,
    f1_step,
    label_counts,
    macro_f1,
    macro_f1_of,
    summed,
    unknown,
    usage,
)
from profbench_utils.stats.bias import bias, bias_index
from profbench_utils.stats.evidence import FEWEST_LABELS
from profbench_utils.stats.intervals import ALPHA, MAX_UNSCORED, TASK, Estimate, estimates_by, sum_by
from profbench_utils.stats.ranking import standings
from profbench_utils.stats.records import overall

GUESSING = 50  # the most that Macro-F1 can be without reading the report
LITTLE_BETTER, CLOSE = 60, 3
_ADVICE = ["expected", "expected_low", "expected_high", "close", "more_labels"]


def _agreement(counts: pd.DataFrame, f1: pd.DataFrame, partial: bool = False) -> pd.DataFrame:
    """`f1` with its standings. Judges of only some pairs stand if `partial`."""
    sums = summed(counts, ["judge", *TASK])
    pairs = sums.groupby("judge")["pairs"].sum().astype(int).reindex(f1.index)
    task, strata = (pd.factorize(sums[key])[0] for key in ["task_id", "stratum"])
    # With every unscored verdict wrong, and with every one right.
    counted, yes, no = sums[COUNTED].to_numpy(), sums[["open_yes"]].to_numpy(), sums[["open_no"]].to_numpy()
    worst = counted + yes * [0, 0, 1, 0, 0] + no * [0, 1, 0, 0, 0]
    best = counted + yes * [1, 0, 0, 0, 0] + no * [0, 0, 0, 1, 0]

    @cache
    def leads(first: str) -> dict[str, Estimate]:
        """Over every judge at once, each on the tasks that the two share."""
        own = np.flatnonzero(sums["judge"] == first)
        place = pd.Index(task[own]).get_indexer(task)
        shared = place >= 0
        group, judges = pd.factorize(sums["judge"][shared])
        found = f1_differences(worst[own[place[shared]]], best[shared], strata[shared], group)
        return dict(zip(judges, found, strict=True))

    def difference(first: str, second: str) -> Estimate:
        return leads(first).get(second, Estimate(np.nan, p=1))

    whole = f1 if partial else f1[pairs == pairs.max()]
    return f1.assign(pairs=pairs).join(standings(whole["value"], whole, difference))


def graders(table: pd.DataFrame) -> pd.Series:
    """The judges in the order in which they are trusted to grade, each with whether it is shown to only guess.

    Those not clearly behind in Macro-F1 come first, by their verdicts on unlabelled pairs, on all pairs, then Macro-F1.
    """
    scored = table["verdict"].notna()
    given = sum_by(table, ["judge"], unlabelled=scored & ~table["labelled"], all=scored).set_index("judge")
    merits = given.clip(upper=(1 - MAX_UNSCORED) * given.max(), axis=1)
    merits.insert(0, "level", given["all"] > 0)
    guesses = pd.Series(False, given.index)
    if table["human"].notna().any():
        counts = label_counts(table)
        f1 = _agreement(counts, macro_f1(counts, slices=False).set_index("judge"), partial=True).reindex(given.index)
        merits = merits.assign(level=merits["level"] & f1["tied"].fillna(True), f1=f1["value"])
        guesses = ((f1["value"] < LITTLE_BETTER) & (f1["high"] < LITTLE_BETTER + 10)) | (f1["best"] < GUESSING + 5)
        guesses &= f1["pairs"] >= FEWEST_LABELS
    return guesses[merits.sort_values(list(merits), ascending=False, kind="stable").index]


def room_for_bias(table: pd.DataFrame) -> pd.Series:
    """For each judge: how far its errors could move a gap between two generators, going by the labels.

    That is the upper end of its Bias-Index. A handful of labels rules nothing out, so there it is the Bias-Index as
    measured. Labels that leave out a kind of pair bound nothing.
    """
    scored = table.assign(labelled=table["human"].notna() & table["verdict"].notna(), unchecked=False)
    if not scored["labelled"].any():
        return pd.Series(dtype=float)
    counts = label_counts(scored)
    index = bias_index(counts).query("metric == 'bias_index'").set_index("judge")
    # With labels on one generator, its bias is set against a generator that the judge gets right.
    alone = bias(counts).drop_duplicates("judge", keep=False).set_index("judge")[["value", "low", "high"]].abs()
    measured, most = index["value"].fillna(alone["value"]), index["high"].fillna(alone.max(axis=1))
    labels = counts.groupby("judge")["pairs"].sum()
    room = most.where(labels[most.index] >= FEWEST_LABELS).fillna(measured)
    blind = table["judge"][table["generator"].isin(unknown(table, "generator"))].unique()
    return room.mask(room.index.isin(blind), 100).clip(upper=100)


def judge_board(table: pd.DataFrame, counts: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """A row per judge with labelled pairs, best Macro-F1 first."""
    if table["human"].isna().all():
        return pd.DataFrame()
    labelled = table[table["labelled"]]
    board = _agreement(counts, overall(records, "macro_f1"))
    board = board.rename(columns={"value": "macro_f1"}).join(usage(labelled))
    for metric in ["bias_index", "overall", "bias_p", "bias_floor", "favouritism_p"]:
        board[metric] = overall(records, metric)["value"]
    board["biased"], board["favours"] = _rejected(board["bias_p"]), _rejected(board["favouritism_p"])
    board["unscored"] = labelled["unscored"].groupby(labelled["judge"]).sum().rename(str)
    board["outdone"] = False  # by a judge of only some pairs, which has no rank
    if board["pairs"].nunique() > 1:
        among_all = _agreement(counts, overall(records, "macro_f1"), partial=True)
        if among_all["pairs"][among_all["rank"] == 1].max() < board["pairs"].max():
            board["outdone"] = ~among_all["tied"].fillna(True)
    board = board.sort_values("rank", kind="stable")
    advice = _advice(board.dropna(subset="rank"), counts).reindex(board.index)
    return board.drop(columns="lead").join(advice).fillna({"recommended": False}).astype({"recommended": bool})


def _rejected(p: pd.Series) -> pd.Series:
    """Which tests stand after Holm's correction for having made all of them."""
    tested = p.dropna()
    stands = tested <= ALPHA / max(1, len(tested))
    if stands.any():  # otherwise the method stops at its first step, and the slow import is spared
        from statsmodels.stats.multitest import multipletests

        stands = multipletests(tested, ALPHA, "holm")[0]
    return pd.Series(stands, tested.index, dtype="boolean").reindex(p.index)


def _advice(ranked: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """For each ranked judge, allowing for the choice among them all:

    the Macro-F1 to expect, with its bounds; whether it is `close` to the first; whether it is `recommended`;
    and about how many `more_labels` would settle whether it beats guessing or, if it does, whether it is close.
    """
    level, rows = ALPHA / max(1, len(ranked)), {}
    estimates = estimates_by(summed(counts, ["judge", *TASK]), ["judge"], COUNTED, macro_f1_of, f1_step)
    for judge, row in ranked.to_dict("index").items():
        own, lead = estimates[judge], row["lead"] or Estimate(np.nan)
        value = row["worst"] if pd.isna(row["macro_f1"]) else row["macro_f1"]
        margin = own.margin(level)
        if value - margin > GUESSING:  # it is settled once the lead is shown to be real, or to be small
            to_settle = lead.margin(level) / max(lead.value, CLOSE - lead.value)
        else:
            to_settle = margin / (value - GUESSING) if value >= LITTLE_BETTER else np.nan
        rows[judge] = {
            "expected": value,
            "expected_low": np.maximum(0, value - margin),
            "expected_high": np.minimum(100, np.fmax(value, row["best"]) + margin),
            "close": lead.value + lead.margin(level) < CLOSE,
            "more_labels": row["pairs"] * np.maximum(to_settle**2 - 1, 0.5),
            "noise": lead.error**2 / 2,
        }
    found = pd.DataFrame.from_dict(rows, "index").reindex(columns=[*_ADVICE, "noise"])
    noise, tied = found.pop("noise").iloc[1:], ranked["tied"].fillna(True)
    found["recommended"] = found.index == _choice(ranked.join(found))
    # The best of equals owes its lead to luck, so each is pulled toward the others by the share that is noise.
    if tied.sum() > 1:
        equals = found["expected"][tied]
        real = np.nan_to_num(np.clip(1 - noise[tied].mean() / (equals.var() + 1e-12), 0, 1))
        found.loc[tied, "expected"] = equals.mean() + real * (equals - equals.mean())
    return found.assign(close=found["close"].astype("boolean"))


def _choice(ranked: pd.DataFrame) -> str | None:
    """The best judge that beats guessing and favours nobody or, if cheaper, one shown to be close to the best."""
    sound = (
        (ranked["expected_low"] > GUESSING) & (ranked["expected"] >= LITTLE_BETTER) & ~ranked["favours"].fillna(False)
    )
    candidates = ranked[sound & ranked["lead"].notna() & ~ranked["outdone"]]
    if candidates.empty:
        return None
    cheaper = candidates[candidates["close"].astype(bool) & (candidates["cost_usd"] < candidates["cost_usd"].iloc[0])]
    return cheaper["cost_usd"].idxmin() if len(cheaper) else candidates.index[0]
