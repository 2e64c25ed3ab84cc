"""Replacing a large rubric against making the study, in one run: `python -m benchmarks.studies`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

CRITERIA_A_TASK = 10


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "profbench_utils", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def replacing(folder: Path, tasks: int) -> None:
    """The rubric has no criterion ids, so each row must be matched by its text. One criterion a task is edited."""
    rubric = pd.DataFrame(
        {"task_id": f"task-{task}", "prompt": f"Question {task}", "criterion": f"Makes point {point} on {task}"}
        for task in range(tasks)
        for point in range(CRITERIA_A_TASK)
    )
    file, study = folder / "rubric.csv", folder / f"study-{tasks}"
    rubric.to_csv(file, index=False)
    init = seconds("init", study, "--from", file)
    rubric.assign(criterion=rubric["criterion"].str.replace("point 3", "the third point")).to_csv(file, index=False)
    replace = seconds("add", study, file, "--replace")
    print(f"{tasks:,} tasks: init {init:.1f} s, add --replace {replace:.1f} s, ratio {replace / init:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in (10_000, 40_000):
            replacing(Path(scratch), size)
