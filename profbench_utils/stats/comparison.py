"""One judge against another, or one generator against another, paired by task."""

from math import inf

import pandas as pd

from profbench_utils.errors import InputError
from profbench_utils.stats.agreement import paired_f1, unknown, verdicts_by_pair
from profbench_utils.stats.evidence import Evidence
from profbench_utils.stats.generators import best_evidence, groups
from profbench_utils.stats.intervals import ALPHA, FEWEST_TASKS, MAX_UNSCORED, Estimate
from profbench_utils.stats.ranking import is_beyond_chance
from profbench_utils.stats.results import HUMAN, Verdicts
from profbench_utils.study.schema import Record, split_types

NO_TYPE = "no type"


def _require_scored(rows: pd.DataFrame, role: str, names: list[str]) -> None:
    for name in names:
        if not (rows.loc[rows[role] == name, "verdict"].isna().astype(float).mean() <= MAX_UNSCORED):
            raise InputError(
                f"Over {MAX_UNSCORED:.0%} of the pairs of {name} are unscored, so the difference is withheld, "
                "though `profbench score` ranks it if its worst and best cases agree. "
                "Run `profbench judge` on them, or count them as No with --unscored no."
            )


def _result(first: str, second: str, gap: Estimate, rivals: int, room: float = 0, **about: object) -> pd.Series:
    """`ahead` names the one that leads beyond chance and beyond what the judge's bias could explain."""
    if not gap.tasks:
        raise InputError(f"{first} and {second} have no scored task in common.")
    low, high = gap.bounds
    is_clear = gap.p < ALPHA and gap.tasks >= FEWEST_TASKS and abs(gap.value) > room
    ahead = (first if gap.value > 0 else second) if is_clear else None
    verdict = {"ahead": ahead, "rivals": rivals, "ahead_among_rivals": bool(is_clear and is_beyond_chance(gap, rivals))}
    numbers = {"difference": gap.value, "low": low, "high": high, "p": gap.p, "tasks": gap.tasks}
    return pd.Series(numbers | verdict | about, name=f"{first} − {second}")


def of_judges(verdicts: Verdicts, first: str, second: str) -> pd.Series:
    labelled = verdicts.labelled()
    rows = labelled[labelled["judge"].isin([first, second])]
    _require_scored(rows, "judge", [first, second])
    if unknown(verdicts.table, "judge") & {first, second}:
        raise InputError("Some kinds of pair have no label, so Macro-F1 is unknown. `profbench sheet` draws from all.")
    pairs, said = verdicts_by_pair(rows)
    gap = paired_f1(pairs, said[first], said[second])
    return _result(first, second, gap, labelled["judge"].nunique(), metric="macro_f1")


def shared_evidence(verdicts: Verdicts, first: str, second: str) -> tuple[Evidence, list[str]]:
    """That of the leaderboard that has them both, with its rows; or else the best that the two share."""
    both = {first, second}
    for evidence, names in groups(verdicts):
        if both <= set(names):
            return evidence, names
    on_their_own = best_evidence(verdicts, both, all_of_them=True)
    if on_their_own and both <= set(on_their_own.tasks):
        return on_their_own, list(both)
    if verdicts.by == HUMAN:
        raise InputError(f"The labels do not cover both {first} and {second}; `profbench sheet` draws pairs to label.")
    verdicts.require_verdicts()
    raise InputError(
        f"No one judge has graded both {first} and {second} in full; `profbench judge` without --labelled can."
    )


def of_generators(verdicts: Verdicts, first: str, second: str) -> pd.Series:
    evidence, rivals = shared_evidence(verdicts, first, second)
    if evidence.basis == "judge":
        _require_scored(evidence.rows, "generator", [first, second])
    gap = evidence.difference(first, second)
    about: Record = {
        "metric": "score",
        "basis": evidence.basis,
        "judge": evidence.judge,
    }
    about |= {"bias_room": min(evidence.room, 100), "guessing": evidence.room == inf}
    if evidence.judge:
        own = verdicts.table[verdicts.table["judge"] == evidence.judge]
        about["judge_checked"] = bool((own["human"].notna() & own["verdict"].notna()).any())
    about["ranked_on"] = len(evidence.shared_tasks(rivals))
    parts = _parts(evidence.pair_gaps(first, second)) if gap.tasks else []
    return _result(first, second, gap, len(rivals), evidence.room, **about, parts=parts)


def _parts(gaps: pd.DataFrame) -> list[Record]:
    """The gap by domain, by type and by task, largest first. A criterion of several types is shared among them."""
    types = gaps["criterion_type"].map(lambda cell: split_types(cell) or [NO_TYPE])
    typed = gaps.assign(criterion_type=types, points=gaps["points"] / types.map(len)).explode("criterion_type")
    found = []
    for by, rows, column in [
        ("domain", gaps, "domain"),
        ("criterion_type", typed, "criterion_type"),
        ("task", gaps, "task_id"),
    ]:
        points = rows.groupby(column)["points"].sum().sort_values(ascending=False, kind="stable")
        found += [{"by": by, "name": name, "points": float(own)} for name, own in points.items()]
    return found
