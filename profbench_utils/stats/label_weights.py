"""How many pairs each label stands for, where labels were not drawn at random from all of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from profbench_utils.stats.intervals import add_up
from profbench_utils.stats.sums import numbered
from profbench_utils.study.schema import REPORT, Record

DOUBTS = ["no other judge disagrees", "under half of the others disagree", "half or more disagree"]
_LEVEL = 0.01  # for finding that a label's presence goes with the verdicts


def verdicts_of(table: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Pairs × judges: 1, 0 or missing. Left out is a judge that was run on a generator's labelled pairs alone."""
    judge, names = pd.factorize(table["judge"])
    given = np.full((max(pairs.index.max(), table["pair"].max()) + 1, len(names)), np.nan)
    given[table["pair"], judge] = table["verdict"].to_numpy(float, na_value=np.nan)
    wide = pd.DataFrame(given[pairs.index], pairs.index, list(names))
    is_open = pairs["human"].isna() & ~pairs["no_majority"]
    reach = wide.notna().astype(float).where(is_open, axis=0).groupby(pairs["generator"]).transform("mean")
    return wide.mask(reach < 0.5).dropna(axis=1, how="all")


def doubt(verdicts: pd.DataFrame, grader: str) -> pd.Series:
    """For each pair, the place in DOUBTS of how far the other judges contradict the grader."""
    others = verdicts.drop(columns=grader)
    against = others.sub(verdicts[grader].fillna(0.5), axis=0).abs().mean(axis=1)
    return (against > 0).astype(int) + (against >= 0.5)


def label_weights(table: pd.DataFrame, pairs: pd.DataFrame, draws: Sequence[Record] = ()) -> pd.DataFrame:
    """For each pair: its `label_weight`, and whether its cell, the pairs with the same chance of a label, has none for
    its generator (`unchecked`) or for any (`unseen`). `draws` are the study's records of aimed sheets. With labels
    drawn at random there is one cell, and every weight is 1.
    """
    found = pd.DataFrame({"label_weight": 1.0, "unchecked": False, "unseen": False}, pairs.index)
    has_label = pairs["human"].notna() | pairs["no_majority"]
    partial = has_label.groupby(pairs["generator"]).transform("mean").between(0, 1, inclusive="neither")
    if not partial.any() or table.empty:
        return found
    used = [draw for draw in draws if has_label.sum() > draw["labelled_before"]]
    pairs, has_label = pairs[partial], has_label[partial]
    verdicts = verdicts_of(table, pairs)
    cell = pd.Series(0, pairs.index)
    for draw in (draw for draw in used if draw["judges"]):
        aimed = doubt(verdicts.reindex(columns=draw["judges"]), draw["judges"][0])
        cell = cell * (len(DOUBTS) + 1) + (1 + aimed).where(pairs["generator"].isin(draw["generators"]), 0)
        cell[:] = pd.factorize(cell)[0]
    cell = _split(cell, _traits(verdicts.to_numpy()), has_label.to_numpy(), pairs[REPORT])
    if cell.nunique() == 1:
        return found
    rate = has_label.groupby([pairs["generator"], cell]).transform("mean")
    # Where one generator has no label in a cell, the others' stand in for it in figures over all generators.
    reached = (rate > 0).groupby(cell).transform("mean")
    weight = (1 / rate / reached).where(has_label, 1.0)
    found.update(pd.DataFrame({"label_weight": weight, "unchecked": rate == 0, "unseen": reached == 0}))
    return found


def _traits(verdicts: np.ndarray) -> np.ndarray:
    """What can make a pair look suspect: a judge's verdict, its dissent, or how the judges divide."""
    yes = np.nansum(verdicts, axis=1) / (~np.isnan(verdicts)).sum(1).clip(1)
    dissent = np.abs(verdicts - yes[:, None]) > 0.5
    return np.column_stack([verdicts == 1, yes > 0, yes > 0.5, yes == 1, (yes > 0) & (yes < 1), dissent])


def _split(cell: pd.Series, traits: np.ndarray, has_label: np.ndarray, pairs: pd.DataFrame) -> pd.Series:
    """Divide each cell by the trait that being labelled depends on most, until it depends on none."""
    cell, waiting = cell.copy(), list(cell.unique())
    needed = -ndtri(_LEVEL / 2 / traits.shape[1])
    while waiting:
        own = cell == (number := waiting.pop())
        strength = _dependence(traits[own], has_label[own], pairs[own])
        if strength.max() > needed:
            new = cell.max() + 1
            cell[own & traits[:, strength.argmax()]] = new
            waiting += [number, new]
    return cell


def _dependence(traits: np.ndarray, has_label: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """A z for each trait: Mantel and Haenszel's within reports, with whole reports counted as single draws."""
    report, generator = numbered(pairs, REPORT), numbered(pairs, ["generator"])
    size, drawn = np.bincount(report)[:, None], np.bincount(report, has_label)[:, None]
    share = add_up(traits, report) / size
    within = add_up(traits & has_label[:, None], report) - share * drawn
    variance = share * (1 - share) * drawn * (size - drawn) / (size - 1).clip(1)
    usual = add_up(np.column_stack([traits, has_label]), generator) / np.bincount(generator)[:, None]
    usual = usual[generator[np.unique(report, return_index=True)[1]]]
    between = (share - usual[:, :-1]) * (drawn - size * usual[:, -1:])
    return np.abs((within + between).sum(0)) / np.sqrt((variance + between**2).sum(0) + 1e-9)
