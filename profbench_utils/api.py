"""Score, compare, allocate and route: what the notebooks and the commands both call."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from profbench_utils import paper
from profbench_utils.errors import InputError, Missing, warn_unused
from profbench_utils.readers.allocation_files import read_scores, read_variances
from profbench_utils.readers.loading import Source, load, study_of
from profbench_utils.readers.sheets import read_sheet
from profbench_utils.stats import comparison
from profbench_utils.stats.agreement import unknown
from profbench_utils.stats.allocation import Allocation, allocation
from profbench_utils.stats.intervals import FEWEST_TASKS, TASK
from profbench_utils.stats.results import Scores, Verdicts
from profbench_utils.stats.routing import Routing, best_routing
from profbench_utils.stats.scores import report_scores
from profbench_utils.stats.selection import Names, check_unscored, scores_of, select
from profbench_utils.study.schema import Study, choose

Unscored = Literal["apart", "no"]


def score(
    study: Source | Study,
    judges: Names = None,
    generators: Names = None,
    *,
    unscored: Unscored = "apart",
    adaptive: Sequence[str] | bool = False,
    seed: int = 0,
) -> Scores:
    """Every metric of a study, with intervals.

    Generators are ranked on the best evidence that they share, unless `judges` names just one, or "human".
    `unscored="no"` counts unscored pairs as No, as the paper does. `adaptive` assembles the paper's adaptive judge
    from a low and a high run: name the two, or pass True for every such pair of runs in the study.
    """
    study = load(study)
    if seed < 0:
        raise InputError("The seed cannot be negative.")
    check_unscored(unscored)
    if study.published:
        asked_for = None if isinstance(adaptive, bool) else adaptive
        warn_unused("on the paper's printed numbers", unscored=unscored == "no", adaptive=asked_for, seed=seed > 0)
        return paper.scores(judges, generators)
    return scores_of(select(study, judges, generators, unscored, adaptive), seed)


def _opened(source: Source | Study | Scores) -> Study | Scores:
    return source if isinstance(source, Scores) else load(source)


def _is_paper(source: Study | Scores) -> bool:
    return (source.study if isinstance(source, Scores) else source).published


def compare(
    study: Source | Study | Scores,
    first: str,
    second: str,
    *,
    judge: str | None = None,
    kind: Literal["judges", "generators"] | None = None,
    unscored: Unscored = "apart",
    margin: float | None = None,
) -> pd.Series:
    """`first` minus `second`, paired by task: in Macro-F1 for two judges, in score for two generators.

    Generators are compared on the same evidence as they are ranked on, unless `judge` names a judge, or "human".
    With a `margin`, `within_margin` says whether `first` is shown to be no more than that many points behind.
    """
    if margin is not None and not 0 <= margin <= 100:
        raise InputError("The margin is a number of points from 0 to 100.")
    if kind not in (None, "judges", "generators"):
        raise InputError("kind is 'judges' or 'generators'.")
    verdicts, names = _to_compare(study, judge, unscored), {first, second}
    judges, generators = list(verdicts.graders.index), list(verdicts.pairs["generator"].unique())
    are_judges = names <= set(judges) and not judge and kind != "generators"
    are_generators = names <= set(generators) and kind != "judges"
    if are_judges and are_generators:
        raise InputError(f"{first} and {second} are both judges and generators. Choose with --kind.")
    if judge and not are_generators and names & set(verdicts.study.judges):
        raise InputError("--judge says who grades two generators. To compare two judges, leave it out.")
    if not are_judges and not are_generators:
        choose("judge or generator", [first, second], [*judges, *generators])
        raise InputError(f"{first} and {second} must be two judges, or two generators.")
    found = (comparison.of_judges if are_judges else comparison.of_generators)(verdicts, first, second)
    if margin is not None:
        can_show = found["tasks"] >= FEWEST_TASKS and not found.get("guessing")
        found["within_margin"] = bool(can_show and found["low"] - found.get("bias_room", 0) >= -margin)
    return found


def pair_gaps(study: Source | Study | Scores, first: str, second: str, judge: str | None = None) -> pd.DataFrame:
    """A row per criterion: how often each of two generators meets it, and its `points` of what `compare` gives."""
    verdicts = _to_compare(study, judge, "apart")
    choose("generator", [first, second], list(verdicts.pairs["generator"].unique()))
    return comparison.shared_evidence(verdicts, first, second)[0].pair_gaps(first, second)


def _to_compare(study: Source | Study | Scores, judge: str | None, unscored: Unscored) -> Verdicts:
    source = _opened(study)
    if _is_paper(source):
        raise InputError("The paper prints no per-task results, so its rows cannot be compared with an interval.")
    return select(source, [judge] if judge else None, unscored=unscored)


def sample_scores(source: Source | Study | Scores, judges: Names = None, generators: Names = None) -> pd.DataFrame:
    """The score of each report that has a verdict on every criterion, under the one judge that grades.

    The paper's samples are unreleased, so for it these are IatroBench's.
    """
    source = _opened(source)
    if _is_paper(source):
        paper.scores(judges, generators)  # the names are the paper's, and a wrong one is an error
        warn_unused("on IatroBench's samples", judge=bool(judges), generator=bool(generators))
        return pd.read_csv(paper.STAND_IN).assign(stratum="", domain="", cost=1.0)
    return _samples(*_graded(source, judges, generators))


def _graded(
    source: Source | Study | Scores, judges: Names, generators: Names, unscored: Unscored = "apart"
) -> tuple[Study, pd.DataFrame]:
    verdicts = select(_opened(source), judges, generators, unscored)
    grader, table = verdicts.grader, verdicts.table
    verdicts.warn_if_labels_asked_for(f"here, where {grader} grades")
    return verdicts.study, table[(table["judge"] == grader) & table["whole"]]


def _samples(study: Study, graded: pd.DataFrame) -> pd.DataFrame:
    reports = report_scores(graded)
    reports = reports.loc[reports["unscored"] == 0, ["judge", "generator", *TASK, "sample", "score"]]
    if lacking := set(study.tasks["task_id"]) - set(reports["task_id"]):
        raise Missing(
            f"Task {min(lacking)} has no fully graded report; `profbench evaluate STUDY --model M` adds some."
        )
    return reports.assign(cost=1.0)


def allocate(
    source: Source | Study | Scores,
    budget: float | None = None,
    *,
    target: float | None = None,
    method: str = "shrunk",
    judge: str | None = None,
    generators: Names = None,
    cost: Literal["samples", "criteria", "usd"] = "samples",
    unscored: Unscored = "apart",
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Allocation:
    """Samples per task for a budget, or the smallest budget for a target deviation of the overall score.

    The source is a study, a table of scores or a table of variances. For a study, `cost` is the budget's unit.
    """
    if cost not in ("samples", "criteria", "usd"):
        raise InputError("cost is samples, criteria or usd.")
    if isinstance(source, pd.DataFrame) or (isinstance(source, str | Path) and Path(source).is_file()):
        file = read_sheet(source, columns=columns, sheet=sheet)
        if "verdict" in file or not ("variance" in file or "score" in file):
            source = study_of(file)
        elif cost != "samples" or judge or (generators and "variance" in file):
            raise InputError(f"{file.source} has no verdicts to choose from. For costs, give it a cost column.")
        else:
            warn_unused("on a file with no verdicts", unscored=unscored == "no")
            warn_unused("on variances", method="variance" in file and method != "shrunk")
            rows = read_variances(file) if "variance" in file else read_scores(file)
            if generators:
                rows = rows[rows["generator"].isin(choose("generator", generators, list(rows["generator"].unique())))]
            return allocation(rows, budget, target, method)
    elif columns or sheet:
        raise InputError("--column and --sheet are for a file, and this is a study.")
    study, graded = _graded(source, [judge] if judge else None, generators, unscored)
    rows = _samples(study, graded)
    return allocation(rows.assign(cost=rows["task_id"].map(_task_costs(study, graded, cost))), budget, target, method)


def _task_costs(study: Study, graded: pd.DataFrame, unit: str) -> pd.Series:
    criteria = study.criteria.groupby("task_id").size().astype(float)
    if unit != "usd":
        return criteria if unit == "criteria" else pd.Series(1.0, criteria.index)
    reports = study.reports[study.reports["generator"].isin(graded["generator"].unique())]
    judging = graded.groupby(graded["task_id"].astype("str"))["cost_usd"].mean() * criteria
    costs = reports.groupby("task_id")["cost_usd"].mean() + judging
    if not (costs > 0).all():
        raise InputError("Some task's cost in dollars is unknown or zero. Use --cost criteria.")
    return costs


def route(source: Source | Study | Scores, max_cost: float | None = None, *, seed: int = 0) -> Routing:
    """The best routing or vote of a study's judges within a cost limit, tested on held-out tasks."""
    verdicts = select(_opened(source))
    rows = verdicts.labelled()
    verdicts.warn_if_labels_asked_for("for a routing")
    if unknown(verdicts.table, "judge"):
        raise Missing("Some kinds of pair have no label; `profbench sheet STUDY labels.xlsx` draws from all of them.")
    can_be_called = rows["judge"].isin(list(verdicts.study.judges))  # unlike an assembled judge
    return best_routing(rows[can_be_called], max_cost, seed)
