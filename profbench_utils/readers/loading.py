"""Opening a study from wherever it is, making a new one, and adding files to it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias, get_args

import pandas as pd

from profbench_utils.errors import InputError, log, some
from profbench_utils.paths import DATA
from profbench_utils.readers import cells, flat_tables, harness_files, public, rubrics, task_files
from profbench_utils.readers.sheets import Sheet, rater_columns, read_sheet
from profbench_utils.study import published, store
from profbench_utils.study.schema import Average, Study, checksum

Source: TypeAlias = Path | str | pd.DataFrame
Reader = Callable[[Study, Sheet, bool], Study]
EXAMPLE = DATA / "example"


class Kind(NamedTuple):
    name: str
    read: Reader
    columns: str
    is_foreign: bool = False  # another program writes it, so nobody is asked to give a file its columns

    def lacks(self, present: set[str]) -> list[str]:
        return [column for column in self.columns.split() if column not in present]


_KINDS = [
    Kind("the official harness's verdicts", harness_files.add_judged, "task_id criterion response judge_rating", True),
    Kind("the official harness's reports", harness_files.add_generated, "task_id rubrics response", True),
    Kind("a HealthBench file", task_files.add_healthbench, "prompt_id prompt rubrics", True),
    Kind("a tasks file", task_files.add_task_file, "task_id prompt rubrics"),
    Kind("a ResearchRubrics file", task_files.add_researchrubrics, "sample_id prompt rubrics", True),
    Kind("a verdict table", flat_tables.add_verdicts, "task_id criterion_id generator verdict"),
    Kind("labels", flat_tables.add_labels, "task_id criterion_id generator human"),
    Kind("a blind sheet", flat_tables.add_labels, "pair human"),
    Kind("reports", flat_tables.add_reports, "task_id generator response"),
    Kind("a rubric sheet", rubrics.add_rubric, "task_id prompt criterion"),
]


def _kind_of(present: set[str]) -> Kind:
    """The first kind whose columns are all there, or else the nearest of those that people write themselves."""
    for kind in _KINDS:
        if not kind.lacks(present):
            return kind
    own_kinds = [kind for kind in _KINDS if not kind.is_foreign]
    return min(own_kinds, key=lambda kind: len(kind.lacks(present)))


def add_sheet(study: Study, sheet: Sheet, replace: bool = False) -> Study:
    """The study with a sheet's rows added. The sheet's kind is recognised by its columns."""
    present = set(sheet.cells)
    if rater_columns(sheet):
        present.add("human")
    kind = _kind_of(present)
    missing = kind.lacks(present)
    if kind.read not in (harness_files.add_judged, harness_files.add_generated):
        sheet.refuse_broken_lines()
    elif sheet.broken_lines:  # a stopped run of the harness leaves a torn line
        log.warning(f"{sheet.source}: {len(sheet.broken_lines)} skipped, not JSON: line {some(sheet.broken_lines)}.")
    if missing and {"variance", "score"} & present:
        raise InputError(f"{sheet.source} holds scores or variances, which only `profbench allocate` reads.")
    if sheet.cells.empty:
        raise InputError(f"{sheet.source} has no rows.")
    if missing:
        raise InputError(
            f"{sheet.source} has the columns {some(sheet.cells, 12)}. To be read as {kind.name} it also needs "
            f"{some(missing)}. The project's docs/formats.md lists every kind of file."
        )
    if study.tasks.empty and kind.read in (flat_tables.add_labels, flat_tables.add_reports):
        raise InputError(
            f"{sheet.source} holds {kind.name}. Start a study from a rubric, then add it with `profbench add`."
        )
    return kind.read(study, sheet, replace)


def load(source: Source | Study) -> Study:
    """A study from its folder, a file, a DataFrame, or a name: paper, example, or a public data set's."""
    if isinstance(source, Study):
        return source
    if isinstance(source, str) and not Path(source, "study.json").exists():  # a study of that name comes first
        if source == "paper":
            return published.paper()
        if source == "example":
            return store.read_study(EXAMPLE)
        if source in public.DATASETS:
            return public.read_dataset(source)
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        return store.read_study(source)
    return study_of(read_sheet(source))


def study_of(sheet: Sheet) -> Study:
    study = add_sheet(Study(), sheet)
    study.info |= {"name": Path(sheet.source).stem, "source": Path(sheet.source).name, "labelled_by": "human"}
    if (file := Path(sheet.source)).is_file():
        study.info["inputs"] = {file.name: checksum(file)}
    return study


def init(
    path: Path | str,
    source: Source,
    *more: Source,
    description: str | None = None,
    labelled_by: str | None = None,
    average: Average | None = None,
) -> Study:
    """Make a study folder from a source and any further files. Nothing is written unless all of them are read."""
    path = Path(path)
    if average not in (None, *get_args(Average)) or labelled_by not in (None, "human", "model"):
        raise InputError("average is 'domains' or 'tasks', and labelled_by is 'human' or 'model'.")
    store.check_vacant(path)
    study = load(source)
    if study.published:
        raise InputError("The paper's tables have no rows to make a study from. Use --from profbench.")
    if study.path:
        study.documents = _documents_of(study, study.path)
    for file in more:
        study = add_sheet(study, read_sheet(file))
    study.info.pop("name", None)  # a stored study goes by its folder's name
    given = {"description": description, "labelled_by": labelled_by, "average": average}
    study.info |= {key: value for key, value in given.items() if value}
    store.create_study(study, path)
    return store.read_study(path)


def add(path: Path | str, *files: Source, replace: bool = False, rater: str | None = None) -> Study:
    """Add rubrics, reports, labels or verdicts to a study. A file that cannot be read leaves it untouched."""
    path = Path(path)
    with store.editing(path):
        study = store.read_study(path)
        for file in files:
            sheet = read_sheet(file)
            if rater and "human" in sheet:
                sheet.cells["rater"] = cells.text(sheet, "rater").fillna(rater)
            study = add_sheet(study, sheet, replace)
        store.write_study(study, path)
    return store.read_study(path)


def _documents_of(study: Study, folder: Path) -> dict[str, Path]:
    places = [place for paths in study.tasks["filepaths"] for place in paths]

    def is_outside(place: str) -> bool:
        if Path(place).is_absolute() or ".." in Path(place).parts:
            return True
        return not (folder / place).resolve().is_relative_to(folder.resolve())

    if outside := list(filter(is_outside, places)):
        raise InputError(f"{folder} lists documents outside its own folder: {some(outside)}.")
    return {place: folder / place for place in places if (folder / place).is_file()}
