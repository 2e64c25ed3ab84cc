"""Controls for choosing pairs, wired to the views of them."""

import html
from collections.abc import Sequence
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
from IPython.display import HTML, display

from profbench_utils.api import score
from profbench_utils.display import markup, text
from profbench_utils.display.spreadsheets import write_spreadsheet
from profbench_utils.errors import InputError
from profbench_utils.pages import disagreements as views
from profbench_utils.stats.results import Scores
from profbench_utils.study.schema import ALL, split_types

_LISTED = 500


class Explorer:
    """Shown as a live view in JupyterLab. `selection` holds the pairs that the controls have chosen."""

    def __init__(self, scores: Scores) -> None:
        nearby = sorted(
            {str(file.parent) for folder in ("studies", "../studies") for file in Path(folder).glob("*/study.json")}
        )
        self.study = widgets.Combobox(
            description="Study", placeholder=scores.study.name, options=["example", *nearby], continuous_update=False
        )
        self.judges = widgets.SelectMultiple(description="Judges", rows=4)
        self.generators = widgets.SelectMultiple(description="Generators", rows=4)
        self.domain = widgets.Dropdown(description="Domain")
        self.type = widgets.Dropdown(description="Type")
        self.weight = widgets.Dropdown(description="Weight")
        self.pairs = widgets.Select(rows=7, layout={"width": "98%"})
        self.file = widgets.Text("selection.csv", description="File")
        self.button = widgets.Button(description="Export the selection", layout={"width": "auto"})
        self.summary, self.detail, self.message = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._fill(scores)
        self.study.observe(lambda _: self._open(), "value")
        for control in (self.judges, self.generators, self.domain, self.type, self.weight):
            control.observe(lambda _: self._update(), "value")
        self.pairs.observe(lambda _: self._show_pair(), "value")
        self.button.on_click(lambda _: self._export())

    def _ipython_display_(self) -> None:
        filters = widgets.VBox([self.study, self.domain, self.type, self.weight])
        controls = widgets.HBox(
            [filters, widgets.VBox([self.judges, self.generators])], layout={"flex_flow": "row wrap"}
        )
        export = widgets.HBox([self.file, self.button, self.message])
        display(widgets.VBox([controls, export, self.summary, self.pairs, self.detail]))

    def show_first(self, count: int = 3) -> None:
        """The heaviest disagreements as plain output, which needs no running kernel."""
        for _, pair in self._listed.head(count).iterrows():
            display(HTML(views.pair_page(pair) + "<hr>"))

    def _fill(self, scores: Scores) -> None:
        rows = scores.labelled()
        self.scores, self._filling = scores, True
        for control, column in [(self.judges, "judge"), (self.generators, "generator")]:
            control.options = sorted(rows[column].unique())
            control.value = control.options
        types = {name for cell in rows["criterion_type"].unique() for name in split_types(cell)}
        weights = [(f"{weight:g}", weight) for weight in sorted(rows["weight"].unique(), reverse=True)]
        choices: list[Sequence[tuple[str, object]]] = [
            [(name, name) for name in sorted(names) if name] for names in (rows["domain"].unique(), types)
        ]
        for control, options in zip([self.domain, self.type, self.weight], [*choices, weights], strict=True):
            control.options, control.index = [(ALL, ALL), *options], 0
        self._filling = False
        self._update()

    def _open(self) -> None:
        try:
            self._fill(score(self.study.value.strip(), seed=self.scores.seed))
            self.message.value = ""
        except (InputError, OSError) as error:
            self.message.value = markup.html_prose(f"{error} Still showing {self.scores.study.name}.")

    def _update(self) -> None:
        if self._filling:
            return
        rows = self.scores.labelled()
        keep = rows["judge"].isin(self.judges.value) & rows["generator"].isin(self.generators.value)
        for control, column in [(self.domain, "domain"), (self.weight, "weight")]:
            keep &= True if control.value == ALL else rows[column] == control.value
        if self.type.value != ALL:
            keep &= rows["criterion_type"].isin(
                [c for c in rows["criterion_type"].unique() if self.type.value in split_types(c)]
            )
        self.selection: pd.DataFrame = rows[keep]
        wrong = views.disagreeing(self.selection)
        self._listed = views.with_texts(self.scores.study, wrong.head(_LISTED))
        tables = ""
        if len(self.selection):
            tables = (
                views.heat_table(self.selection)
                + views.confusion_counts(self.scores.study, self.selection)._repr_html_()
            )
        listed = f"; the {_LISTED} heaviest are listed" if len(wrong) > _LISTED else ""
        self.summary.value = (
            f'{tables}<h3 class="count">{len(wrong):,} of {len(self.selection):,} verdicts disagree{listed}</h3>'
        )
        labels = self._listed[["judge", "generator", "task_id", "criterion"]].astype("str").fillna("").to_numpy()
        self.pairs.options = [(f"{n + 1}. {text.one_line(' · '.join(row))[:150]}", n) for n, row in enumerate(labels)]
        self.pairs.index = 0 if len(labels) else None
        self._show_pair()

    def _show_pair(self) -> None:
        chosen = self.pairs.value
        self.detail.value = "" if chosen is None else views.pair_page(self._listed.iloc[chosen])

    def _export(self) -> None:
        try:
            write_spreadsheet(views.with_texts(self.scores.study, self.selection), Path(self.file.value))
            self.message.value = html.escape(f"Wrote {len(self.selection):,} pairs to {self.file.value}.")
        except (InputError, OSError) as error:
            self.message.value = html.escape(str(error))
