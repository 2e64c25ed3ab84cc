"""Ranks, sentences and advice, on data whose truth is planted."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import profbench_utils as pb
from profbench_utils.display import findings
from tests.planted import World
from tests.samples import profbench, value, write
from tests.simulation import verdict_sheet


def rows_of(labels, verdicts=None, domains=None):
    """From {generator: tasks × criteria} labels, and {judge: function of the label and generator columns}."""
    pairs = pd.DataFrame(
        {"task_id": f"t{task:03}", "criterion_id": criterion, "generator": name, "human": bool(met)}
        | ({"domain": domains[task]} if domains else {})
        for name, tasks in labels.items()
        for task, row in (tasks.items() if isinstance(tasks, dict) else enumerate(tasks))
        for criterion, met in enumerate(row)
    ).astype({"human": "boolean"})
    verdicts = verdicts or {"j": lambda pairs: pairs["human"]}
    parts = [pairs.assign(judge=judge, verdict=says(pairs)) for judge, says in verdicts.items()]
    return pd.concat(parts, ignore_index=True).astype({"verdict": "boolean"})


def unlabelled(*arguments, **named):
    return rows_of(*arguments, **named).drop(columns="human")


def met(rate, tasks=20, criteria=10):
    """Exactly that share of each task's criteria."""
    return [[criterion < round(rate * criteria) for criterion in range(criteria)]] * tasks


def erring(rate, seed):
    return lambda pairs: pairs["human"] ^ (np.random.default_rng(seed).random(len(pairs)) < rate)


def at_random(seed, tasks=20, criteria=10, rate=0.5):
    return np.random.default_rng([seed, 1]).random((tasks, criteria)) < rate


def said(scores):
    return " ".join(findings.generators(scores).sentences)


def sentence(rows, first, second):
    return findings.difference(first, second, pb.compare(rows, first, second))


def favouring_b(pairs):
    return pairs["human"] | ((pairs["generator"] == "B") & (pairs["criterion_id"] % 2 == 1))


def test_labels_rank_where_they_cover_every_generator():
    rows = rows_of({"A": met(0.6), "B": met(0.5)}, {"j": favouring_b})
    scores = pb.score(rows)
    assert scores.generators[["score", "judge_score", "rank"]].to_numpy().ravel().tolist() == pytest.approx(
        [60, 60, 1, 50, 80, 2]
    )
    assert "By the human labels, A scores highest" in said(scores)
    assert scores.judges["favours"].item()
    assert pb.compare(rows, "B", "A")[["difference", "ahead", "judge"]].tolist() == [pytest.approx(-10), "A", None]
    assert sentence(rows, "B", "A").startswith("B is behind A: the difference is −10.0")


def test_a_gap_that_the_judges_bias_could_explain_is_no_lead():
    rows = rows_of({"A": met(0.6), "B": met(0.5), "C": met(0.1)}, {"j": favouring_b})
    rows["human"] = rows["human"].mask(rows["generator"] == "C")
    assert pb.score(rows).generators["tied"].to_dict() == {"B": True, "A": True, "C": False}
    assert "the judge's bias could explain" in sentence(rows, "B", "A")
    assert pb.compare(rows, "A", "B", judge="human")["ahead"] == "A"
    assert pb.score(rows, ["human"]).generators["rank"].to_dict() == {"A": 1, "B": 2}


@pytest.mark.parametrize(
    "is_labelled",
    [
        lambda rows: rows["verdict"],
        lambda rows: rows["task_id"].isin(["t000"]) | (rows.index % 23 == 0),
        lambda rows: rows.index % 7 == 0,
    ],
    ids=["only what the judge passed", "under forty", "two of their verdicts blank"],
)
def test_labels_that_are_too_few_to_correct_still_stop_a_biased_lead(is_labelled):
    rows = rows_of({"A": met(0.6), "B": met(0.5)}, {"j": favouring_b})
    rows["human"] = rows["human"].where(is_labelled(rows))
    rows.loc[[7, 14], "verdict"] = pd.NA
    assert pb.compare(rows, "B", "A", margin=0)[["basis", "ahead", "within_margin"]].tolist() == ["judge", None, False]
    assert "ahead of every other" not in said(pb.score(rows))


def test_a_lead_on_the_tasks_that_all_share_must_hold_on_those_that_the_two_share():
    rows = rows_of({"A": met(0.7, 16) + met(0, 14), "B": met(0.5, 16) + met(1, 14), "C": met(0, 16)})
    assert pb.score(rows).generators["tied"].to_dict() == {"A": True, "B": True, "C": False}
    assert "on the 16 tasks that all share" in sentence(rows, "A", "B")


def test_advice_passes_over_a_judge_that_favours_and_waits_for_a_better_one():
    def mildly(pairs):
        return pairs["human"] | ((pairs["generator"] == "B") & (pairs["criterion_id"] == 9))

    rows = rows_of({"A": met(0.6, 40), "B": met(0.5, 40)}, {"favours": mildly, "fair": erring(0.15, 0)})
    assert pb.score(rows).judges["recommended"].to_dict() == {"favours": False, "fair": True}
    scores = pb.score(rows.query("judge == 'fair' or generator == 'A'"))
    assert not scores.judges["recommended"].any() and "until the one" in findings.judges(scores).sentences[-1]


def test_labels_score_generators_with_no_judge_at_all():
    study = pb.load(rows_of({"A": met(0.6), "B": met(0.5)}))
    scores = pb.score(replace(study, judges={}, verdicts=study.verdicts[:0]))
    assert [value(scores.records, name, generator="A") for name in ["human_score", "rank"]] == pytest.approx([60, 1])


def test_enough_labels_on_every_generator_correct_the_judge():
    rows = rows_of({"A": met(0.6, 60), "B": met(0.5, 60)}, {"j": favouring_b})
    scores = pb.score(rows.assign(human=rows["human"].where(np.random.default_rng(0).random(len(rows)) < 0.5)))
    assert scores.generators["basis"].tolist() == ["corrected"] * 2
    assert scores.generators["score"].to_dict() == pytest.approx({"A": 60, "B": 50}, abs=4)
    found = pb.compare(scores, "A", "B")
    assert found["difference"] == pytest.approx(-scores.generators["score"].diff().iloc[1])
    assert pd.DataFrame(found["parts"]).groupby("by")["points"].sum().tolist() == pytest.approx(
        [found["difference"]] * 3
    )


def test_a_judge_that_guesses_ranks_nothing():
    rows = rows_of({"A": at_random(0), "B": at_random(1)}, {"coin": erring(0.5, 0)})
    scores = pb.score(rows.assign(human=rows["human"].where(rows["generator"] == "A")), ["coin"])
    assert scores.generators["rank"].isna().all()
    assert "little better than guessing" in said(scores)
    assert pb.compare(scores, "A", "B", margin=100)[["ahead", "within_margin"]].tolist() == [None, False]


@pytest.mark.parametrize(("rate", "rank"), [(1.0, 1), (0.5, np.nan)])
def test_a_blank_verdict_costs_a_place_only_if_it_could_change_it(rate, rank):
    rows = unlabelled({"best": met(rate, 10, 4), "next": met(0.5, 10, 4), "last": met(0, 10, 4)})
    rows.loc[0, "verdict"] = pd.NA
    scores = pb.score(rows)
    assert scores.generators["rank"]["best"] == pytest.approx(rank, nan_ok=True)
    assert ("ahead of every other" in said(scores)) == (rank == 1)


def test_the_best_judge_keeps_its_place_with_a_blank_verdict():
    rows = rows_of({"A": at_random(0, 10, 4)}, {"best": erring(0, 0), "next": erring(0.3, 0)})
    rows.loc[0, "verdict"] = pd.NA
    assert pb.score(rows).judges["rank"].to_dict() == {"best": 1, "next": 2}


def test_answering_only_the_easy_tasks_does_not_come_first():
    strong = met(0.9, 20) + met(0.2, 40)
    scores = pb.score(unlabelled({"strong": strong, "weak": met(0.7, 20)}))
    assert scores.generators[["score", "rank", "tasks"]].round(9).to_numpy().tolist() == [[90, 1, 20], [70, 2, 20]]
    scores = pb.score(unlabelled({"strong": strong, "twin": strong, "weak": met(0.7, 20)}))
    assert scores.generators["rank"].fillna(0).to_dict() == {"strong": 1, "twin": 1, "weak": 0}
    assert "Listed apart" in said(scores)


def test_three_shared_tasks_are_too_little_to_say():
    rows = unlabelled({"A": met(0.6, 20), "B": dict(enumerate(met(0.5, 20), 17))})
    assert pb.score(rows).generators[["rank", "tied"]].isna().all(axis=None)
    assert "too little to say" in sentence(rows, "A", "B")


@pytest.mark.parametrize(
    ("a", "b", "domains", "p"),
    [
        (met(1, 2) + met(0.5, 6), met(0, 2) + met(0.5, 6), "wwxxyyzz", 0.5),
        (met(0.6, 3), met(0.5, 3), None, 0.25),
        (met(1, 2) + met(0, 2), met(0.2, 2) + met(0.5, 2), "xxyy", 0.75),
    ],
    ids=["one domain won", "three tasks won", "two won and two lost"],
)
def test_no_p_is_below_the_sign_flip_tests(a, b, domains, p):
    rows = unlabelled({"A": a, "B": b}, domains=domains)
    found = pb.compare(rows, "A", "B")
    assert found["p"] == p and found["low"] <= 0 < found["high"]
    assert not {"beats", "every"} & set(sentence(rows, "A", "B").split())


def test_four_matching_labels_give_a_wide_interval_and_no_advice():
    scores = pb.score(rows_of({"A": [[1, 0], [1, 0]]}))
    assert scores.judges["low"].item() < 50 and not scores.judges["recommended"].item()
    bounded = scores.records.dropna(subset="low")
    assert (bounded["high"] > bounded["low"]).all()


def test_intervals_cover_when_errors_are_rare():
    found = World(tasks=60, criteria=11, judges=1, labels=150, error=0.02).outcomes(range(10)).astype(float).mean()
    assert found["covers score"] >= 0.92 and found["covers Macro-F1"] >= 0.92


def test_coin_flips_are_not_recommended():
    found = World(tasks=10, criteria=7, judges=20, labels=200, error=0.5).outcomes(range(4))
    assert not found["finds a judge"].any() and not found.filter(like="false").any(axis=None)


def test_the_quoted_figure_allows_for_the_choice():
    boards = [
        pb.score(rows_of({"A": at_random(0)}, {f"j{n}": erring(0.2, [run, n]) for n in range(59)})).judges
        for run in range(3)
    ]
    best = pd.DataFrame([board.iloc[0] for board in boards])
    assert best["macro_f1"].mean() > 85 and best["expected"].mean() == pytest.approx(80, abs=2)
    assert (best["expected_low"] < 80).all()


def test_a_cheaper_judge_is_advised_only_when_shown_to_be_close():
    def advice(tasks, error):
        rows = rows_of({"A": at_random(0, tasks)}, {"dear": erring(0.1, 0), "cheap": erring(error, 0)})
        scores = pb.score(rows.assign(cost_usd=np.where(rows["judge"] == "dear", 1, 0.1)))
        return scores.judges["recommended"].idxmax(), findings.judges(scores).sentences[-1]

    judge, words = advice(10, 0.15)
    assert judge == "dear" and "cheap costs less, but is not shown" in words and "more labels" in words
    judge, words = advice(200, 0.105)
    assert judge == "cheap" and "shown to be within 3 points of dear" in words


def test_compare_says_why_the_leaderboard_differs():
    rows = unlabelled({"A": met(0.6, 7), **{name: met(0.5, 7) for name in "BCD"}})
    assert pb.score(rows).generators["tied"].all()
    assert "A beats B" in sentence(rows, "A", "B") and "Picked from 4 after seeing" in sentence(rows, "A", "B")


@pytest.mark.parametrize("judge", [lambda pairs: True, erring(0.3, 0)], ids=["always Yes", "even errors"])
def test_plain_error_is_not_favouritism(judge):
    scores = pb.score(rows_of({"A": at_random(0, 40, rate=0.9), "B": at_random(1, 40, rate=0.1)}, {"j": judge}))
    assert scores.judges[["biased", "favours"]].iloc[0].tolist() == [True, False]
    assert "favour" not in " ".join(findings.judges(scores).sentences)


@pytest.mark.parametrize("others", [0, 0.1])
def test_labels_on_suspect_pairs_are_weighted_or_withheld(others):
    rows = rows_of({"A": at_random(0, 200)}, {"j": erring(0.18, 0)})
    truth = pb.score(rows).records
    kept = ~rows["verdict"] | (np.random.default_rng(2).random(len(rows)) < others)
    records = pb.score(rows.assign(human=rows["human"].where(kept))).records
    found = [value(records, name) for name in ["macro_f1", "corrected_score", "bias"]]
    expected = [value(truth, name) for name in ["macro_f1", "human_score", "bias"]] if others else [np.nan] * 3
    assert found == pytest.approx(expected, abs=4, nan_ok=True)


def test_labels_on_whole_random_reports_keep_equal_weights():
    sheet = verdict_sheet(3, 40, 10)
    kept = (sheet.groupby(["task_id", "generator"]).ngroup() * 7919 % 10) < 4
    assert (pb.score(sheet.assign(human=sheet["human"].where(kept))).table["label_weight"] == 1).all()


def test_an_aimed_sheet_is_recorded_and_weighted(tmp_path):
    rows = rows_of({"A": at_random(0, 150)}, {name: erring(0.15, seed) for seed, name in enumerate("xyz")})
    rows = rows.assign(response=rows["task_id"], criterion=rows["criterion_id"].astype(str))
    study = pb.init(tmp_path / "study", rows.drop(columns="human")).path
    assert profbench("sheet", study, tmp_path / "sheet.csv", "--size", 400).returncode == 0
    rates = [own["drawn"] / own["pairs"] for own in pb.load(study).info["draws"][0]["strata"]]
    assert rates[-1] > 2 * rates[0]
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    truth = rows.drop_duplicates(["task_id", "criterion_id"]).set_index(["task_id", "criterion_id"])["human"]
    sheet["human"] = truth[list(zip(sheet["response"], sheet["criterion"], strict=True))].to_numpy()
    scores = pb.score(pb.add(study, sheet))
    assert scores.pairs.dropna(subset="human")["label_weight"].sum() == pytest.approx(1500)
    assert scores.judges["macro_f1"].tolist() == pytest.approx([85] * 3, abs=4)


def test_what_was_scored_is_what_is_compared():
    sheet = verdict_sheet(3).drop(columns="human").assign(domain="Finance")
    scores = pb.score(sheet, ["j0001", "j0002"], adaptive=["j0001", "j0002"])
    expected = [value(scores.records, "score", judge="adaptive", generator=name) for name in ["g0000", "g0001"]]
    assert pb.compare(scores, "g0000", "g0001", judge="adaptive")["difference"] == pytest.approx(-np.diff(expected)[0])
    assert pb.compare(scores, "g0000", "g0001")["judge"] != "j0000"


def test_counting_unscored_pairs_as_no_leaves_the_study_alone():
    study = pb.load(verdict_sheet().assign(verdict=lambda rows: rows["verdict"].mask(rows.index < 30)))
    before = dict(study.info)
    counted = pb.score(study, unscored="no")
    assert study.info == counted.study.info == before
    assert pb.score(counted.study).table["verdict"].isna().sum() == 30


def test_the_cost_figure_says_which_pairs_it_prices():
    sheet = verdict_sheet().assign(cost_usd=0.01, human=lambda rows: rows["human"].where(rows["generator"] == "g0000"))
    exhibit = pb.plot.judge_cost(pb.score(sheet))
    assert exhibit.data["cost_usd"].tolist() == pytest.approx([0.72] * 2)
    assert "the 72 labelled pairs" in exhibit.figure.axes[0].get_xlabel()


def test_healthbench_weighs_an_axis_by_its_points(tmp_path):
    rubrics = [
        {"criterion": name, "points": points, "tags": ["axis:accuracy"]} for name, points in [("x", 2), ("y", 8)]
    ]
    file = write(
        tmp_path / "h.jsonl", [{"prompt_id": "p", "prompt": [{"role": "user", "content": "?"}], "rubrics": rubrics}]
    )
    verdicts = pd.DataFrame({"task_id": "p", "criterion_id": [1, 2], "generator": "g", "verdict": ["Yes", "No"]})
    assert value(pb.score(pb.init(tmp_path / "s", file, verdicts)).records, "score", slice="accuracy") == 20


def test_json_has_ranks_advice_and_favouritism_and_the_gate_sets_the_exit_code(tmp_path):
    rows_of({"A": met(0.6), "B": met(0.5)}, {"j": favouring_b, "fair": erring(0.05, 0)}).to_csv(
        tmp_path / "v.csv", index=False
    )
    records = pd.DataFrame(json.loads(profbench("score", tmp_path / "v.csv", "--format", "json").stdout))
    ranks = records[records["metric"] == "rank"]
    assert ranks[["generator", "value"]].to_numpy().tolist() == [["A", 1], ["B", 2]] and ranks["judge"].isna().all()
    assert [value(records, "recommended", judge=name) for name in ["fair", "j"]] == [1, 0]
    assert value(records, "favouritism_p", judge="j") < 0.001
    gates = [profbench("compare", tmp_path / "v.csv", "B", "A", "--margin", margin) for margin in (10, 13)]
    assert [run.returncode for run in gates] == [1, 0]


def test_a_gate_says_when_no_label_has_checked_its_judge(tmp_path):
    rows = unlabelled({"A": met(0.7), "B": met(0.5)})
    rows.to_csv(tmp_path / "v.csv", index=False)
    run = profbench("compare", tmp_path / "v.csv", "A", "B", "--margin", 5)
    assert (run.returncode, "no label has checked it" in run.stdout) == (0, True)
    assert pb.compare(rows.assign(human=rows["verdict"].head(20)), "A", "B")["judge_checked"]


def test_a_quick_simulation_of_the_conclusions():
    found = World(tasks=16, criteria=10, judges=3, labels=480, error=0.15).outcomes(range(10)).astype(float)
    assert (found.filter(like="false").sum() <= 1).all()
    assert (found.filter(like="covers").mean() >= 0.9).all()
    assert found["finds c behind"].mean() >= 0.5 and found["finds a judge"].mean() >= 0.9


@pytest.mark.parametrize(
    ("other", "words"),
    [(met(0.2), "A wins"), (met(0.6), "no clear winner"), (met(0.2, 3), "cannot say")],
)
def test_the_answer_in_short(other, words):
    assert words in findings.in_short(pb.score(unlabelled({"A": met(0.6), "B": other}))).sentences[0]
