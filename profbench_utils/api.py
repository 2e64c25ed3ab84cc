"""Score, compare, allocate and route: what the notebooks and the commands both call."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import pandas as pd

from profbench_utils import paper
from profbench_utils.errors import InputError, Missing, log
from profbench_utils.readers.allocation_files import read_scores, read_variances
from profbench_utils.readers.loading import Source, load, study_of
from profbench_utils.readers.sheets import read_sheet
from profbench_utils.stats.allocation import Allocation, allocation
from profbench_utils.stats.boards import generator_board, judge_board
from profbench_utils.stats.comparison import generator_differences, grading_order, judge_differences
from profbench_utils.stats.intervals import MAX_UNSCORED
from profbench_utils.stats.records import score_records
from profbench_utils.stats.results import Scores, labelled_rows, require_verdicts
from profbench_utils.stats.routing import Routing, best_routing
from profbench_utils.stats.scores import report_scores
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
    if seed < 0:
        raise InputError("The seed cannot be negative.")
    if study.published:
        return paper.scores(judges, generators)
    _, table, graders = _select(study, judges, generators, unscored, adaptive)
    records = score_records(table, seed)
    boards = judge_board(table, records), generator_board(table, records, graders, study.reports)
    return Scores(study, table, records, *boards, graders, unscored, seed)


def _select(
    source: Source | Study | Scores,
    judges: Names = None,
    generators: Names = None,
    unscored: Unscored = "apart",
    adaptive: Sequence[str] | bool = False,
) -> tuple[Study, pd.DataFrame, tuple[str, ...]]:
    """The study, its chosen verdicts, and their judges in the order in which they grade."""
    if unscored not in ("apart", "no"):
        raise InputError("unscored is 'apart' or 'no'.")
    if isinstance(source, Scores):
        study, table = source.study, source.table
        graders = tuple(choose("judge", judges, source.graders))
        table = table[table["judge"].isin(graders)]
    else:
        study = load(source)
        table = _with_adaptive(study, choose("judge", judges, list(study.judges)), adaptive)
        table["unscored"] = table["verdict"].isna()
        graders = tuple(grading_order(table))  # on every generator, so that choosing some does not change it
    if generators:
        chosen = choose("generator", generators, list(study.generators))
        table = table[table["generator"].isin(chosen)].reset_index(drop=True)
    if not isinstance(source, Scores):
        note_gaps(table, unscored)
    if unscored == "no":
        table = table.assign(verdict=table["verdict"].fillna(False))
    return study, table, graders


def _with_adaptive(study: Study, judges: list[str], adaptive: Sequence[str] | bool) -> pd.DataFrame:
    table = study.table(judges)
    if adaptive is True:
        for name, (low, high) in effort_pairs({judge: study.judges[judge] for judge in judges}).items():
            with suppress(InputError):  # the two runs may have graded different generators
                table = with_adaptive(table, low, high, name)
    elif adaptive:
        runs = choose("judge", adaptive, judges)
        if len(runs) != 2:
            raise InputError("The adaptive judge needs two runs: the low one, then the high one.")
        table = with_adaptive(table, runs[0], runs[1])
    return table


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
    source = study if isinstance(study, Scores) else load(study)
    names = [first, second]
    if (source.study if isinstance(source, Scores) else source).published:
        raise InputError("The paper prints no per-task results, so its rows cannot be compared with an interval.")
    if isinstance(source, Scores):
        known_judges, known_generators = list(source.graders), list(source.generators.index)
    else:
        known_judges, known_generators = list(source.judges), list(source.generators)
    are_judges = set(names) <= set(known_judges) and not judge and kind != "generators"
    are_generators = set(names) <= set(known_generators) and kind != "judges"
    if are_judges and are_generators:
        raise InputError(f"{first} and {second} are both judges and generators. Choose with --kind.")
    if not are_judges and not are_generators:
        choose("judge or generator", names, [*known_judges, *known_generators])
        raise InputError(f"{first} and {second} must be two judges, or two generators.")
    if are_judges:
        study, table, _ = _select(source, names, unscored=unscored)
        rows, role = labelled_rows(study, table), "judge"
    else:
        study, table, graders = _select(source, [judge] if judge else None, names, unscored)
        require_verdicts(study, table)
        has_both = table.groupby("judge")["generator"].nunique() == len(set(names))
        grader = next((name for name in graders if has_both.get(name)), None)
        if grader is None:
            raise InputError(f"No one judge has graded both {first} and {second}; `profbench judge` can.")
        rows, role = table[table["judge"] == grader], "generator"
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


def sample_scores(source: Source | Study | Scores, judges: Names = None, generators: Names = None) -> pd.DataFrame:
    """The score of each report that has a verdict on every criterion, under the one judge that grades.

    The paper's samples are unreleased, so for it these are IatroBench's.
    """
    source = source if isinstance(source, Scores) else load(source)
    if (source.study if isinstance(source, Scores) else source).published:
        paper.scores(judges, generators)  # the names are the paper's, and a wrong one is an error
        return pd.read_csv(paper.STAND_IN).assign(domain="", cost=1.0)
    return _samples(*_graded(source, judges, generators))


def _graded(
    source: Source | Study | Scores, judges: Names, generators: Names, unscored: Unscored = "apart"
) -> tuple[Study, pd.DataFrame]:
    study, table, graders = _select(source, judges, generators, unscored)
    require_verdicts(study, table)
    present = set(table["judge"].unique())
    return study, table[table["judge"] == next(judge for judge in graders if judge in present)]


def _samples(study: Study, graded: pd.DataFrame) -> pd.DataFrame:
    reports = report_scores(graded)
    reports = reports.loc[reports["unscored"] == 0, ["judge", "generator", "domain", "task_id", "sample", "score"]]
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
) -> Allocation:
    """Samples per task for a budget, or the smallest budget for a target deviation of the overall score.

    The source is a study, a table of scores or a table of variances. For a study, `cost` is the budget's unit.
    """
    if cost not in ("samples", "criteria", "usd"):
        raise InputError("cost is samples, criteria or usd.")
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
    study, table, _ = _select(source)
    rows = labelled_rows(study, table)
    can_be_called = rows["judge"].isin(list(study.judges))  # unlike an assembled judge
    return best_routing(rows[can_be_called], max_cost, seed)
