"""`score` and `figures` against earlier releases, which are taken from git and run on the same libraries:
`python -m benchmarks.release`.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from tests.samples import ROOT
from tests.simulation import verdict_sheet

FIRST, LAST = "4729a77", "f58825d"


def run(code: Path, *arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "profbench_utils", *arguments], cwd=code, capture_output=True, check=True)
    return time.perf_counter() - start


def against(release: Path, name: str, *arguments: object) -> None:
    runs = [[run(code, "score", *arguments) for code in (release, ROOT)] for _ in range(5)]
    before, now = (median(times) for times in zip(*runs, strict=True))
    print(f"{name}: {now:.1f} s against {before:.1f} s at {release.name} ({now / before:.2f}×)", flush=True)


def cpu_of_figures(code: Path, study: Path) -> float:
    before, command = os.times(), [sys.executable, "-m", "profbench_utils", "figures", study]
    with tempfile.TemporaryDirectory() as out:
        env = os.environ | {"PYTHONPATH": str(code)}  # for the kernels
        subprocess.run([*command, "--out", out], cwd=code, env=env, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def many_tasks(labelled: float) -> pd.DataFrame:
    """5,000 tasks × 11 criteria × 5 generators × 2 judges."""
    parts = [verdict_sheet(2, 5000, 11, seed).astype({"generator": "str"}) for seed in range(2)]
    second = parts[1].assign(generator=parts[1]["generator"] + "b", weight=parts[0]["weight"])
    rows = pd.concat([parts[0], second[second["generator"] != "g0002b"]], ignore_index=True)
    pair = rows.groupby(["task_id", "criterion_id", "generator"]).ngroup()
    return rows.assign(human=rows["human"].where(np.random.default_rng(0).random(pair.max() + 1)[pair] < labelled))


with tempfile.TemporaryDirectory() as scratch:
    first, last, file = (Path(scratch, name) for name in [FIRST, LAST, "verdicts.csv"])
    for code in (first, last):
        code.mkdir()
        archive = subprocess.check_output(
            ["git", "archive", code.name, "profbench_utils", "notebooks", "data"], cwd=ROOT
        )
        subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
        with (code / "profbench_utils" / "study" / "schema.py").open("a") as schema:  # as fast as without pyarrow
            schema.write('\npd.options.mode.string_storage = "python"\n')
    for code in (first, last, ROOT):  # as pip does
        compileall.compile_dir(code / "profbench_utils", quiet=1)
    verdict_sheet(59, 40, 29).to_csv(file, index=False)
    against(first, "59 judges × 3,480 pairs", file, "--format", "json")
    for share in [0, 0.01, 1]:
        study = Path(scratch, f"study-{share}")
        many_tasks(share).to_csv(file, index=False)
        run(last, "init", study, "--from", file)
        for kind, arguments in {"study": [study], "study, JSON": [study, "--format", "json"], "CSV": [file]}.items():
            against(last, f"5,000 tasks, {share:.0%} labelled, {kind}", *arguments)
        if share == 0.01:
            before, now = (cpu_of_figures(code, study) for code in (last, ROOT))
            print(f"figures: {now:.0f} s of CPU against {before:.0f} s at {LAST} ({now / before:.2f}×)", flush=True)
