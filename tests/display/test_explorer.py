import numpy as np
import pandas as pd
import pytest

import profbench_utils as pb
from profbench_utils.display.text import number
from profbench_utils.pages.pairs import with_outcomes
from profbench_utils.pages.passage import best_passage
from profbench_utils.pages.picture import bias_picture
from profbench_utils.stats.selection import select
from tests.samples import VERDICTS, write
from tests.simulation import verdict_sheet


def labels(control):
    return [label for label, _ in control.options]


def choose(explorer, label):
    explorer.picture.index = labels(explorer.picture).index(label)


def test_a_cell_and_a_kind_decide_the_list_and_the_export(tmp_path, monkeypatch):
    for name in ["HOME", "USERPROFILE"]:
        monkeypatch.setenv(name, str(tmp_path))
    sheet = verdict_sheet(tasks=40)
    explorer = pb.Explorer(pb.score(sheet))
    explorer.cut.label = "Domain"
    choose(explorer, "j0001\nd0002")
    rows = sheet.query("judge == 'j0001' and domain == 'd0002'")
    explorer.kind.label = "False Yes"
    wrong = rows[rows["verdict"] & ~rows["human"]]
    assert f"j0001 · d0002: {len(wrong)} of {len(rows)} verdicts" in explorer.count.value
    assert all(". False Yes · " in line for line in labels(explorer.pairs))
    explorer.file.value = "~/chosen.csv"
    explorer.export.click()
    written = pd.read_csv(tmp_path / "chosen.csv")
    keys = ["judge", "task_id", "criterion_id", "generator"]
    assert sorted(written[keys].to_numpy().tolist()) == sorted(wrong[keys].to_numpy().tolist())
    assert written["weight"].is_monotonic_decreasing

    explorer.picture.index += 1
    own = rows[rows["generator"] == "g0000"]
    yes, no = (own["verdict"] & ~own["human"]).sum(), (~own["verdict"] & own["human"]).sum()
    value, counts = explorer.picture.label.replace("−", "-").split("\n")
    assert float(value.strip("* ")) == pytest.approx(100 * (yes - no) / len(own), abs=0.05)
    assert counts == f"{yes} Y · {no} N"
    explorer.filters["weight"].value = 4  # the cell stays chosen
    assert len(explorer.selection) == (own["verdict"] & ~own["human"] & (own["weight"] == 4)).sum()
    explorer.kind.label = "Unscored"
    assert (explorer.pairs.options, explorer.detail.value) == ((), "")


def test_pages_reach_every_pair_whichever_judge_erred():
    sheet = verdict_sheet(3)
    explorer = pb.Explorer(pb.score(sheet))
    wrong = sheet[sheet["verdict"] != sheet["human"]].drop_duplicates(["task_id", "criterion_id", "generator"])
    seen = labels(explorer.pairs)
    assert explorer.steps["Previous"].disabled and "×3 · weight 4" in seen[0]
    while not explorer.steps["Next page"].disabled:
        explorer.steps["Next page"].click()
        seen += labels(explorer.pairs)
    assert len({line.split(" · ", 1)[1] for line in seen}) == len(seen) == len(wrong)
    first = explorer.pairs.value
    explorer.steps["Previous"].click()
    assert (explorer.pairs.value, explorer.pairs.index) == (first - 1, 9)


def test_stars_allow_for_the_number_of_cells():
    table = select(pb.load(verdict_sheet(40, tasks=24, criteria=10))).table
    wrong = np.random.default_rng(0).random(len(table)) < 0.2
    labels = pd.array(np.random.default_rng(1).random(len(table)) < 0.5, "boolean")
    table = table.assign(human=labels, verdict=(labels ^ wrong) | (table["judge"] == "j0007"))
    cells = bias_picture(with_outcomes(table), "", list(table["judge"].unique())).cells
    assert [cell.wanted["judge"] for cell in cells if "*" in cell.label] == ["j0007"] * 3


@pytest.mark.parametrize("share_of_no", [0, 0.2])
def test_labels_that_follow_the_verdicts_give_the_biases_that_score_gives(share_of_no):
    sheet = verdict_sheet(1, tasks=40, criteria=20)
    drawn = np.random.default_rng(0).random(len(sheet)) < np.where(sheet["verdict"], 0.9, share_of_no)
    scores = pb.score(sheet.assign(human=sheet["human"].where(drawn)))
    explorer = pb.Explorer(scores)
    biases = scores.records.query("metric == 'bias'").sort_values("generator")["value"]
    assert [label.split()[0] for label in labels(explorer.picture)[-3:]] == list(biases.map(number))
    assert biases.isna().all() == (share_of_no == 0) and "not a random draw" in explorer.legend.value


def test_without_labels_it_shows_yes_rates(tmp_path):
    sheet = pd.read_csv(write(tmp_path / "a.csv", VERDICTS), keep_default_na=False).drop(columns="human")
    explorer = pb.Explorer(pb.score(sheet))
    assert labels(explorer.picture) == ["All", "a", "b", "j", "66.7\n2 of 3", "33.3\n1 of 3"]
    explorer.kind.label = "No"
    assert list(explorer.selection["generator"]) == ["a", "b", "b"]


def test_a_pair_shows_every_judge_the_label_as_given_and_the_passage():
    pair = {"task_id": "t", "criterion": "Gives the NPV as $4.2m", "generator": "g", "human": "No", "given": "partly"}
    pair["response"] = "We looked at costs. The NPV is $4.2m. Go ahead."
    sheet = pd.DataFrame([pair | {"judge": "a", "verdict": "Yes", "reply": "It is there"}])
    sheet = pd.concat([sheet, sheet.assign(judge="b", verdict="No", reply="No unit")]).assign(criterion_id="1")
    page = pb.Explorer(pb.score(sheet)).detail.value
    for shown in ["a: False Yes", "It is there", "b: No", "No unit", "partly", "<mark>The NPV is $4.2m.</mark>"]:
        assert shown in page


@pytest.mark.parametrize(
    ("criterion", "report", "passage"),
    [
        ("Revenue is 1,200", "Revenue rose. Revenue fell.\nIt came to 1200 in May", "It came to 1200 in May"),
        ("Recommends hedging", "Rates are 4.5 now. We recommend a hedge. Done.", "We recommend a hedge."),
        ("単位を示す", "測定した。単位はメートル。終わり。", "単位はメートル。"),
        ("Names the solvent", "The end of it.", None),
        ("Anything", "", None),
    ],
)
def test_best_passage(criterion, report, passage):
    span = best_passage(criterion, report)
    assert (span and report[slice(*span)]) == passage


def test_switching_leaves_nothing_of_the_old_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pb.init("studies/small", write(tmp_path / "a.csv", VERDICTS))
    explorer = pb.Explorer(pb.score(verdict_sheet()))
    explorer.path.value = "absent"
    assert "no file or study" in explorer.about.value
    assert not (explorer.picture.options or explorer.pairs.options or explorer.detail.value or len(explorer.selection))
    explorer.study.index = 3
    assert "study small" in explorer.about.value and labels(explorer.picture)[:4] == ["All", "a", "b", "j"]
    explorer.study.label = "paper"
    shown = labels(explorer.picture)
    printed = pb.paper.printed("table2_judges").loc["GPT-4.1", ["bias_grok4", "bias_o3", "bias_r1_0528"]]
    assert [float(cell.replace("−", "-")) for cell in shown[shown.index("GPT-4.1") + 1 :][:3]] == list(printed)
    assert len(shown) == 60 * 4 and not explorer.detail.value
    explorer.study.index = 0
    assert "j0001" in labels(explorer.picture)


def test_reports_are_exported_on_request_and_never_cut(tmp_path):
    explorer = pb.Explorer(pb.score(verdict_sheet(1, 2, 3).assign(response="word " * 7_000)))
    explorer.kind.label, explorer.with_reports.value = "All", True
    explorer.file.value = str(tmp_path / "long.xlsx")
    explorer.export.click()
    assert "longer than an xlsx cell" in explorer.message.value
    explorer.file.value = str(tmp_path / "long.csv")
    explorer.export.click()
    assert pd.read_csv(explorer.file.value)["response"].str.count("word").eq(7_000).all()
