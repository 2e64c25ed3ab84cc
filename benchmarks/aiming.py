"""How many labels an aimed sheet saves on summhay, for intervals as narrow: `python -m benchmarks.aiming [DRAWS]`.

Its labels are hidden, a sheet is drawn, and the drawn pairs get their labels back. Its generators are taken as one,
since each alone has too few pairs for a corrected score from a part of them.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import profbench_utils as pb
from profbench_utils.stats.drawing import draw
from profbench_utils.stats.records import label_scores
from profbench_utils.study.schema import PAIR, Study

SIZE = 200
RANDOM_SIZES = [200, 260]


def as_one_generator(study: Study) -> Study:
    rows = study.table().merge(study.criteria[["task_id", "criterion_id", "criterion"]])
    rows["sample"] = rows.groupby(["generator", "sample"]).ngroup()
    columns = ["judge", *PAIR, "domain", "criterion", "verdict", "human"]
    return pb.load(rows[columns].assign(generator="all", response="text"))


def estimates(whole: Study, size: int, aim: bool, seed: int) -> dict[str, float]:
    drawn, record = draw(replace(whole, labels=whole.labels[:0]), size, seed=seed, aim=aim)
    labelled = replace(whole, labels=whole.labels.merge(drawn[PAIR]), info={"draws": [record]})
    scores = pb.score(labelled)
    score, f1 = label_scores(scores), scores.standings
    found = {"score": score["value"].mean(), "score width": (score["high"] - score["low"]).mean()}
    return found | {"Macro-F1 width": (f1["high"] - f1["low"]).mean()}


study = as_one_generator(pb.load("summhay"))
seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 15)
plans = [("aimed", SIZE), *(("random", size) for size in RANDOM_SIZES)]
runs = {
    (how, size): pd.DataFrame(estimates(study, size, how == "aimed", seed) for seed in seeds) for how, size in plans
}
means = pd.DataFrame({plan: found.mean() for plan, found in runs.items()}).T
print(means.round(2))
for width in ["score width", "Macro-F1 width"]:
    # A squared width is a part from the tasks, plus one that falls as 1 / labels.
    slope, rest = np.polyfit(1 / np.array(RANDOM_SIZES), means.loc["random", width] ** 2, 1)
    worth = slope / (means.loc["aimed", width].item() ** 2 - rest)
    print(f"{width}: {SIZE} aimed labels do as well as {worth:.0f} random ones")
