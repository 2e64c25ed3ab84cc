"""Every metric of a verdict table, as one tidy frame."""

import pandas as pd

from profbench_utils.stats.agreement import macro_f1, usage
from profbench_utils.stats.bias import bias, bias_index, bias_test, favouritism
from profbench_utils.stats.evidence import label_scores
from profbench_utils.stats.intervals import sum_by
from profbench_utils.stats.scores import GRADED, generator_scores
from profbench_utils.study.schema import ALL, Study

KEYS = ["judge", "generator", "slice", "metric"]
NUMBERS = ["value", "low", "high", "worst", "best"]


def as_records(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames with some of the columns, as one with all of them. A row with no slice is about all pairs."""
    records = pd.concat([pd.DataFrame(), *parts], ignore_index=True).reindex(columns=[*KEYS, *NUMBERS])
    records = records.astype(dict.fromkeys(KEYS, "str") | dict.fromkeys(NUMBERS, "float64")).fillna({"slice": ALL})
    return records.sort_values(GRADED, kind="stable", na_position="first", ignore_index=True)


def score_records(table: pd.DataFrame, counts: pd.DataFrame, study: Study, seed: int = 0) -> pd.DataFrame:
    """A row per judge, generator, slice and metric. `counts` are the table's `label_counts`."""
    if table.empty:
        return as_records([])
    sizes = sum_by(table, ["judge"], scored=~table["unscored"], unscored=table["unscored"]).set_index("judge")
    of_judges = [sizes, usage(table.assign(verdict=table["verdict"].mask(table["unscored"])))]
    parts, favours = [], pd.Series(dtype=float)
    if table["human"].notna().any():
        index = bias_index(counts)
        parts += [macro_f1(counts).assign(metric="macro_f1"), index, bias(counts).assign(metric="bias")]
        parts.append(label_scores(table[table["whole"]]))
        shown = index.dropna(subset="value")["judge"].unique()
        tested = counts[counts["judge"].isin(shown)]
        of_judges.append(bias_test(tested, seed).reindex(index["judge"].unique()))
        favours = favouritism(tested)
    of_judges.append(favours.reindex(sizes.index).to_frame("favouritism_p"))
    parts += [frame.rename_axis("judge").reset_index().melt("judge", var_name="metric") for frame in of_judges]
    if table["whole"].any():
        scores = generator_scores(table[table["whole"]], study)
        parts.append(scores.assign(metric="score"))
        parts.append(scores.drop(columns="value").melt([*GRADED, "slice"], ["score_sd", "rerun_error"], "metric"))
    return as_records(parts)


def overall(records: pd.DataFrame, metric: str, index: str | list[str] = "judge") -> pd.DataFrame:
    """One metric's numbers over all pairs."""
    return records[(records["metric"] == metric) & (records["slice"] == ALL)].set_index(index)[NUMBERS]
