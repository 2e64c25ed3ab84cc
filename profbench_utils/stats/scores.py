"""Weighted report scores, averaged over samples, then tasks, then domains."""

from dataclasses import replace

import numpy as np
import pandas as pd

from profbench_utils.stats.intervals import (
    MAX_UNSCORED,
    TASK,
    by_domain,
    by_type,
    estimate_by,
    jackknife,
    ratio,
    sum_by,
    withhold,
)
from profbench_utils.study.schema import ALL

FEWEST_LABELS, FEWEST_TASKS = 40, 5  # for a corrected score
GRADED = ["judge", "generator"]
_REPORT = [*GRADED, *TASK, "sample"]
_SLICE = [*GRADED, "slice"]


def _shares(table: pd.DataFrame, keys: list[str], weight: pd.Series, yes: pd.Series) -> pd.DataFrame:
    """What a share needs. A criterion of negative weight subtracts when met, and adds nothing to the total."""
    unscored, gain = yes.isna(), weight.clip(lower=0)
    earned = weight * yes.fillna(False)
    return sum_by(
        table,
        keys,
        earned=earned,
        offered=gain * ~unscored,
        total=gain,
        least=earned + weight.clip(upper=0) * unscored,
        most=earned + gain * unscored,
        unscored=unscored,
        pairs=pd.Series(1, table.index),
    )


def _scored(sums: pd.DataFrame) -> pd.DataFrame:
    worst, best = 100 * sums["least"] / sums["total"], 100 * sums["most"] / sums["total"]
    score = (100 * sums["earned"] / sums["offered"].where(sums["offered"] > 0)).clip(worst, best)
    return sums.assign(score=score.mask(sums["unscored"] == 0, worst), worst=worst, best=best)


def report_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Each report's score under each judge: the weight of its fulfilled criteria over the weight of all."""
    return _scored(_shares(table, _REPORT, table["weight"], table["verdict"]))


def domain_weights(tasks: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Weights for a row per task, under which every domain counts the same."""
    return 1 / tasks.groupby([*keys, "domain"])["task_id"].transform("size")


def task_scores(table: pd.DataFrame) -> pd.DataFrame:
    """The mean over each task's samples."""
    return report_scores(table).groupby([*GRADED, *TASK], as_index=False)["score"].mean().dropna()


def generator_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Scores by slice, with the interval over tasks, `score_sd` of one repeat and the score's `rerun_error`.

    A criterion type's score is the unweighted share of its verdicts that favour the report.
    """
    favourable = table["verdict"] ^ (table["weight"] < 0)
    typed = _shares(table, [*_REPORT, "criterion_type"], pd.Series(1.0, table.index), favourable)
    parts = [by_domain(report_scores(table)).assign(pooled=False), _scored(by_type(typed, _REPORT)).assign(pooled=True)]
    reports = pd.concat(parts, ignore_index=True)
    counts = reports.groupby(_SLICE)[["unscored", "pairs"]].sum()
    tasks = _tasks(reports, "score", "offered")
    estimates = estimate_by(tasks, _SLICE, ["weighted", "weight"], ratio).reindex(counts.index)
    estimates = withhold(estimates, counts["unscored"] / counts["pairs"])
    for bound in ["worst", "best"]:
        totals = _tasks(reports, bound, "total").groupby(_SLICE)[["weighted", "weight"]].sum()
        estimates[bound] = (100 * totals["weighted"] / totals["weight"]).clip(0, 100)
    noise = _rerun_noise(reports.dropna(subset="score"), tasks).reindex(estimates.index)
    return estimates.join(noise.where(estimates["value"].notna(), axis=0)).join(counts).reset_index()


def _tasks(reports: pd.DataFrame, column: str, size: str) -> pd.DataFrame:
    """A row per task, with its weight in the slice's mean and its weighted share."""
    rows = reports.dropna(subset=column)
    counted = rows[size].where(rows["pooled"], 1)
    rows = rows.assign(counted=counted, summed=counted * rows[column])
    tasks = rows.groupby([*_SLICE, *TASK, "pooled"], as_index=False).agg(
        counted=("counted", "sum"), summed=("summed", "sum"), samples=(column, "size"), variance=(column, "var")
    )
    weight = tasks["counted"].where(tasks["pooled"], domain_weights(tasks, _SLICE))
    return tasks.assign(weight=weight, weighted=weight * tasks["summed"] / tasks["counted"] / 100)


def _rerun_noise(reports: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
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


def _corrected(totals: np.ndarray) -> np.ndarray:
    judged, weight, mass, gap, labelled_mass = np.moveaxis(totals, -1, 0)
    return 100 * (judged + gap * mass / labelled_mass) / weight


def human_scores(table: pd.DataFrame) -> pd.DataFrame:
    """`human_score` for a generator whose every pair is labelled, and `corrected_score` where only some are.

    The correction adds the judge's mean error on the labelled pairs to its score on all of them
    (prediction-powered inference: Angelopoulos et al., Science 2023). The labelled pairs must be a random part.
    """
    label = table["human"].astype(float).mask(table["tied"], 0.5)  # dropping ties would leave only the easy pairs
    labelled = label.notna()
    rows = table[labelled.groupby([table["judge"], table["generator"]]).transform("any")]
    reports = rows.assign(gain=rows["weight"].clip(lower=0)).groupby([*GRADED, "task_id", "sample"])["gain"]
    samples = rows.groupby([*GRADED, "task_id"])["sample"].transform("nunique")
    share = rows["weight"] / reports.transform("sum") / samples
    # Any stand-in for an unscored verdict is corrected like the judge's other errors.
    verdict = rows["verdict"].fillna(False).astype(float)
    gap = share * (label - verdict)
    columns = {"judged": share * verdict, "mass": share.abs(), "gap": gap, "labelled": share.abs() * labelled}
    counts = {"labels": labelled, "open": ~labelled & ~rows["labelled"], "lost": ~labelled & rows["labelled"]}
    tasks = sum_by(rows, [*GRADED, *TASK], **columns, **counts)
    tasks["weight"] = domain_weights(tasks, GRADED)
    tasks[list(columns)] = tasks[list(columns)].mul(tasks["weight"], axis=0)
    found = []
    for key, own in tasks.groupby(GRADED):
        sums = own[["judged", "weight", "mass", "gap", "labelled"]].to_numpy()
        estimate, partial = jackknife(_corrected, sums, own["domain"].to_numpy()), own["open"].any()
        if partial:  # the correction is only as sure as the tasks that have labels make it
            estimate = replace(estimate, df=min(estimate.df, (own["labels"] > 0).sum() - 1))
        is_sound = _could_be_random(own) if partial else own["lost"].sum() <= MAX_UNSCORED * own["labels"].sum()
        numbers = np.clip([estimate.value, *estimate.bounds], 0, 100) if is_sound else [np.nan] * 3
        found.append((*key, ALL, "corrected_score" if partial else "human_score", *numbers))
    return pd.DataFrame(found, columns=[*_SLICE, "metric", "value", "low", "high"])


def _could_be_random(tasks: pd.DataFrame) -> bool:
    """Enough labels, and no domain left out that a random draw would almost surely have reached."""
    drawn = (tasks["labels"] > 0).sum()
    left_out = (tasks.groupby("domain")["labels"].transform("sum") == 0).mean()
    return bool(tasks["labels"].sum() >= FEWEST_LABELS and drawn >= FEWEST_TASKS and (1 - left_out) ** drawn > 0.01)
