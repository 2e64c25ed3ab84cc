"""The explorer's controls: from a study to a picture, from a cell to its pairs, and from a pair to its report."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
from IPython.display import HTML, DisplayHandle, display

from profbench_utils.api import score
from profbench_utils.display import markup
from profbench_utils.display.exhibit import origin
from profbench_utils.display.spreadsheets import write_spreadsheet
from profbench_utils.errors import InputError
from profbench_utils.pages import pairs
from profbench_utils.pages.picture import Cell, Picture, bias_picture, published_picture, yes_picture
from profbench_utils.paths import located
from profbench_utils.stats.results import Scores
from profbench_utils.study.folders import BUNDLED, nearby
from profbench_utils.study.schema import ALL, EXCEL_CELL_CHARS

PAGE = 10
_STYLE = f"<style>{Path(__file__).with_suffix('.css').read_text(encoding='utf-8')}</style>"
_FILTERS = {
    "judge": "Judge",
    "generator": "Generator",
    "domain": "Domain",
    "criterion_type": "Type",
    "weight": "Weight",
}
_BIAS, _YES_RATE = "Bias", "Yes rate"
_NOTHING = Picture([Cell(ALL, {})], 1, "There is nothing to draw for these choices.")


def _row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


def _button(label: str, action: Callable[[], None]) -> widgets.Button:
    button = widgets.Button(description=label, layout={"width": "auto"})
    button.on_click(lambda _: action())
    return button


def _offer(control: widgets.Widget, options: object) -> None:
    control.options, control.index = options, 0


class Explorer:
    """Shown as a live view in JupyterLab. `selection` holds the verdicts that are listed, and that an export writes."""

    def __init__(self, scores: Scores) -> None:
        self._first, self._setting = scores, False
        self._plain_output: DisplayHandle | None = None
        self._picture = _NOTHING
        self._make_controls()
        self._open(lambda: scores)
        self._watch(self.study, self._switch)
        self._watch(self.path, self._add_study)
        self._watch(self.measure, self._change_measure)
        for control in [self.cut, *self.filters.values()]:
            self._watch(control, self._draw)
        self._watch(self.picture, self._list)
        self._watch(self.kind, self._list)
        self._watch(self.pairs, lambda: self._go(self.pairs.value))

    def _make_controls(self) -> None:
        own = self._first.study
        studies = [(own.name, ""), *((name, name) for name in [*BUNDLED, *nearby()] if name != own.name)]
        self.study = widgets.Dropdown(description="Study", options=studies)
        self.path = widgets.Text(description="or open", placeholder="a folder or a file", continuous_update=False)
        self.measure, self.cut = widgets.Dropdown(description="Picture"), widgets.Dropdown(description="Cut by")
        self.filters = {column: widgets.Dropdown(description=name) for column, name in _FILTERS.items()}
        self.picture = widgets.ToggleButtons(layout={"width": "99%"}).add_class("picture").add_class(f"p{id(self)}")
        self.kind = widgets.ToggleButtons(style={"button_width": "auto"}).add_class("kind")
        self.pairs = widgets.Select(rows=PAGE, layout={"width": "99%"})
        steps = {"Previous page": -PAGE, "Previous": -1, "Next": 1, "Next page": PAGE}
        self.steps = {name: _button(name, partial(self._step, step)) for name, step in steps.items()}
        self.file = widgets.Text("selection.csv", description="File")
        self.with_reports = widgets.Checkbox(description="With the reports", indent=False, layout={"width": "auto"})
        self.export = _button("Export the list", self._export)
        self.about, self.legend, self.count, self.place, self.message, self.detail, self._colours = (
            widgets.HTML() for _ in range(7)
        )
        self._lower = widgets.VBox(
            [
                *[self.count, self.kind, self.pairs, _row(*self.steps.values(), self.place)],
                *[_row(self.file, self.with_reports, self.export, self.message), self.detail],
            ]
        )
        controls = _row(self.measure, self.cut, *self.filters.values())
        self._body = widgets.VBox([controls, self.legend, self.picture, self._colours, self._lower])

    def _ipython_display_(self) -> None:
        parts = [widgets.HTML(_STYLE), _row(self.study, self.path), self.about, self._body]
        display(widgets.VBox(parts).add_class("pb-explorer"))

    def show_first(self, count: int = 3) -> None:
        """The list's first pairs as plain output, which needs no running kernel. Another study takes them away."""
        pages = "<hr>".join(map(self._pair_page, self._listed.index[:count]))
        self._plain_output = display(HTML(_STYLE + pages), display_id=True)

    def _watch(self, control: widgets.Widget, action: Callable[[], None]) -> None:
        control.observe(lambda _: None if self._setting else action(), "value")

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """For setting controls without setting off their actions."""
        self._setting = True
        try:
            yield
        finally:
            self._setting = False

    def _add_study(self) -> None:
        if path := self.path.value.strip():
            with self._quietly():
                self.study.options = list(dict.fromkeys([*self.study.options, (path, path)]))
                self.study.value, self.path.value = path, ""
            self._switch()

    def _switch(self) -> None:
        if self._plain_output:
            self._plain_output.update(HTML(""))
        source = self.study.value
        self._open(lambda: score(source, seed=self._first.seed) if source else self._first)

    def _open(self, scored: Callable[[], Scores]) -> None:
        """The old study goes first, so that it shows neither while the new one loads nor if that fails."""
        self._body.layout.display, self.about.value = "none", "Opening…"
        self.count.value = self.message.value = self.detail.value = ""
        self.selection = self._listed = pd.DataFrame()
        with self._quietly():
            self.picture.options = self.pairs.options = ()
        try:
            self.scores = scores = scored()
            if not scores.study.published:
                scores.require_verdicts()
        except (InputError, OSError) as error:
            self.about.value = markup.html_prose(str(error))
            return
        self._votes = scores.study.votes()
        if scores.study.published:
            self._table = scores.biases
        else:
            self._table = pairs.with_outcomes(scores.table)
        with self._quietly():
            measures = [_BIAS, _YES_RATE] if scores.table["human"].notna().any() else [_YES_RATE]
            _offer(self.measure, [_BIAS] if scores.study.published else measures)
        self._change_measure()
        self.about.value = html.escape(origin(scores))
        self._lower.layout.display = "none" if scores.study.published else None
        self._body.layout.display = None

    def _listable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A picture of bias needs the unlabelled pairs too, to know what its labels missed. Its list does not."""
        return rows[rows["labelled"]] if self.measure.value == _BIAS and not self.scores.study.published else rows

    def _change_measure(self) -> None:
        is_bias, rows = self.measure.value == _BIAS, self._listable(self._table)
        names = {column: pairs.names_in(rows, column) if column in rows else [] for column in _FILTERS}
        with self._quietly():
            for column, control in self.filters.items():
                labels = [f"{name:g}" if column == "weight" else name for name in names[column]]
                _offer(control, [(ALL, ""), *zip(labels, names[column], strict=True)])
                control.layout.display = None if len(names[column]) > 1 else "none"
            cuts = [(_FILTERS[column], column) for column in ["domain", "criterion_type"] if len(names[column]) > 1]
            _offer(self.cut, [("Nothing", ""), *cuts])
            _offer(self.kind, list((pairs.WITH_LABELS if is_bias else pairs.WITHOUT_LABELS).items()))
        self._draw()

    def _draw(self) -> None:
        wanted = {column: control.value for column, control in self.filters.items() if control.value != ""}
        rows, cut = pairs.narrowed(self._table, wanted), self.cut.value
        self._pictured = self._listable(rows)
        judges = list(dict.fromkeys([*self.scores.judges.index, *self.scores.trust.index]))
        chosen = {} if self.picture.index is None else self._picture.cells[self.picture.index].wanted
        if self._pictured.empty or (cut and not pairs.names_in(self._pictured, cut)):
            self._picture = _NOTHING
        elif self.scores.study.published:
            self._picture = published_picture(rows, judges)
        else:
            self._picture = (bias_picture if self.measure.value == _BIAS else yes_picture)(rows, cut, judges)
        cells = self._picture.cells
        with self._quietly(), self.picture.hold_sync():
            self.picture.options = [(cell.label, place) for place, cell in enumerate(cells)]
            self.picture.tooltips = [cell.hint for cell in cells]
            self.picture.index = next((place for place, cell in enumerate(cells) if cell.wanted == chosen), 0)
        self.legend.value = self._picture.legend
        self._list()

    def _list(self) -> None:
        self._colours.value = self._picture.style(f".pb-explorer .picture.p{id(self)}", self.picture.index)
        if self.scores.study.published:
            return
        wanted = self._picture.cells[self.picture.index].wanted
        rows = pairs.narrowed(self._pictured, wanted)
        self.selection = rows[rows["outcome"].isin(self.kind.value)]
        self._listed = pairs.listing(self.selection)
        where = html.escape(" · ".join(wanted.values()) or "The whole picture")
        counts = f"{len(self.selection):,} of {len(rows):,} verdicts, on {len(self._listed):,} pairs"
        self._go(0)
        self.count.value, self.message.value = f'<h3 class="count">{where}: {counts}</h3>', ""

    def _step(self, step: int) -> None:
        place = self.pairs.value + step
        self._go(place if abs(step) < PAGE else place - place % PAGE)

    def _go(self, place: int) -> None:
        """Show the pair at this place in the list, and the page that it is on."""
        total, start = len(self._listed), place - place % PAGE
        lines = pairs.lines(self.scores.study, self._listed.iloc[start : start + PAGE])
        with self._quietly(), self.pairs.hold_sync():
            self.pairs.options = [(f"{n + 1}. {line[:200]}", n) for n, line in enumerate(lines, start)]
            self.pairs.index = place - start if total else None
        possible = [start > 0, place > 0, place + 1 < total, start + PAGE < total]
        for button, can in zip(self.steps.values(), possible, strict=True):
            button.disabled = not can
        self.place.value = f"Pair {place + 1:,} of {total:,}, heaviest first" if total else ""
        self.detail.value = self._pair_page(self._listed.index[place]) if total else ""

    def _pair_page(self, pair: int) -> str:
        verdicts, votes = (rows[rows["pair"] == pair] for rows in (self._table, self._votes))
        return pairs.pair_page(self.scores.study, verdicts.sort_values("outcome", kind="stable"), votes)

    def _export(self) -> None:
        file = located(self.file.value.strip())
        rows = pairs.for_export(self.scores.study, self.selection, self.with_reports.value)
        try:
            if (
                file.suffix.lower() == ".xlsx"
                and "response" in rows
                and (rows["response"].str.len() >= EXCEL_CELL_CHARS).any()
            ):
                raise InputError("Some of these reports are longer than an xlsx cell. Export to a .csv file.")
            write_spreadsheet(rows, file)
            self.message.value = html.escape(f"Wrote {len(rows):,} verdicts to {file.resolve()}.")
        except (InputError, OSError) as error:
            self.message.value = html.escape(str(error))
