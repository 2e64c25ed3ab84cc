"""How many pairs each label stands for, where labels were not drawn at random from all of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from profbench_utils.study.schema import REPORT, Record

DOUBTS = ["no other judge disagrees", "under half of the others disagree", "half or more disagree"]
_LEVEL = 0.01  # for finding that a label's presence goes with the verdicts


def verdicts_of(table: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Pairs × judges: 1, 0 or missing. Left out is a judge that was run on a generator's labelled pairs alone."""
    wide = table.astype({"judge": "str", "verdict": float}).pivot(index="pair", columns="judge", values="verdict")
    wide = wide.reindex(pairs.index)
    is_open = pairs["human"].isna() & ~pairs["tied"]
    reach = wide.notna().astype(float).where(is_open, axis=0).groupby(pairs["generator"]).transform("mean")
    return wide.mask(reach < 0.5)


def doubt(verdicts: pd.DataFrame, grader: str) -> pd.Series:
    """For each pair, the place in DOUBTS of how far the other judges contradict the grader."""
    others = verdicts.drop(columns=grader)
    against = others.sub(verdicts[grader].fillna(0.5), axis=0).abs().mean(axis=1)
    return (against > 0).astype(int) + (against >= 0.5)


def label_weights(table: pd.DataFrame, pairs: pd.DataFrame, draws: Sequence[Record] = ()) -> pd.DataFrame:
    """For each pair: its `label_weight`, and whether its stratum has no label for its generator (`unchecked`) or for
    any (`unseen`). `draws` are the study's records of aimed sheets. With labels drawn at random, every weight is 1.
    """
    found = pd.DataFrame({"label_weight": 1.0, "unchecked": False, "unseen": False}, pairs.index)
    has_label = pairs["human"].notna() | pairs["tied"]
    partial = has_label.groupby(pairs["generator"]).transform("mean").between(0, 1, inclusive="neither")
    if not partial.any() or table.empty:
        return found
    used = [draw for draw in draws if has_label.sum() > draw["labelled_before"]]
    pairs, has_label = pairs[partial], has_label[partial]
    verdicts = verdicts_of(table, pairs)
    stratum = pd.Series(0, pairs.index)
    for draw in (draw for draw in used if draw["judges"]):
        aimed = doubt(verdicts.reindex(columns=draw["judges"]), draw["judges"][0])
        stratum = stratum * (len(DOUBTS) + 1) + (1 + aimed).where(pairs["generator"].isin(draw["generators"]), 0)
        stratum[:] = pd.factorize(stratum)[0]
    stratum = _split(stratum, _traits(verdicts), has_label, pairs)
    if stratum.nunique() == 1:
        return found
    rate = has_label.groupby([pairs["generator"], stratum]).transform("mean")
    # Where one generator has no label in a stratum, the others' stand in for it in figures over all generators.
    reached = (rate > 0).groupby(stratum).transform("mean")
    weight = (1 / rate / reached).where(has_label, 1.0)
    found.update(pd.DataFrame({"label_weight": weight, "unchecked": rate == 0, "unseen": reached == 0}))
    return found


def _traits(verdicts: pd.DataFrame) -> pd.DataFrame:
    """What can make a pair look suspect: a judge's verdict, its dissent, or how the judges divide."""
    yes = verdicts.mean(axis=1)
    dissent = verdicts.sub(yes, axis=0).abs() > 0.5
    division = pd.DataFrame({"some": yes > 0, "most": yes > 0.5, "all": yes == 1, "split": (yes > 0) & (yes < 1)})
    return pd.concat([verdicts == 1, division, dissent], axis=1)


def _split(stratum: pd.Series, traits: pd.DataFrame, has_label: pd.Series, pairs: pd.DataFrame) -> pd.Series:
    """Divide each stratum by the trait that being labelled depends on most, until it depends on none."""
    stratum, waiting = stratum.copy(), list(stratum.unique())
    needed = -ndtri(_LEVEL / 2 / traits.shape[1])
    while waiting:
        own = stratum == (number := waiting.pop())
        strength = _dependence(traits[own], has_label[own], pairs[own])
        if strength.max() > needed:
            new = stratum.max() + 1
            stratum[own & traits.iloc[:, strength.argmax()]] = new
            waiting += [number, new]
    return stratum


def _dependence(traits: pd.DataFrame, has_label: pd.Series, pairs: pd.DataFrame) -> np.ndarray:
    """A z for each trait: Mantel and Haenszel's within reports, with whole reports counted as single draws."""
    report = [pairs[key] for key in REPORT]
    size, drawn = has_label.groupby(report).size(), has_label.groupby(report).sum()
    share = traits.groupby(report).mean()
    within = traits[has_label].groupby(report).sum().reindex(size.index, fill_value=0) - share.mul(drawn, axis=0)
    variance = (share * (1 - share)).mul(drawn * (size - drawn) / (size - 1).clip(lower=1), axis=0)
    generators = size.index.get_level_values("generator")
    usual_share = traits.groupby(pairs["generator"]).mean().reindex(generators).to_numpy()
    usual_rate = has_label.groupby(pairs["generator"]).mean().reindex(generators).to_numpy()
    between = (share - usual_share).mul(drawn - size * usual_rate, axis=0)
    return np.abs((within + between).sum().to_numpy()) / np.sqrt((variance + between**2).sum().to_numpy() + 1e-9)
