"""Running the notebooks through papermill, in this interpreter, whatever kernels are registered."""

import logging
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from profbench_utils.errors import InputError, RunStopped, log, some, warn_unused
from profbench_utils.notebook.parameters import assignments
from profbench_utils.paths import NOTEBOOKS

PAPER_ONLY = "paper-only"  # a tag on the parameters cell


def _kernel_for(notebook: Path) -> type[AsyncKernelManager]:
    class ThisPython(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            arguments = ["-f", "{connection_file}", "--log-level=CRITICAL", "--HistoryManager.enabled=False"]
            session = {"JPY_SESSION_NAME": str(notebook.resolve()).replace("$", "$$")}  # as JupyterLab sets it
            return KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", *arguments], env=session)

    return ThisPython


def run_notebook(notebook: Path, output: Path | None = None, **parameters: Any) -> None:
    """Execute a notebook. The executed copy is kept only on request, as it can quote reports."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        papermill.execute_notebook(
            str(notebook).replace("{", "{{").replace("}", "}}"),
            output,
            parameters,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            kernel_manager_class=_kernel_for(notebook),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in ("InputError", "Missing"):
            raise InputError(error.evalue) from error
        if error.ename == "RunStopped":
            raise RunStopped(error.evalue) from error
        raise RunStopped(f"{notebook} failed.{error}") from error


def _parameters_cell(notebook: Path) -> tuple[list[str], set[str]]:
    """The cell's tags, and the names that it assigns."""
    try:
        cells = nbformat.read(notebook, 4).cells
        cell = next((cell for cell in cells if "parameters" in cell.metadata.get("tags", [])), None)
    except ValueError as error:
        raise InputError(f"{notebook} is not a notebook.") from error
    return (cell.metadata["tags"], set(assignments(cell.source))) if cell else ([], set())


def build_figures(
    study: str, out: Path | None, folder: Path | None, only: Sequence[str], shared: dict[str, Any]
) -> None:
    """Run every notebook of a folder that takes a study. Each gets those `shared` parameters that it has."""
    folder, notebooks = folder or NOTEBOOKS, {}
    for file in sorted(folder.glob("*.ipynb")):
        tags, names = _parameters_cell(file)
        if not {"study", "out"} <= names:
            log.info(f"{file} is left out, as its parameters cell lacks study or out.")
        elif study == "paper" or PAPER_ONLY not in tags:
            notebooks[file.stem] = {name: value for name, value in shared.items() if name in names}
    chosen = list(dict.fromkeys(only or notebooks))
    if unknown := sorted(set(chosen) - set(notebooks)):
        raise InputError(f"No notebook {some(unknown)} for {study}. There are: {', '.join(notebooks)}.")
    if not chosen:
        raise InputError(f"{folder} has no notebook to run. `profbench notebooks DIR` copies some to start from.")
    taken = {option for name in chosen for option in notebooks[name]}
    warn_unused(f"by {some(chosen)}", **{option.removesuffix("s"): option not in taken for option in shared})

    def build(name: str) -> None:
        run_notebook(folder / f"{name}.ipynb", study=study, out=str(out or ""), **notebooks[name])
        log.info(f"{Path(study).name}: {name} is done.")

    # Ours go first, so that they keep their file names where a copy saves under the same.
    ours = [name for name in chosen if (NOTEBOOKS / f"{name}.ipynb").exists()]
    for batch in (ours, [name for name in chosen if name not in ours]):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(build, batch))  # a failure cancels those that have not begun


def copy_notebooks(folder: Path) -> list[Path]:
    copies = {folder / file.name: file for file in sorted(NOTEBOOKS.glob("*.ipynb"))}
    if edited := [copy for copy, file in copies.items() if copy.exists() and copy.read_bytes() != file.read_bytes()]:
        raise InputError(f"{some(edited)} would be overwritten. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copyfile(file, copy)) for copy, file in copies.items()]
