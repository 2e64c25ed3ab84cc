"""Scores with the keys and the rounding of the official harness."""

import numpy as np
import pandas as pd

from profbench_utils.stats.records import overall
from profbench_utils.stats.results import Scores
from profbench_utils.study.schema import ALL, Study

Figures = dict[str, float | int | None]


def _plain(values: pd.Series, **counts: float) -> Figures:
    scores: Figures = {name: None if pd.isna(value) else float(value) for name, value in values.items()}
    return scores | {name: None if pd.isna(count) else round(count) for name, count in counts.items()}


def _slices(study: Study, records: pd.DataFrame, metric: str) -> tuple[pd.Series, pd.Series, float]:
    values = records[records["metric"] == metric].set_index("slice")["value"]
    domains = [domain for domain in study.tasks["domain"].unique() if domain in values]
    return values[domains], values.drop([*domains, ALL]), values[ALL]


def _judge_score(study: Study, table: pd.DataFrame, records: pd.DataFrame) -> Figures:
    """For one judge. The harness rounds each figure before it subtracts."""
    domains, types, whole = _slices(study, records, "macro_f1")
    biases = overall(records, "bias", "generator")["value"].round(1)
    index = biases.max(skipna=False) - biases.min(skipna=False)
    derived = pd.Series({"Bias-Index": index, "MF1-BI": np.round(whole, 1) - index})
    values = pd.concat([domains, types, pd.Series({ALL: whole}), biases, derived]).round(1)
    labelled = table[table["human"].notna()]
    return _plain(values, prompt_tokens=labelled["tokens_in"].mean(), completion_tokens=labelled["tokens_out"].mean())


def _generator_score(study: Study, records: pd.DataFrame) -> Figures:
    """For one generator under one judge. The harness rounds the domains, as fractions, before it averages them."""
    domains, types, whole = _slices(study, records, "score")
    # With penalties the domains are clipped, and must not be averaged.
    averages_domains = study.average == "domains" and not (study.criteria["weight"] < 0).any()
    domains = (domains / 100).round(3)
    mean = domains.to_numpy().mean() if len(domains) and pd.notna(whole) and averages_domains else whole / 100
    values = (100 * pd.concat([domains, pd.Series({"Overall": mean}), types / 100]).round(3)).round(1)
    reports = study.reports[study.reports["generator"].isin(records["generator"])]
    lengths = reports["response"].str.len()
    return _plain(
        values,
        prompt_tokens=reports["tokens_in"].mean(),
        completion_tokens=reports["tokens_out"].mean(),
        response_len_chars=lengths[lengths > 0].mean(),
    )


def official_scores(scores: Scores, of_generators: bool = False) -> Figures | dict[str, Figures]:
    """The judges' scores if there are labels, else the generators'. Several are keyed by name."""
    scores.require_verdicts()
    scores.warn_if_labels_asked_for("in the official format")
    table, records = scores.table, scores.records[scores.records["metric"] != "rank"]
    if of_generators or table["human"].isna().all():
        graded = records[records["judge"] == scores.grader]
        found = {name: _generator_score(scores.study, own) for name, own in graded.groupby("generator")}
    else:
        judged = records[records["judge"].isin(scores.labelled()["judge"].unique())].groupby("judge")
        found = {name: _judge_score(scores.study, table[table["judge"] == name], own) for name, own in judged}
    return found.popitem()[1] if len(found) == 1 else found
