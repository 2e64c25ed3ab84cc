"""The judges' leaderboard, and the one choice of judge that advice, ranks and routings all follow."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial

import numpy as np
import pandas as pd

from profbench_utils.stats.agreement import CONFUSION, METRICS, leads, measure, summed, usage
from profbench_utils.stats.bias import bias_measures, bias_test
from profbench_utils.stats.intervals import ALPHA, FEWEST_TASKS, Gap
from profbench_utils.stats.ranking import level, ranks, tied

GUESSING = 50  # the most that Macro-F1 can be without reading the report
SKILLED, CLOSE = 60, 3
Leads = Callable[[str], dict[str, Gap]]


class Trust(IntEnum):
    """What the labels make of a judge, best first."""

    RECOMMENDED = 0
    PLAUSIBLE = 1  # nothing is known against it
    BEHIND = 2
    BIASED = 3
    GUESSING = 4


def standings(table: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """A row per judge with labelled pairs, best Macro-F1 first, with its `trust`. Unlabelled pairs play no part."""
    totals = summed(counts, ["judge"]).astype({"judge": "str"}).set_index("judge")
    board = measure(counts, "macro_f1", ["judge"]).assign(pairs=totals["pairs"].astype(int))
    board = board.join([bias_measures(counts), usage(table[table["labelled"]])])
    leads_of = cache(partial(leads, counts))

    def is_ahead(first: str, second: str) -> bool | None:
        gap = leads_of(first).get(second)
        return gap.sign(level(len(board))) > 0 if gap and gap.worst.tasks >= FEWEST_TASKS else None

    of_all_pairs = board[board["pairs"] == board["pairs"].max()]
    board["rank"] = ranks(of_all_pairs)
    board["tied"] = tied(board["rank"][of_all_pairs.index], is_ahead)
    favours = _rejected(board["favouritism_p"])
    board["favours"] = favours.where(favours | (board.pop("reached") == 1))
    board = board.join(_expected(board, counts, leads_of))

    is_biased = favours.fillna(False).astype(bool) | (board["unexplained"] == 1)
    guesses = _guesses(counts, totals)
    fair = board[~is_biased & ~guesses]
    leaders = fair.index[fair["least"] == fair.groupby("pairs")["least"].transform("max")]
    is_behind = [any(is_ahead(leader, name) for leader in leaders if leader != name) for name in board.index]
    trust = np.select([guesses, is_biased, is_behind], [Trust.GUESSING, Trust.BIASED, Trust.BEHIND], Trust.PLAUSIBLE)
    board["skilled"] = (board["expected_low"] > GUESSING) & (board["least"] >= SKILLED)
    board = board.join(_advice(board[board["skilled"] & (trust == Trust.PLAUSIBLE)], leads_of, len(board)))
    board["recommended"] = board["recommended"].eq(True)
    board["trust"] = np.where(board["recommended"], Trust.RECOMMENDED, trust)
    board = board.sort_values(["rank", "least"], ascending=[True, False], kind="stable")
    return board.drop(columns="least").rename(columns={"value": "macro_f1"})


def _guesses(counts: pd.DataFrame, totals: pd.DataFrame) -> pd.Series:
    """Shown to be little better than guessing or, on however few tasks, to be wrong more often than right.

    Macro-F1 will not do here: where one label is rare, it is low for a good judge too.
    """
    balanced = measure(counts, "balanced_accuracy", ["judge"], withheld=False)
    accuracy = METRICS["accuracy"][0](totals[CONFUSION].to_numpy())
    three_errors = 150 * np.sqrt(totals["squares"]) / totals[CONFUSION].sum(axis=1)
    is_backward = (accuracy + three_errors < 50) & (totals["unknown_judge"] == 0)
    return ((balanced["value"] < SKILLED) & (balanced["high"] < SKILLED + 10)) | is_backward


def _rejected(p: pd.Series) -> pd.Series:
    """Which tests stand after Holm's correction. That of statsmodels takes longer to import than to score a study."""
    tested = p.dropna().sort_values()
    return (tested <= ALPHA / np.arange(len(tested), 0, -1)).cummin().astype("boolean").reindex(p.index)


def _expected(board: pd.DataFrame, counts: pd.DataFrame, leads_of: Leads) -> pd.DataFrame:
    """The Macro-F1 to expect of a judge that is picked from them all, with bounds; and the `least` that it has now."""
    least = board["value"].fillna(board["worst"]).round(9)
    bounds = measure(counts, "macro_f1", ["judge"], ALPHA / len(board), withheld=False)
    low, high = bounds["low"] + least - bounds["value"], bounds["high"] + board["best"] - bounds["value"]
    expected, equals = least.copy(), least[board["tied"].fillna(False)]
    if len(equals) > 1:  # the best of equals owes its lead to luck, so each is pulled in by the share that is noise
        gaps = leads_of(equals.idxmax())
        noise = np.mean([gaps[name].worst.error ** 2 / 2 for name in equals.index.drop(equals.idxmax())])
        real = np.nan_to_num(np.clip(1 - noise / (equals.var() + 1e-12), 0, 1))
        expected[equals.index] = equals.mean() + real * (equals - equals.mean())
    found = {"least": least, "expected": expected, "expected_low": low.clip(0), "expected_high": high.clip(upper=100)}
    return pd.DataFrame(found)


def _advice(sound: pd.DataFrame, leads_of: Leads, judges: int) -> pd.DataFrame:
    """Recommend the best of those with the most labelled pairs or, if cheaper, one that is shown to be `close` to it.

    For one that is not, about so many `more_labels` would show its gap to be real, or to be small.
    """
    sound = sound[sound["pairs"] == sound["pairs"].max()]
    is_best = sound["least"] == sound["least"].max()
    gaps = [[leads_of(best)[name].best for best in sound.index[is_best]] for name in sound.index]
    lead = pd.Series([own[0].value for own in gaps], sound.index, float)
    margin = pd.Series([max(gap.margin(ALPHA / judges) for gap in own) for own in gaps], sound.index, float)
    close = is_best | (lead + margin < CLOSE)
    cost = sound["cost_usd"].fillna(np.inf).round(9)
    is_cheaper = close & (sound["cost_usd"] < sound["cost_usd"][is_best].min())
    chosen = is_cheaper if is_cheaper.any() else is_best
    chosen = chosen & (cost == cost[chosen].min())
    more_labels = sound["pairs"] * ((margin / np.maximum(lead, CLOSE - lead)) ** 2 - 1).clip(0.5)
    recommended = chosen & (sound["least"] == sound["least"][chosen].max())
    return pd.DataFrame({"recommended": recommended, "close": close, "more_labels": more_labels.mask(close)})


def judge_board(standings: pd.DataFrame, table: pd.DataFrame, counts: pd.DataFrame, seed: int) -> pd.DataFrame:
    """`standings` with the figures that the choice does not need."""
    board = standings.join(bias_test(counts[counts["judge"].isin(standings["bias_index"].dropna().index)], seed))
    board["biased"] = _rejected(board["bias_p"]).mask(board.pop("unexplained") == 1, True)
    for metric in list(METRICS)[1:]:
        board[[metric, f"{metric}_low", f"{metric}_high"]] = measure(counts, metric, ["judge"])
    return board.assign(unscored=(table["unscored"] & table["labelled"]).groupby(table["judge"]).sum().rename(str))
