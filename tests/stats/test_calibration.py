"""In simulations with 40 tasks, intervals cover the truth and tests hold their level. `pytest -s` prints the rates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from profbench_utils.stats.agreement import label_counts, macro_f1
from profbench_utils.stats.bias import bias, bias_index, bias_test
from profbench_utils.stats.evidence import Evidence, label_scores
from profbench_utils.stats.scores import generator_scores
from profbench_utils.study.schema import Study
from tests.simulation import draw, tidy

RUNS, TASKS, CRITERIA = 600, 40, 12


def weighted(arrays, name):
    return 100 * ((arrays[name] * arrays["weight"]).sum(-1) / arrays["weight"].sum(-1)).mean((0, 1))


@pytest.fixture(scope="module")
def truth():
    many = draw(np.random.default_rng(0), 1, 60_000, CRITERIA, favour=1)
    biases = 100 * (many["verdict"] * 1.0 - many["human"]).mean((0, 1, 3))
    f1 = 100 * f1_score(many["human"].ravel(), many["verdict"].ravel(), average="macro")
    return {"f1": f1, "bias": biases, "score": weighted(many, "verdict"), "human": weighted(many, "human")}


@pytest.fixture(scope="module")
def table():
    return tidy(draw(np.random.default_rng(1), RUNS, TASKS, CRITERIA, favour=1))


@pytest.fixture(scope="module")
def counts(table):
    return label_counts(table)


def coverage(name, rows, true):
    if np.ndim(true):
        true = true[rows["generator"].str[1:].astype(int)]
    rate = ((rows["low"] <= true) & (true <= rows["high"])).mean()
    print(f"{name}: {rate:.1%} of {len(rows)}")
    return rate


def test_macro_f1(counts, truth):
    assert 0.92 <= coverage("Macro-F1", macro_f1(counts).query("slice == 'All'"), truth["f1"]) <= 0.98


def test_bias(counts, truth):
    assert 0.92 <= coverage("bias", bias(counts), truth["bias"]) <= 0.98


def test_score(table, truth):
    rows = generator_scores(table, Study(), slices=False)
    assert 0.92 <= coverage("score", rows, truth["score"]) <= 0.98


def test_bias_index_and_overall_err_on_the_safe_side(counts, truth):
    rows, index = bias_index(counts), np.ptp(truth["bias"])
    assert coverage("Bias-Index", rows.query("metric == 'bias_index'"), index) >= 0.95
    assert coverage("Overall", rows.query("metric == 'overall'"), truth["f1"] - index) >= 0.95


@pytest.mark.parametrize("unit", [["judge", "pair"], ["judge", "task_id", "generator"]], ids=["pairs", "reports"])
def test_corrected_score_covers_the_human_score(table, truth, unit):
    group = table.groupby(unit).ngroup().to_numpy()
    kept = np.random.default_rng(2).random(group.max() + 1)[group] < 0.4
    rows = label_scores(table.assign(human=table["human"].where(kept), labelled=kept)).dropna(subset="value")
    assert set(rows["metric"]) == {"corrected_score"}
    assert 0.92 <= coverage(f"corrected score, by {unit[-1]}", rows, truth["human"]) <= 0.98
    assert abs(rows.query("generator == 'g0002'")["value"].mean() - truth["human"][2]) < 0.5
    assert truth["score"][2] - truth["human"][2] > 10


def test_differences(table, truth):
    runs = table[table["judge"].cat.codes < 300].groupby("judge")
    rows = pd.DataFrame(
        [Evidence("judge", name, own).difference("g0000", "g0001").bounds for name, own in runs],
        columns=["low", "high"],
    )
    assert 0.92 <= coverage("difference", rows, truth["score"][0] - truth["score"][1]) <= 0.98


def test_bias_test_spares_a_fair_judge_and_finds_an_unfair_one(counts):
    fair = label_counts(tidy(draw(np.random.default_rng(3), RUNS, TASKS, CRITERIA)))
    found = bias_test(fair)
    rejected = found["bias_p"] < 0.05
    print(f"fair judges rejected: {rejected.mean():.1%} of {RUNS}")
    assert 0.02 <= rejected.mean() <= 0.07
    index = bias_index(fair).query("metric == 'bias_index'").set_index("judge")["value"]
    assert ((index > found["bias_floor"] + 1e-9) == rejected).mean() > 0.99
    assert (bias_test(counts[counts["judge"] < "j0050"])["bias_p"] < 0.05).mean() > 0.8
