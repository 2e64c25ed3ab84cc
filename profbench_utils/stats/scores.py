"""Weighted report scores, averaged over samples, then tasks, then domains."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import (
    TASK,
    bounds_by,
    by_domain,
    by_type,
    ratio,
    ratio_step,
    sum_by,
    withhold,
)
from profbench_utils.study.schema import ALL, Study

GRADED = ["judge", "generator"]
_REPORT = [*GRADED, *TASK, "sample"]
_SLICE = [*GRADED, "slice"]


def _shares(table: pd.DataFrame, keys: list[str], weight: np.ndarray, yes: np.ndarray) -> pd.DataFrame:
    """What a share needs. A criterion of negative weight subtracts when met, and adds nothing to the total."""
    unscored, gain = np.isnan(yes), weight.clip(min=0)
    earned = weight * np.where(unscored, 0, yes)
    return sum_by(
        table,
        keys,
        earned=earned,
        offered=gain * ~unscored,
        total=gain,
        least=earned + weight.clip(max=0) * unscored,
        most=earned + gain * unscored,
        squares=weight**2,
        unscored=unscored,
        pairs=np.ones(len(table)),
    )


def _weights_and_verdicts(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return table["weight"].to_numpy(float), table["verdict"].to_numpy(float, na_value=np.nan)


def _scored(sums: pd.DataFrame) -> pd.DataFrame:
    sums = sums[sums["total"] > 0]  # a type that holds only penalties has no score
    worst, best = 100 * sums["least"] / sums["total"], 100 * sums["most"] / sums["total"]
    score = (100 * sums["earned"] / sums["offered"].where(sums["offered"] > 0)).clip(worst, best)
    score = score.mask(sums["unscored"] == 0, worst)
    return sums.assign(score=score, worst=worst, best=best, squares=sums["squares"] / sums["total"] ** 2)


def report_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Each report's score under each judge: the weight of its fulfilled criteria over the weight of all."""
    return _scored(_shares(table, _REPORT, *_weights_and_verdicts(table)))


def domain_weights(tasks: pd.DataFrame, keys: Sequence[str] = ()) -> pd.Series:
    """Weights for a row per task, under which every stratum counts the same: each domain, or else all tasks as one."""
    return 1 / tasks.groupby([*keys, "stratum"])["stratum"].transform("size")


def generator_scores(table: pd.DataFrame, study: Study, slices: bool = True) -> pd.DataFrame:
    """Scores by slice, with the interval over tasks, `score_sd` of one repeat and the score's `rerun_error`."""
    reports = report_scores(table).assign(pooled=False)
    if slices:
        reports = pd.concat([by_domain(reports), _type_scores(table, study)], ignore_index=True)
    else:
        reports = reports.assign(slice=ALL)
    counts = reports.groupby(_SLICE)[["unscored", "pairs"]].sum()
    tasks = _tasks(reports, "score", "offered")
    estimates = bounds_by(tasks, _SLICE, ["weighted", "weight", "squares"], ratio, ratio_step).reindex(counts.index)
    estimates = withhold(estimates, counts["unscored"] / counts["pairs"])
    for bound in ["worst", "best"]:
        estimates[bound] = _mean(_tasks(reports, bound, "total")) if counts["unscored"].any() else estimates["value"]
    noise = _rerun_noise(reports.dropna(subset="score"), tasks).reindex(estimates.index)
    return estimates.join(noise.where(estimates["value"].notna(), axis=0)).join(counts).reset_index()


def _type_scores(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Each report's score for each criterion type: the unweighted share of those verdicts that favour it, `pooled`.

    HealthBench, whose tasks are conversations, has its own rule: the score as if the type were the whole rubric.
    """
    weight, yes = _weights_and_verdicts(table)
    pooled = bool(study.tasks["messages"].isna().all())
    if pooled:
        weight, yes = np.ones(len(table)), np.where(weight < 0, 1 - yes, yes)
    typed = _shares(table, [*_REPORT, "criterion_type"], weight, yes)
    return _scored(by_type(typed, _REPORT)).assign(pooled=pooled)


def _mean(tasks: pd.DataFrame) -> pd.Series:
    totals = tasks.groupby(_SLICE)[["weighted", "weight"]].sum()
    return (100 * totals["weighted"] / totals["weight"]).clip(0, 100)


def _tasks(reports: pd.DataFrame, column: str, size: str) -> pd.DataFrame:
    """A row per task, with its weight in the slice's mean and its weighted share."""
    rows = reports.dropna(subset=column)
    counted = rows[size].where(rows["pooled"], 1)
    rows = rows.assign(counted=counted, summed=counted * rows[column])
    tasks = rows.groupby([*_SLICE, *TASK, "pooled"], as_index=False).agg(
        counted=("counted", "sum"),
        summed=("summed", "sum"),
        squares=("squares", "mean"),
        samples=(column, "size"),
        variance=(column, "var"),
    )
    weight = tasks["counted"].where(tasks["pooled"], domain_weights(tasks, _SLICE))
    weighted = weight * tasks["summed"] / tasks["counted"] / 100
    return tasks.assign(weight=weight, weighted=weighted, squares=weight**2 * tasks["squares"] / tasks["samples"])


def _rerun_noise(reports: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    if not (tasks["samples"] > 1).any():
        return pd.DataFrame(columns=["score_sd", "rerun_error"], dtype=float)
    slices = tasks.groupby(_SLICE).ngroup()
    share = tasks["weight"] / tasks["weight"].groupby(slices).transform("sum")
    # A task with one sample borrows the others' variance, as long as most tasks have their own.
    borrowed = tasks["variance"].groupby(slices).transform("mean")
    variance = tasks["variance"].fillna(
        borrowed.where(tasks["variance"].notna().groupby(slices).transform("mean") > 0.5)
    )
    parts = tasks[_SLICE].assign(score_sd=share**2 * variance, rerun_error=share**2 * variance / tasks["samples"])
    noise = np.sqrt(parts.groupby(_SLICE).sum(skipna=False))
    rows = reports.merge(tasks[[*_SLICE, *TASK]].assign(share=share)).sort_values("sample", kind="stable")
    rows = rows.assign(repeat=rows.groupby([*_SLICE, "task_id"]).cumcount(), part=rows["share"] * rows["score"])
    across_repeats = rows.groupby([*_SLICE, "repeat"])["part"].sum().groupby(_SLICE).std()
    whole_repeats = tasks.groupby(_SLICE)["samples"].nunique() == 1
    return noise.assign(score_sd=across_repeats.where(whole_repeats, noise["score_sd"]))
