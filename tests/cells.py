"""Run a notebook's cells in this process, which is quicker than a kernel and leaves its variables to look at."""

from pathlib import Path

import matplotlib
import nbformat

from profbench_utils.display import style
from profbench_utils.paths import NOTEBOOKS


def run_cells(name: str, out: Path, **parameters: object) -> dict:
    matplotlib.use("agg")
    namespace = {"In": [], "display": lambda *shown: None}
    try:
        with matplotlib.rc_context():
            for cell in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells:
                if cell.cell_type == "code":
                    namespace["In"].append(cell.source)
                    exec(cell.source, namespace)
                if "parameters" in cell.metadata.get("tags", []):
                    namespace |= parameters | {"out": str(out)}
    finally:
        style._in_use = False
    return namespace


def run_on(name: str, folder: Path, rows, **parameters: object) -> dict:
    """On a table of verdicts. The notebook's files go to `folder / "out"`."""
    rows.to_csv(folder / "verdicts.csv", index=False)
    return run_cells(name, folder / "out", study=str(folder / "verdicts.csv"), **parameters)
