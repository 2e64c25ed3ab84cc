"""`score` against release 0.1.0, in time and in the width of its intervals: `python -m benchmarks.release`.

The release is taken from git, and runs on the same libraries.
"""

import compileall
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd

from tests.samples import ROOT
from tests.simulation import verdict_sheet

RELEASE = "4729a77"


def score(code: Path, file: Path) -> tuple[float, pd.DataFrame]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "profbench_utils", "score", file, "--format", "json"]
    printed = subprocess.check_output(command, cwd=code, text=True)
    return time.perf_counter() - start, pd.read_json(io.StringIO(printed)).query("slice == 'All'")


with tempfile.TemporaryDirectory() as folder:
    archive = subprocess.check_output(["git", "archive", RELEASE, "profbench_utils"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    for code in (Path(folder), ROOT):  # as pip does
        compileall.compile_dir(code / "profbench_utils", quiet=1)
    file = Path(folder, "verdicts.csv")
    verdict_sheet(59, 40, 29).to_csv(file, index=False)
    runs = [[score(code, file) for code in (Path(folder), ROOT)] for _ in range(5)]

before, now = (median(run[side][0] for run in runs) for side in (0, 1))
print(f"score, 59 judges × 3,480 pairs: {now:.1f} s against {before:.1f} s ({now / before:.3f}×)")
old, new = (records.eval("high - low").groupby(records["metric"]).mean().dropna() for _, records in runs[0])
print("Mean width of the intervals, as a multiple of the release's:", (new / old).round(3).to_dict())
