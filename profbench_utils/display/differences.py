"""What `compare` gives, in sentences. The first name is always the subject."""

import pandas as pd

from profbench_utils.display import text
from profbench_utils.display.exhibit import judge_words
from profbench_utils.stats.comparison import OVERTURN
from profbench_utils.stats.intervals import ALPHA

SHEET = "`profbench sheet STUDY labels.xlsx` draws pairs to label."
_PARTS_NAMED = 3


def with_interval(value: float, low: float, high: float, signed: bool = False) -> str:
    bounds = f" (95\xa0% interval {text.number(low)} to {text.number(high)})" if pd.notna(low) else ""
    return (text.signed if signed else text.number)(value) + bounds


def contested(first: str, second: str, found: pd.Series) -> str:
    """Why nothing follows from the gap."""
    if found["doubt"] == "judges disagree":
        gaps = pd.Series(found["by_judge"], dtype=float).dropna()
        ends = [f"{text.signed(gaps[judge])} by {judge}" for judge in (gaps.idxmax(), gaps.idxmin())]
        return f"The judges disagree, and no label settles it: {first} minus {second} is {' and '.join(ends)}."
    if found["doubt"] == "labels disagree":
        return f"The labels contradict the judge's gap between {first} and {second}."
    if found["doubt"] == "guessing":
        return f"The labels show the {judge_words(found['judge'])} to be little better than guessing."
    return f"They share too few tasks for a test: {found['tasks']}."


def difference(first: str, second: str, found: pd.Series) -> str:
    """The result of `compare`."""
    gap, low, high, p = found[["difference", "low", "high", "p"]]
    size = with_interval(gap, low, high, signed=True)
    if pd.isna(gap):
        size = f"{text.signed(found['worst'])} to {text.signed(found['best'])}, depending on the unscored pairs"
    if found["doubt"] and not found["ahead"]:
        return f"No winner between {first} and {second}: the gap is {size}. {contested(first, second, found)}"
    if not found["ahead"] and pd.isna(gap):
        return f"No winner between {first} and {second}: the gap is {size}."
    size += ", p\xa0<\xa00.001" if p < 0.001 else f", p\xa0=\xa0{text.p_value(p)}"
    if not found["ahead"]:
        needed = f" Overturning the judge takes p < {OVERTURN}." if p < ALPHA else ""
        return f"No significant difference between {first} and {second}: {size}.{needed}"
    adjusted = (
        "" if found["ahead_among_rivals"] else f" That is not significant once adjusted for all {found['rivals']}."
    )
    return f"{first} {'beats' if found['ahead'] == first else 'is behind'} {second}: {size}.{adjusted}"


def on_evidence(first: str, second: str, found: pd.Series) -> list[str]:
    """What the other judges and the labels make of a judge's gap."""
    sentences, gaps = [], pd.Series(found.get("by_judge"), dtype=float).dropna()
    between = f"the gap between {first} and {second}"
    if "sampling_error" in found:
        error = text.number(found["sampling_error"])
        sentences.append(
            f"Only a share was graded, so {between} is estimated; its interval includes a sampling error of {error}."
        )
    if found.get("basis") == "corrected":
        return [
            *sentences,
            f"The labels correct {between}, which the judge alone puts at {text.signed(found['judged'])}.",
        ]
    if len(gaps) > 1 and not found["doubt"]:
        ends = f"{text.signed(gaps.min())} to {text.signed(gaps.max())}"
        sentences.append(f"Under each of {len(gaps)} judges, {first} minus {second} runs from {ends}.")
    if found["df"] < 3 < found["tasks"] / 4:
        sentences.append(
            "Intervals are wide because a domain with very few tasks counts as much as any other. "
            "Add tasks to it, or set average to tasks in study.json."
        )
    if found.get("favouritism"):
        sentences.append("The judge favours some generators, so the intervals of its gaps are widened by that much.")
    if found.get("confirmed"):
        sentences.append(f"The labels confirm {between}.")
    elif more := found.get("more_labels") and text.roughly(found["more_labels"]):
        unsettled = (
            f"The labels neither confirm nor contradict {between}; about {more} more on these two would check it."
        )
        sentences.append(
            unsettled if found["judge_checked"] else f"About {more} labels on these two would check {between}."
        )
    return sentences


def largest(found: pd.Series, by: str, most: int = _PARTS_NAMED, losses: bool = False) -> pd.Series:
    """The points of the gap's largest parts, or only of its `losses`, where there is more than one part."""
    points = pd.Series({part["name"]: part["points"] for part in found["parts"] if part["by"] == by}, dtype=float)
    points = points[((-points if losses else points.abs()) > 1e-9) & (len(points) > 1)]
    return points.sort_values(key=abs, ascending=False, kind="stable").head(most)


def listed(points: pd.Series) -> str:
    return "; ".join(f"{name} {text.signed(own)}" for name, own in points.items())


def largest_parts(found: pd.Series) -> list[str]:
    """Where the difference between two generators comes from."""
    parts = {"domain": largest(found, "domain"), "criterion type": largest(found, "criterion_type")}
    if "sampling_error" not in found:  # a single task's estimate is mostly noise
        parts["task"] = largest(found, "task")
    return [f"Largest parts by {by}: {listed(points)}." for by, points in parts.items() if len(points)]
