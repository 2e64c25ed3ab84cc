"""What a notebook shows and saves."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import Any

import pandas as pd
import psutil

from profbench_utils.display.exhibit import Exhibit
from profbench_utils.display.exhibit import origin as origin_of
from profbench_utils.display.text import readable
from profbench_utils.errors import InputError, Missing, log
from profbench_utils.notebook.folder import Folder
from profbench_utils.stats.results import Scores
from profbench_utils.study.schema import Study

# These are of one machine, and could hold a secret by mistake.
_PRIVATE = {"out", "base_url", "judge_base_url", "api_key_env", "judge_api_key_env"}
_LAST = 99


class Gallery:
    """Shows a notebook's figures and tables and, at `save`, writes them. A notebook that fails writes nothing.

    `with gallery:` turns a Missing error into its sentence, so that the notebook goes on with what the study has.
    `title` and `place` head and order the notebook's section of the folder's README.
    """

    def __init__(
        self, notebook: str, source: Study | Scores, parameters: SimpleNamespace, title: str = "", place: int = _LAST
    ) -> None:
        study = source.study if isinstance(source, Scores) else source
        self.notebook, self.origin = _file_name(notebook), origin_of(source)
        self._is_paper = study.published
        if self.notebook != notebook:
            title, place = "", _LAST
        given = {name: value for name, value in vars(parameters).items() if name not in _PRIVATE}
        self._about = {"title": title or self.notebook, "place": place, "parameters": given | {"study": study.name}}
        self._folder = Folder(getattr(parameters, "out", ""), study)
        self._items: dict[str, Exhibit | str] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if isinstance(error, Missing) and str(error) not in self._items:
            self._items[str(error)] = str(error)
            print(error)
        return isinstance(error, Missing)

    def add(
        self,
        *items: Any,
        name: str = "",
        title: str = "",
        number: str = "",
        caption: str = "",
        data: pd.DataFrame | None = None,
        headings: Mapping[str, str] | None = None,
        digits: int | None = None,
        origin: str = "",
    ) -> None:
        """Show exhibits, matplotlib figures, DataFrames or Series, and keep them for `save`.

        `data` holds a figure's numbers. `headings` picks and names the columns that are printed, and `digits` rounds
        them; the CSV file has them all. `origin` replaces the line that says where the numbers come from.
        `number`, such as Table 4, opens the title only where the study is the paper.
        """
        from IPython.display import display

        if name and (len(items) > 1 or not re.fullmatch(r"\w[\w.-]*", name) or name.lower() == "readme"):
            raise InputError(f"{name!r} cannot name a file. Add one item, under letters, digits, - and _.")
        for item in items:
            if isinstance(item, Exhibit):
                exhibit = replace(item, name=name or item.name, title=title or item.title)
                exhibit.caption, exhibit.origin = caption or item.caption, origin or item.origin
                _warn_unused("by an exhibit, which has its own", data=data, headings=headings, digits=digits)
            else:
                own_name = name or f"{self.notebook}_{len(self._items) + 1}"
                exhibit = Exhibit(own_name, title or own_name, origin or self.origin, caption)
                _fill(exhibit, item, data, headings, digits)
            if number and self._is_paper:
                exhibit.title = f"{number}. {exhibit.title}"
            self._items[exhibit.name] = exhibit
            display(exhibit)

    def save(self) -> None:
        count = self._folder.write(self.notebook, self._about, list(self._items.values()))
        print(f"Wrote {count} files to {self._folder.path}.")


def _fill(
    exhibit: Exhibit, item: Any, data: pd.DataFrame | None, headings: Mapping[str, str] | None, digits: int | None
) -> None:
    if isinstance(item, pd.DataFrame | pd.Series):
        _warn_unused("by a table", data=data)
        exhibit.data = _flat(item)
        headings = headings or {column: column for column in exhibit.data}
    elif hasattr(getattr(item, "figure", None), "savefig"):  # a Figure, its Axes, or a seaborn grid
        from matplotlib import pyplot

        exhibit.figure = item.figure
        exhibit.data = None if data is None else _flat(data)
        pyplot.close(item.figure)  # or the notebook shows it twice
        if data is None or not headings:
            _warn_unused("unless a figure has both data and headings", headings=headings, digits=digits)
    else:
        raise InputError(f"A gallery takes figures and DataFrames, not {type(item).__name__}.")
    if headings and exhibit.data is not None:
        exhibit.table = readable(exhibit.data, headings, digits)


def _warn_unused(where: str, **arguments: object) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        log.warning(f"Not used {where}: {', '.join(given)}.")


def _flat(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """With one row of headings, and the index as columns unless it only numbers the rows."""
    frame = data.to_frame(data.name or "value") if isinstance(data, pd.Series) else data
    frame = frame.set_axis([" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in frame], axis=1)
    only_numbers_rows = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    repeats_columns = set(frame.index.names) <= set(frame.columns)
    return frame.reset_index(drop=only_numbers_rows or repeats_columns)


def _file_name(notebook: str) -> str:
    """A copy still has its original's name in its code, so the file that Jupyter or papermill opened decides."""
    parent = psutil.Process().parent()
    arguments = parent.cmdline() if parent else []
    for file in map(Path, [os.environ.get("JPY_SESSION_NAME", ""), *arguments]):
        if file.suffix == ".ipynb" and file.is_file() and f'Gallery(\\"{notebook}\\"'.encode() in file.read_bytes():
            return file.stem
    return notebook
