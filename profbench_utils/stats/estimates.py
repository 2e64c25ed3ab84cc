"""A generator's score, and its gap to another, from their sums by task: as judged, or corrected by the labels.

The correction adds the judge's mean error on the labelled pairs: prediction-powered inference (Angelopoulos et al.,
2023). Where every pair is labelled, that is the score by the labels.
"""

from dataclasses import dataclass, replace
from math import nan

import numpy as np
from scipy.special import stdtr

from profbench_utils.stats.intervals import (
    FEWEST_TASKS,
    MAX_UNSCORED,
    ROUNDING,
    UNSEEN,
    Estimate,
    Gap,
    mean_over_tasks,
    task_weights,
)
from profbench_utils.stats.sums import TASK, Tasks, unscored_points

FEWEST_LABELS = 20  # for a corrected score
_USUAL_ERRORS, _PRIOR_LABELS = 0.15, 10  # a judge's error rate, until its labels say otherwise
_TO_DETECT = 2.8  # standard errors, for 80 % power


def _has(tasks: Tasks, name: str) -> bool:
    return name in (tasks.dtype.names or [])


def label_count(tasks: Tasks) -> int:
    return round(tasks["labels"].sum()) if _has(tasks, "labels") else 0


def is_mostly_labelled(tasks: Tasks) -> bool:
    return tasks["unlabelled"].sum() <= label_count(tasks) / 9


def is_correctable(tasks: Tasks) -> bool:
    """Whether the labels can stand for the rest: enough of them, and no kind of pair or domain left out."""
    labels = label_count(tasks)
    if not labels or task_weights(tasks["stratum"]) @ tasks["unchecked"] > 100 * MAX_UNSCORED:
        return False
    drawn = tasks["domain"][tasks["labels"] > 0]
    could_be_random = len(drawn) >= FEWEST_TASKS - 1 and np.isin(tasks["domain"], drawn).mean() ** len(drawn) > 0.01
    return bool((labels >= FEWEST_LABELS and could_be_random) or is_mostly_labelled(tasks))


@dataclass(frozen=True)
class Correction:
    """What the labels add to a score. `scale` takes the labelled pairs' errors to those of all pairs.

    `value` is the sum of the tasks' `parts`, and the `residuals` are what of these is not explained by its mean rate.
    """

    value: float
    scale: float
    parts: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, tasks: Tasks) -> "Correction":
        weight = task_weights(tasks["stratum"])
        checked = weight @ tasks["checked"] or np.inf
        rate, scale = weight @ tasks["error"] / checked, weight @ tasks["stake"] / checked
        residuals = weight * scale * (tasks["error"] - rate * tasks["checked"])
        parts = weight * rate * tasks["stake"] + residuals
        return cls(parts.sum(), scale, parts, residuals)


def step(tasks: Tasks, corrected: bool = False) -> float:
    """How far one verdict, or one label, moves the score. Heavy criteria count whether or not a label fell on one."""
    of_verdict = task_weights(tasks["stratum"]) ** 2 @ tasks["step"]
    if not corrected or not tasks["label_weights"].any():
        return of_verdict
    if tasks["aimed_step"].any():  # a sheet drawn by weight reaches the heavy criteria, so its own labels tell
        weight = task_weights(tasks["stratum"])
        return max(
            of_verdict, Correction.of(tasks).scale * (weight**2 @ tasks["aimed_step"]) / (weight @ tasks["checked"])
        )
    labels = tasks["label_weights"].sum() ** 2 / tasks["label_squares"].sum()  # as many as equal weights would take
    return of_verdict * max(1, (tasks["pairs"] - tasks["unscored"]).sum() / labels)


def sampling_error(*sides: Tasks) -> float:
    """The standard error from grading only a share, of a score or of a gap; missing where every pair is graded."""
    variances = [task_weights(own["stratum"]) ** 2 @ own["sampling"] for own in sides if _has(own, "sampling")]
    return sum(variances) ** 0.5 or nan


def column(case: str, corrected: bool) -> str:
    return f"filled_{case}" if corrected else case


def task_parts(tasks: Tasks, case: str, corrected: bool) -> np.ndarray:
    """Each task's part in the score."""
    parts = task_weights(tasks["stratum"]) * tasks[column(case, corrected)]
    return parts + Correction.of(tasks).parts if corrected else parts


def estimate(
    parts: np.ndarray, strata: np.ndarray, sides: list[Tasks], corrected: bool, variance: float = 0
) -> Estimate:
    """The sum of the parts. It is only as sure as the side with the fewest tasks, or labelled tasks, makes it."""
    found = mean_over_tasks(parts, strata, max(step(tasks, corrected) for tasks in sides), variance)
    if min(map(len, sides)) < 2:
        return replace(found, error=nan)
    fewest = min((tasks["labels"] > 0).sum() if corrected else len(tasks) for tasks in sides)
    return found if found.df <= fewest - 1 else replace(found, df=max(1, fewest - 1)).tested(parts)


def score(tasks: Tasks, corrected: bool = False) -> Estimate:
    """On the generator's own tasks. It is withheld where too much of it is unscored, or the labels are too few."""
    if unscored_points(tasks, column("", corrected)) or (corrected and not is_correctable(tasks)):
        return Estimate(nan)
    tasks = tasks[~np.isnan(tasks[column("score", corrected)])]
    return estimate(task_parts(tasks, "score", corrected), tasks["stratum"], [tasks], corrected)


def shared(one: Tasks, other: Tasks, scored: str | None = None) -> tuple[Tasks, Tasks]:
    """Both on the tasks that both answered and, given the column, have a score on."""
    if not np.array_equal(one["task_id"], other["task_id"]):
        _, here, there = np.intersect1d(one["task_id"], other["task_id"], True, return_indices=True)
        one, other = one[here], other[there]
    if scored and (lacking := np.isnan(one[scored] + other[scored])).any():
        one, other = one[~lacking], other[~lacking]
    return one, other


def gap(one: Tasks, other: Tasks, corrected: bool = False, variance: float = 0) -> Gap:
    """On the tasks that both answered, before any clipping of the mean. `variance` is added to that over tasks."""
    one, other = shared(one, other)
    if not len(one):
        return Gap(nan, Estimate(nan), Estimate(nan))

    def between(case: str, other_case: str) -> Estimate:
        parts = task_parts(one, case, corrected) - task_parts(other, other_case, corrected)
        return estimate(parts, one["stratum"], [one, other], corrected, variance)

    worst = between("worst", "best")
    if all((tasks[column("worst", corrected)] == tasks[column("best", corrected)]).all() for tasks in (one, other)):
        return Gap(worst.value, worst, worst)
    is_withheld = any(unscored_points(tasks, column("", corrected)) for tasks in (one, other))
    first, second = (
        task_parts(own, "score", corrected).sum() for own in shared(one, other, column("score", corrected))
    )
    return Gap(nan if is_withheld else first - second, worst, between("best", "worst"))


def bounds(found: Gap, one: Tasks, other: Tasks) -> tuple[float, float, float]:
    """The gap and its interval, within what the weights allow."""
    one, other = shared(one, other)
    widest = 100 - task_weights(one["stratum"]) @ np.minimum(one["lowest"], other["lowest"])
    value, low, high = np.clip([found.value, found.worst.bounds[0], found.best.bounds[1]], -widest, widest)
    return value, low, high


def with_tasks_of(one: Tasks, other: Tasks) -> Tasks:
    """The first, with every pair unscored on the tasks that only the other answered."""
    theirs = other[~np.isin(other["task_id"], one["task_id"])]
    unanswered = np.zeros(len(theirs), one.dtype)
    unanswered[TASK] = theirs[TASK]
    for prefix in ["", "filled_"] if _has(one, "filled_score") else [""]:
        unanswered[f"{prefix}worst"], unanswered[f"{prefix}best"] = theirs["lowest"], 100
    return np.sort(np.concatenate([one, unanswered]), order="task_id")


def error_gap(one: Tasks, other: Tasks) -> Estimate:
    """What the labels add to the first's score minus what they add to the second's, from all the labels of each."""
    sides = [one, other]
    if not all(label_count(tasks) and tasks["checked"].any() for tasks in sides):
        return Estimate(nan)
    first, second = map(Correction.of, sides)
    by_task = np.bincount(np.append(one["task_id"], other["task_id"]), np.append(first.residuals, -second.residuals))
    df = max(1, min((tasks["checked"] > 0).sum() for tasks in sides) - 1)
    # A few labels that happen to agree show no variance, so it is at least that of errors at the rate of both.
    least = _error_rate(sides) * sum(tasks["stake"].mean() * step(tasks, corrected=True) for tasks in sides)
    value, error = first.value - second.value, max(float(by_task @ by_task) * (df + 1) / df, least, ROUNDING) ** 0.5
    return Estimate(value, error, df, p=2 * stdtr(df, -abs(value) / error))


def _error_rate(sides: list[Tasks]) -> float:
    return sum(tasks["wrong"].sum() for tasks in sides) / (sum(tasks["checked"].sum() for tasks in sides) or 1)


def labels_to_check(one: Tasks, other: Tasks, points: float) -> int:
    """About how many more labels would show a gap of so many points up, if it were all the judge's error."""
    sides = [one, other]
    have = [label_count(tasks) for tasks in sides]
    wrong = sum(have) * _error_rate(sides) if sum(have) else 0
    rate = (wrong + _PRIOR_LABELS * _USUAL_ERRORS) / (sum(have) + _PRIOR_LABELS)
    # The variance is 200 × rate × step + UNSEEN × step². On a sheet drawn by weight, a label's step is its equal part
    # of the points at stake.
    allowed = np.roots([UNSEEN, 200 * rate, -((points / _TO_DETECT) ** 2)]).max()
    at_stake = [100 - task_weights(tasks["stratum"]) @ tasks["lowest"] for tasks in sides]
    needed = [min(tasks["pairs"].sum(), stake / allowed) for tasks, stake in zip(sides, at_stake, strict=True)]
    return round(sum(max(0, max(need, FEWEST_LABELS) - has) for need, has in zip(needed, have, strict=True)))
