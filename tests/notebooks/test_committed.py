"""Every notebook runs in a kernel of its own, and gives the numbers that are committed in figures/."""

import json

import nbformat
import pandas as pd
import pytest

from profbench_utils.notebook.runner import PAPER_ONLY, run_notebook
from profbench_utils.paths import NOTEBOOKS
from tests.cells import run_cells
from tests.samples import ROOT

FILES = sorted(NOTEBOOKS.glob("*.ipynb"))
ON_STUDIES = [file for file in FILES if PAPER_ONLY not in file.read_text(encoding="utf-8")]


def assert_as_committed(study, name, out):
    committed = ROOT / "figures" / study
    before, now = (json.loads((folder / "provenance" / f"{name}.json").read_bytes()) for folder in (committed, out))
    assert now["files"] == before["files"]
    for file in now["files"]:
        if file.endswith(".csv"):
            pd.testing.assert_frame_equal(pd.read_csv(out / file), pd.read_csv(committed / file), rtol=1e-5, obj=file)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_paper(file, tmp_path):
    assert not any(cell.get("outputs") for cell in nbformat.read(file, 4).cells)
    run_notebook(file, study="paper", out=str(tmp_path))
    assert_as_committed("paper", file.stem, tmp_path)


@pytest.mark.parametrize("file", ON_STUDIES, ids=lambda file: file.stem)
def test_example(file, tmp_path, caplog):
    run_cells(file.stem, tmp_path, study="example")
    assert "Not used" not in caplog.text
    assert_as_committed("example", file.stem, tmp_path)
