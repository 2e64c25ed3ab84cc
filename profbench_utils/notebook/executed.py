"""The executed copy of a notebook, with nothing in it of the time or the machine."""

from typing import Any

import nbformat
from nbformat import NotebookNode

LIVE_ONLY = "live-only"  # a tag: the cell runs, and is left out of the copy


def executed_copy(notebook: NotebookNode, parameters: dict[str, Any]) -> str:
    """`parameters` stand in place of those that papermill injected, which hold paths."""
    cells = [cell for cell in notebook.cells if LIVE_ONLY not in cell.metadata.tags]
    for place, cell in enumerate(cells):
        if "injected-parameters" in cell.metadata.tags:
            cell.source = "\n".join(["# Parameters", *(f"{name} = {value!r}" for name, value in parameters.items())])
        cell.id, cell.metadata = f"cell-{place}", {"tags": cell.metadata.tags} if cell.metadata.tags else {}
    for count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), 1):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]  # warnings name files
        for numbered in [cell, *(output for output in cell.outputs if "execution_count" in output)]:
            numbered.execution_count = count
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata))
