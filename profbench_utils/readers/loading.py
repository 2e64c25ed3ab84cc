"""Opening a study from wherever it is, making a new one, and adding files to it."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from profbench_utils.errors import InputError, log, some
from profbench_utils.paths import DATA
from profbench_utils.readers import cells, flat_tables, harness_files, public, rubrics, task_files
from profbench_utils.readers.sheets import Sheet, rater_columns, read_sheet
from profbench_utils.study import store
from profbench_utils.study.schema import PAPER, Study, checksum

Source: TypeAlias = Path | str | pd.DataFrame
Reader = Callable[[Study, Sheet, bool], Study]
EXAMPLE = DATA / "example"

# The first kind whose columns are all there reads the file.
_KINDS: list[tuple[str, Reader, str]] = [
    ("the official harness's verdicts", harness_files.add_judged, "task_id criterion response judge_rating"),
    ("the official harness's reports", harness_files.add_generated, "task_id rubrics response"),
    ("a HealthBench file", task_files.add_healthbench, "prompt_id prompt rubrics"),
    ("a tasks file", task_files.add_task_file, "task_id prompt rubrics"),
    ("a verdict table", flat_tables.add_verdicts, "task_id criterion_id generator verdict"),
    ("labels", flat_tables.add_labels, "task_id criterion_id generator human"),
    ("a blind sheet", flat_tables.add_labels, "pair human"),
    ("reports", flat_tables.add_reports, "task_id generator response"),
    ("a rubric sheet", rubrics.add_rubric, "task_id prompt criterion"),
]


def add_sheet(study: Study, sheet: Sheet, replace: bool = False) -> Study:
    """The study with a sheet's rows added. The sheet's kind is recognised by its columns."""
    present = {*sheet.cells, *(["human"] if rater_columns(sheet) else [])}
    lacks = [([name for name in needs.split() if name not in present], kind, read) for kind, read, needs in _KINDS]
    missing, kind, read = min(lacks, key=lambda entry: (len(entry[0]), bool(entry[0]) and "harness" in entry[1]))
    if missing or read not in (harness_files.add_judged, harness_files.add_generated):
        sheet.refuse_broken_lines()
    elif sheet.broken_lines:  # a stopped run of the harness leaves a torn line
        log.warning(f"{sheet.source}: {len(sheet.broken_lines)} skipped, not JSON: line {some(sheet.broken_lines)}.")
    if missing and {"variance", "score"} & present:
        raise InputError(f"{sheet.source} holds scores or variances, which only `profbench allocate` reads.")
    if sheet.cells.empty:
        raise InputError(f"{sheet.source} has no rows.")
    if missing:
        raise InputError(
            f"{sheet.source} has the columns {some(sheet.cells, 12)}. To be read as {kind} it also needs "
            f"{some(missing)}. The project's docs/formats.md lists every kind of file."
        )
    if study.tasks.empty and read in (flat_tables.add_labels, flat_tables.add_reports):
        raise InputError(f"{sheet.source} holds {kind}. Start a study from a rubric, then add it with `profbench add`.")
    return read(study, sheet, replace)


def load(source: Source | Study) -> Study:
    """A study from its folder, a file, a DataFrame, or a name: paper, example, or a public data set's."""
    if isinstance(source, Study):
        return source
    if isinstance(source, str) and not Path(source, "study.json").exists():  # a study of that name comes first
        if source == "paper":
            return Study(info=dict(PAPER))
        if source == "example":
            return store.read_study(EXAMPLE)
        if source in public.DATASETS:
            return public.read_dataset(source)
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        return store.read_study(source)
    return study_of(read_sheet(source))


def study_of(sheet: Sheet) -> Study:
    study = add_sheet(Study(), sheet)
    study.info = {"name": Path(sheet.source).stem, "source": Path(sheet.source).name, "labelled_by": "human"}
    if (file := Path(sheet.source)).is_file():
        study.info["inputs"] = {file.name: checksum(file)}
    return study


def init(
    path: Path | str, source: Source, *more: Source, description: str | None = None, labelled_by: str | None = None
) -> Study:
    """Make a study folder from a source and any further files. Nothing is written unless all of them are read."""
    path = Path(path)
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} is not empty. Choose another folder, or add files to a study with `profbench add`.")
    study = load(source)
    if study.published:
        raise InputError("The paper's tables have no rows to make a study from. Use --from profbench.")
    if study.path:
        study.documents = _documents_of(study, study.path)
    for file in more:
        study = add_sheet(study, read_sheet(file))
    study.info.pop("name", None)  # a stored study goes by its folder's name
    given = {"description": description, "labelled_by": labelled_by}
    study.info |= {key: value for key, value in given.items() if value}
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path) as draft:
        store.write_study(study, Path(draft))
        for part in sorted(Path(draft).iterdir(), key=lambda part: part.name == "study.json"):
            part.rename(path / part.name)
    return store.read_study(path)


def add(path: Path | str, *files: Source, replace: bool = False, rater: str | None = None) -> Study:
    """Add rubrics, reports, labels or verdicts to a study. A file that cannot be read leaves it untouched."""
    path = Path(path)
    store.read_study(path, verdicts=False)  # before the lock, which would create a mistyped folder
    with store.locked(path):
        study = store.read_study(path)
        for file in files:
            sheet = read_sheet(file)
            if rater and "human" in sheet:
                sheet.cells["rater"] = cells.text(sheet, "rater").fillna(rater)
            study = add_sheet(study, sheet, replace)
        store.write_study(study, path)
    return store.read_study(path)


def _documents_of(study: Study, folder: Path) -> dict[str, Path]:
    places: Sequence[str] = [place for paths in study.tasks["filepaths"] for place in paths]
    outside = [
        p for p in places if ".." in Path(p).parts or not (folder / p).resolve().is_relative_to(folder.resolve())
    ]
    if outside or any(Path(place).is_absolute() for place in places):
        raise InputError(f"{folder} lists documents outside its own folder: {some(outside or places)}.")
    return {place: folder / place for place in places if (folder / place).is_file()}
