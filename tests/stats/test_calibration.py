"""In simulations with 40 tasks, intervals cover the truth and tests hold their level. `pytest -s` prints the rates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, f1_score

from profbench_utils.stats import estimates
from profbench_utils.stats.agreement import METRICS, label_counts, measure
from profbench_utils.stats.bias import bias, bias_measures, bias_test
from profbench_utils.stats.sums import report_sums, task_sums
from tests.simulation import draw, tidy

RUNS, TASKS, CRITERIA = 600, 40, 12


def weighted(arrays, name):
    return 100 * ((arrays[name] * arrays["weight"]).sum(-1) / arrays["weight"].sum(-1)).mean((0, 1))


@pytest.fixture(scope="module")
def truth():
    many = draw(np.random.default_rng(0), 1, 60_000, CRITERIA, favour=1)
    biases = 100 * (many["verdict"] * 1.0 - many["human"]).mean((0, 1, 3))
    human, verdict = many["human"].ravel(), many["verdict"].ravel()
    rates = {"accuracy": human == verdict, "false_yes_rate": verdict[~human], "false_no_rate": ~verdict[human]}
    found = {name: 100 * own.mean() for name, own in rates.items()}
    found |= {"macro_f1": 100 * f1_score(human, verdict, average="macro"), "kappa": cohen_kappa_score(human, verdict)}
    found["balanced_accuracy"] = 100 - (found["false_yes_rate"] + found["false_no_rate"]) / 2
    found |= {"leniency": biases.mean(), "bias": biases}
    return found | {"score": weighted(many, "verdict"), "human": weighted(many, "human")}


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


def scores(table, corrected=False):
    rows = [
        (generator, *estimates.score(tasks, corrected).within())
        for generator, by_judge in task_sums(report_sums(table, "mean")).items()
        for tasks in by_judge.values()
    ]
    return pd.DataFrame(rows, columns=["generator", "value", "low", "high"]).dropna()


@pytest.mark.parametrize("metric", METRICS)
def test_agreement(counts, truth, metric):
    assert 0.92 <= coverage(metric, measure(counts, metric, ["judge"]), truth[metric]) <= 0.98


def test_bias(counts, truth):
    assert 0.92 <= coverage("bias", bias(counts), truth["bias"]) <= 0.98


def test_score(table, truth):
    rows = scores(table)
    assert 0.92 <= coverage("score", rows, truth["score"]) <= 0.98


def test_bias_index_and_overall_err_on_the_safe_side(counts, truth):
    rows, index = bias_measures(counts), np.ptp(truth["bias"])
    for metric, true in {"bias_index": index, "overall": truth["macro_f1"] - index}.items():
        assert coverage(metric, rows.assign(low=rows[f"{metric}_low"], high=rows[f"{metric}_high"]), true) >= 0.95


@pytest.mark.parametrize("unit", [["judge", "pair"], ["judge", "task_id", "generator"]], ids=["pairs", "reports"])
def test_corrected_score_covers_the_human_score(table, truth, unit):
    group = table.groupby(unit).ngroup().to_numpy()
    kept = np.random.default_rng(2).random(group.max() + 1)[group] < 0.4
    rows = scores(table.assign(human=table["human"].where(kept), labelled=kept), corrected=True)
    assert len(rows) > 2.9 * RUNS
    assert 0.92 <= coverage(f"corrected score, by {unit[-1]}", rows, truth["human"]) <= 0.98
    assert abs(rows.query("generator == 'g0002'")["value"].mean() - truth["human"][2]) < 0.5
    assert truth["score"][2] - truth["human"][2] > 10


def test_differences(table, truth):
    sums = task_sums(report_sums(table, "mean"))
    gaps = map(estimates.gap, sums["g0000"].values(), sums["g0001"].values())
    rows = pd.DataFrame([gap.worst.bounds for gap in gaps], columns=["low", "high"])
    assert 0.92 <= coverage("difference", rows, truth["score"][0] - truth["score"][1]) <= 0.98


def test_bias_test_spares_a_fair_judge_and_finds_an_unfair_one(counts):
    fair = label_counts(tidy(draw(np.random.default_rng(3), RUNS, TASKS, CRITERIA)))
    found = bias_test(fair)
    rejected = found["bias_p"] < 0.05
    print(f"fair judges rejected: {rejected.mean():.1%} of {RUNS}")
    assert 0.02 <= rejected.mean() <= 0.07
    index = bias_measures(fair)["bias_index"]
    assert ((index > found["bias_floor"] + 1e-9) == rejected).mean() > 0.99
    assert (bias_test(counts[counts["judge"].cat.codes < 50])["bias_p"] < 0.05).mean() > 0.8
