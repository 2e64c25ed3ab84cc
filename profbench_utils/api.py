"""Score, compare, allocate and route: what the notebooks and the commands both call."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from profbench_utils.errors import InputError, Missing, log
from profbench_utils.readers.allocation_files import read_scores, read_variances
from profbench_utils.readers.loading import Source, load, study_of
from profbench_utils.readers.sheets import read_sheet
from profbench_utils.stats.allocation import Allocation, allocation
from profbench_utils.stats.comparison import generator_differences, grading_order, judge_differences
from profbench_utils.stats.intervals import MAX_UNSCORED
from profbench_utils.stats.results import PublishedScores, Scores
from profbench_utils.stats.routing import Routing, best_routing
from profbench_utils.study.plans import effort_pairs, with_adaptive
from profbench_utils.study.schema import KEYS, Study, choose, name_rows

Names = Sequence[str] | None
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

    `unscored="no"` counts unscored pairs as No, as the paper does. `adaptive` assembles the paper's adaptive judge
    from a low and a high run: name the two, or pass True for every such pair of runs in the study.
    """
    study = load(study)
    if study.published:
        return PublishedScores(judges, generators)
    if unscored not in ("apart", "no") or seed < 0:
        raise InputError("unscored is 'apart' or 'no', and the seed cannot be negative.")
    judges = choose("judge", judges, list(study.judges))
    chosen = choose("generator", generators, list(study.generators)) if generators else []
    table = study.table(judges)
    if adaptive is True:
        for name, (low, high) in effort_pairs({judge: study.judges[judge] for judge in judges}).items():
            with suppress(InputError):  # the two runs may have graded different generators
                table = with_adaptive(table, low, high, name)
    elif adaptive:
        if len(runs := choose("judge", adaptive, judges)) != 2:
            raise InputError("The adaptive judge needs two runs: the low one, then the high one.")
        table = with_adaptive(table, runs[0], runs[1])
    if unscored == "no":  # every table and figure then says so
        study = replace(study, info=study.info | {"unscored": "no"})
    scores = Scores(study, table, seed, chosen)
    note_gaps(scores.verdicts, unscored)
    return scores


def note_gaps(table: pd.DataFrame, unscored: Unscored = "apart") -> None:
    if len(gaps := table[table["verdict"].isna()]):
        rule = "as No" if unscored == "no" else "apart"
        log.warning(f"Unscored pairs, counted {rule}: {len(gaps):,}, such as {name_rows(gaps, KEYS['verdicts'])}")
    if ties := table["pair"][table["tied"]].nunique():
        log.warning(f"Pairs with no label, as their raters tie: {ties:,}. A third rater would settle them.")


def compare(
    study: Source | Study | Scores,
    first: str,
    second: str,
    *,
    judge: str | None = None,
    kind: Literal["judges", "generators"] | None = None,
    unscored: Unscored = "apart",
) -> pd.Series:
    """`first` minus `second`, paired by task: in Macro-F1 for two judges, in score for two generators."""
    given = study if isinstance(study, Scores) else None
    study, names = load(study.study if isinstance(study, Scores) else study), [first, second]
    unscored = "no" if study.unscored_as_no else unscored
    if study.published:
        raise InputError("The paper prints no per-task results, so its rows cannot be compared with an interval.")
    are_judges = set(names) <= set(study.judges) and not judge and kind != "generators"
    are_generators = set(names) <= set(study.generators) and kind != "judges"
    if are_judges and are_generators:
        raise InputError(f"{first} and {second} are both judges and generators. Choose with --kind.")
    if not are_judges and not are_generators:
        choose("judge or generator", names, [*study.judges, *study.generators])
        raise InputError(f"{first} and {second} must be two judges, or two generators.")
    if are_judges:
        rows, role = score(study, names, unscored=unscored).labelled, "judge"
    else:
        chosen = [name for name in given.all_verdicts["judge"].unique() if name in study.judges] if given else None
        scores = score(study, [judge] if judge else chosen, names, unscored=unscored)
        both = scores.table.groupby("judge")["generator"].nunique() == len(set(names))
        if not (graders := [name for name in grading_order(scores.all_verdicts) if both.get(name)]):
            raise InputError(f"No one judge has graded both {first} and {second}; `profbench judge` can.")
        rows, role = scores.table[scores.table["judge"] == graders[0]], "generator"
    for name in names:
        if not (rows.loc[rows[role] == name, "verdict"].isna().astype(float).mean() <= MAX_UNSCORED):
            raise InputError(
                f"Over {MAX_UNSCORED:.0%} of the pairs of {name} are unscored, so there is no sound difference. "
                "Run `profbench judge` on them, or count them as No with --unscored no."
            )
    estimate = (judge_differences if are_judges else generator_differences)(rows)(first, second)
    if not estimate.tasks:
        raise InputError(f"{first} and {second} have no scored task in common.")
    about = {"metric": "macro_f1"} if are_judges else {"metric": "score", "judge": rows["judge"].iloc[0]}
    return pd.Series(estimate.as_difference() | about, name=f"{first} − {second}")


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
) -> Allocation:
    """Samples per task for a budget, or the smallest budget for a target deviation of the overall score.

    The source is a study, a table of scores or a table of variances. For a study, `cost` is the budget's unit.
    """
    if cost not in ("samples", "criteria", "usd") or (isinstance(source, Scores) and (judge or generators)):
        raise InputError("cost is samples, criteria or usd. Scores come with their judges and generators chosen.")
    if isinstance(source, pd.DataFrame) or (isinstance(source, str | Path) and Path(source).is_file()):
        sheet = read_sheet(source)
        if "verdict" in sheet or not ("variance" in sheet or "score" in sheet):
            source = study_of(sheet)
        elif cost != "samples" or judge or (generators and "variance" in sheet):
            raise InputError(f"{sheet.source} has no verdicts to choose from. For costs, give it a cost column.")
        else:
            rows = read_variances(sheet) if "variance" in sheet else read_scores(sheet)
            if generators:
                rows = rows[rows["generator"].isin(choose("generator", generators, list(rows["generator"].unique())))]
            return allocation(rows, budget, target, method)
    scores = (
        source
        if isinstance(source, Scores)
        else score(source, [judge] if judge else None, generators, unscored=unscored)
    )
    rows = scores.samples
    if lacking := set(scores.study.tasks["task_id"]) - set(rows["task_id"]):
        raise Missing(
            f"Task {min(lacking)} has no fully graded report; `profbench evaluate STUDY --model M` adds some."
        )
    return allocation(rows.assign(cost=rows["task_id"].map(_task_costs(scores, cost))), budget, target, method)


def _task_costs(scores: Scores, unit: str) -> pd.Series:
    criteria = scores.study.criteria.groupby("task_id").size().astype(float)
    if unit != "usd":
        return criteria if unit == "criteria" else pd.Series(1.0, criteria.index)
    reports = scores.study.reports[scores.study.reports["generator"].isin(scores.samples["generator"])]
    judging = scores.graded.groupby(scores.graded["task_id"].astype("str"))["cost_usd"].mean() * criteria
    costs = reports.groupby("task_id")["cost_usd"].mean() + judging
    if not (costs > 0).all():
        raise InputError("Some task's cost in dollars is unknown or zero. Use --cost criteria.")
    return costs


def route(source: Source | Study | Scores, max_cost: float | None = None, *, seed: int = 0) -> Routing:
    """The best routing or vote of a study's judges within a cost limit, tested on held-out tasks."""
    scores = source if isinstance(source, Scores) else score(source)
    run = scores.labelled["judge"].isin(list(scores.study.judges))  # an assembled judge cannot be called
    return best_routing(scores.labelled[run], max_cost, seed)
