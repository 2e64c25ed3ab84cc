"""Which pairs to label next."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from profbench_utils.errors import InputError, log
from profbench_utils.stats.label_weights import DOUBTS, doubt, verdicts_of
from profbench_utils.stats.selection import select
from profbench_utils.study.schema import Record, Study, choose

_FEWEST_EACH = 20  # labels a generator; with fewer, weights cost more precision than aiming gains
_ERROR_RATES = np.array([0.08, 0.25, 0.45])  # of the grader by DOUBTS, until labels say otherwise
_PRIOR_LABELS = 20


def draw(
    study: Study, size: int, generators: Sequence[str] | None = None, seed: int = 0, aim: bool = True
) -> tuple[pd.DataFrame, Record]:
    """Unlabelled pairs in random order, and a record of how they were drawn, from which labels get their weights.

    Aiming needs two judges. It gives each cell of DOUBTS labels by Neyman's rule, which narrows the corrected
    scores most: in proportion to its size times the deviation of the grader's errors there.
    """
    everything = study.labelled_pairs()
    names = choose("generator", generators, list(study.generators))
    pairs = everything[everything["generator"].isin(names)]
    is_open = pairs["human"].isna() & pairs["response"].notna() & pairs["criterion"].notna()
    if not is_open.any():
        raise InputError("No pair is left to label: each has a label already, or lacks its report's text.")
    if size > is_open.sum():
        log.warning(f"Only {is_open.sum()} pairs are unlabelled; the sheet has them all.")
    names = sorted(pairs["generator"][is_open].unique())
    pairs = pairs[pairs["generator"].isin(names)].assign(is_open=is_open)
    labelled_before = int((everything["human"].notna() | everything["no_majority"]).sum())
    record = {"seed": seed, "generators": names, "labelled_before": labelled_before, "judges": []}
    shuffled = pairs[pairs["is_open"]].sample(frac=1, random_state=seed)
    if not aim or not _FEWEST_EACH * len(names) <= size < len(shuffled):
        return shuffled.head(size), record | {"drawn": min(size, len(shuffled))}
    chosen = select(study)
    verdicts = verdicts_of(chosen.table, pairs) if len(chosen.table) else pd.DataFrame()
    judges = [name for name in chosen.trust.index if name in verdicts and verdicts[name].notna().mean() > 0.9]
    if len(judges) < 2:
        return shuffled.head(size), record | {"drawn": size}
    wrong = (verdicts[judges[0]] - pairs["human"].astype(float)).abs()
    pairs = pairs.assign(doubt=doubt(verdicts[judges], judges[0]), wrong=wrong)
    quotas = _quotas(pairs, size)
    cells = pairs.loc[shuffled.index, ["generator", "doubt"]]
    drawn = shuffled[
        cells.groupby(["generator", "doubt"]).cumcount() < quotas[pd.MultiIndex.from_frame(cells)].to_numpy()
    ]
    strata = [
        {"stratum": DOUBTS[level], "pairs": len(own), "drawn": int(own.index.isin(drawn.index).sum())}
        for level, own in pairs.groupby("doubt")
    ]
    # Shuffled again, or the scarce cells would run out early and a half-filled sheet would not be like the whole.
    return drawn.sample(frac=1, random_state=seed), record | {"drawn": size, "judges": judges, "strata": strata}


def _quotas(pairs: pd.DataFrame, size: int) -> pd.Series:
    """How many more labels each generator gets in each cell, counting those that it has."""
    seen = pairs.groupby("doubt")["wrong"].agg(["sum", "count"]).reindex(range(len(DOUBTS)), fill_value=0)
    error_rate = (seen["sum"] + _PRIOR_LABELS * _ERROR_RATES) / (seen["count"] + _PRIOR_LABELS)
    cells = pairs.groupby(["generator", "doubt"]).agg(
        pairs=("doubt", "size"), left=("is_open", "sum"), labels=("human", "count")
    )
    share = cells["pairs"] / cells["pairs"].groupby("generator").transform("sum")
    variance = (share**2).mul(error_rate, level="doubt").to_numpy()
    quota, labels, left = np.zeros(len(cells), int), cells["labels"].to_numpy(), cells["left"].to_numpy()
    for _ in range(size):  # each label goes where it takes most off the variance; an empty cell comes first
        have = labels + quota
        gain = np.where(have, variance / (have.clip(1) * (have + 1)), 1 + variance)
        quota[np.where(quota < left, gain, -1).argmax()] += 1
    return pd.Series(quota, cells.index)
