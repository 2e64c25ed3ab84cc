"""Task files with a list of rubrics in each row: ProfBench's, HealthBench's and ResearchRubrics'."""

from dataclasses import replace as copy_with
from typing import Any

import pandas as pd

from profbench_utils.readers import cells
from profbench_utils.readers.flat_tables import report_rows
from profbench_utils.readers.headings import column_name
from profbench_utils.readers.rubrics import COLUMNS, add_tasks, criterion_ids, rubric_parts
from profbench_utils.readers.sheets import Sheet, check_headings
from profbench_utils.study.schema import CRITERION, UNNAMED, Study

_RESPONSE, _LABEL = "_response", ("_fulfilment", "_fulfillment")


def flatten_rubrics(sheet: Sheet) -> Sheet:
    """A row per criterion, beside its task's fields; rows are named like `3 (rubric 2)`."""
    rows: dict[str, dict[str, Any]] = {}
    for line, task in sheet.cells.to_dict("index").items():
        rubrics = task.pop("rubrics")
        if not isinstance(rubrics, list) or not rubrics or not all(isinstance(item, dict) for item in rubrics):
            sheet.fail(line, "rubrics", "should be a JSON list of criteria, each an object.")
        for number, rubric in enumerate(rubrics, 1):
            fields = {column_name(key): value for key, value in rubric.items()}
            rows[f"{line} (rubric {number})"] = task | fields
    flat = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    return copy_with(sheet, cells=flat.where(flat.notna(), None))


def _rubric(study: Study, sheet: Sheet) -> tuple[Sheet, pd.DataFrame, dict[str, pd.DataFrame]]:
    sheet.refuse(cells.names(sheet, "task_id").duplicated(), "task_id", "stands twice.")
    sheet.refuse(cells.text(sheet, "prompt").isna(), "prompt", "needs the task's prompt.")
    flat = flatten_rubrics(sheet)
    check_headings(flat, [*COLUMNS, *(column for column in flat.cells if column.endswith((_RESPONSE, *_LABEL)))])
    keys = pd.DataFrame({"task_id": cells.names(flat, "task_id"), "criterion": cells.wording(flat, "criterion")})
    flat.refuse(keys["criterion"].isna(), "criterion_description", "needs a criterion.")
    keys["criterion_id"] = cells.names(flat, "criterion_id") if "criterion_id" in flat else criterion_ids(study, keys)
    flat.refuse(keys.duplicated(CRITERION), "criterion_id", "is used twice in this task.")
    return flat, keys[CRITERION], rubric_parts(flat, keys)


def add_task_file(study: Study, sheet: Sheet, replace: bool) -> Study:
    """ProfBench's shape, with any `<name>_response` and `<name>_fulfilment` fields."""
    flat, keys, parts = _rubric(study, sheet)
    reports, labels = [pd.DataFrame()], [pd.DataFrame()]
    for column in (column for column in sheet.cells if column.endswith(_RESPONSE)):
        written = sheet.cells[column].notna()
        report = pd.DataFrame({"task_id": cells.names(sheet, "task_id"), "generator": column[: -len(_RESPONSE)]})
        reports.append(report_rows(report.assign(sample=0), cells.text(sheet, column))[written])
    for column in (column for column in flat.cells if column.endswith(_LABEL)):
        generator, human = column.rpartition("_")[0], cells.yes_no(flat, column)
        unwritten = flat.cells.get(generator + _RESPONSE, pd.Series(None, keys.index)).isna()
        flat.refuse(human.notna() & unwritten, column, f"labels a report that is not there: {generator}{_RESPONSE}.")
        labels.append(keys.assign(generator=generator, sample=0, rater=UNNAMED, human=human).dropna(subset="human"))
    return add_tasks(study, flat, replace, **parts, reports=pd.concat(reports), labels=pd.concat(labels))


def add_researchrubrics(study: Study, sheet: Sheet, replace: bool) -> Study:
    """A tasks file that calls its task a sample. Its score is the mean over tasks, whatever their domain."""
    if study.tasks.empty:
        study = copy_with(study, info=study.info | {"average": "tasks"})
    return add_task_file(study, copy_with(sheet, cells=sheet.cells.rename(columns={"sample_id": "task_id"})), replace)


def add_healthbench(study: Study, sheet: Sheet, replace: bool) -> Study:
    """HealthBench averages over all examples, so they form one domain. A criterion's axis is its type."""
    if study.tasks.empty:  # a study that exists keeps its rule
        study = copy_with(study, info=study.info | {"type_scores": "weighted"})
    rows, conversations = {}, []
    for line, example in sheet.cells.to_dict("index").items():
        try:
            turns = [{"role": turn["role"], "content": turn["content"]} for turn in example["prompt"]]
            rubrics = [
                {"criterion": item["criterion"], "weight": item["points"], "criterion_type": _axes(item)}
                for item in example["rubrics"]
            ]
        except (KeyError, TypeError, AttributeError):
            sheet.fail(line, "prompt or rubrics", "needs turns with role and content, and criteria with points.")
        transcript = "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)
        rows[line] = {"task_id": example["prompt_id"], "prompt": transcript, "rubrics": rubrics}
        conversations.append(turns)
    flat, _, parts = _rubric(study, copy_with(sheet, cells=pd.DataFrame.from_dict(rows, orient="index", dtype=object)))
    parts["tasks"]["messages"] = pd.Series(conversations, parts["tasks"].index, dtype=object)
    return add_tasks(study, flat, replace, **parts)


def _axes(rubric: dict[str, Any]) -> list[str]:
    return [tag.removeprefix("axis:") for tag in rubric.get("tags") or [] if tag.startswith("axis:")]
