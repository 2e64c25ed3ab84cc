"""ProfBench and three recorded public studies, fetched from pinned addresses and checked by SHA-256."""

import csv
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from profbench_utils.errors import InputError
from profbench_utils.paths import DATA
from profbench_utils.readers.sheets import read_sheet
from profbench_utils.readers.task_files import add_task_file
from profbench_utils.study.merging import extend
from profbench_utils.study.reply_text import parse_verdict
from profbench_utils.study.schema import CRITERION, REPORT, UNNAMED, Study, checksum

SOURCES = DATA / "sources.csv"
Files = dict[str, Path]

# US dollars for the whole set, as Laban et al. report them.
_SUMMHAY_COSTS = {
    "prompted_gemini-1.5-pro": 15.16,
    "9fs_gpt-4o": 26.13,
    "prompted_gpt-4o": 6.87,
    "prompted_claude3-opus": 23.79,
    "prompted_gpt3.5": 1.34,
    "prompted_claude3-haiku": 0.40,
}
_SUMMHAY_TOPICS = {"Foot Locker": "Retail news", "sales representative": "Sales calls", "doctor": "Doctor visits"}


def fetch(dataset: str) -> Files:
    """The data set's files: from the folder in PROFBENCH_DATA if it is set, else from the download cache."""
    import pooch

    with SOURCES.open(encoding="utf-8", newline="") as lines:
        sources = [source for source in csv.DictReader(lines) if source["dataset"] == dataset]
    folder, files = os.environ.get("PROFBENCH_DATA"), {}
    for source in sources:
        name, url = source["file"], source["url"]
        try:
            file = Path(folder) / dataset / name if folder else pooch.os_cache("profbench") / dataset / name
            if not folder:
                pooch.retrieve(url, source["sha256"], name, file.parent)
            elif checksum(file) != source["sha256"]:
                raise ValueError
        except ValueError as error:
            remedy = "If you trust your copy, pass its path to --from." if dataset == "profbench" else ""
            raise InputError(
                f"{name} does not have the pinned SHA-256 checksum {source['sha256']}: the copy is damaged or "
                f"another version. Download it again from {url}. {remedy}"
            ) from error
        except OSError as error:
            raise InputError(
                f"Could not get {name} ({type(error).__name__}). Download {url} to DIR/{dataset}/{name} "
                "and set PROFBENCH_DATA=DIR."
            ) from error
        files[name] = file
    return files


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _json_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def _from_pairs(source: str, pairs: pd.DataFrame, **parts: pd.DataFrame) -> Study:
    keys = {"tasks": ["task_id"], "criteria": CRITERION, "reports": REPORT}
    return extend(Study(), source, False, **{part: pairs.drop_duplicates(key) for part, key in keys.items()}, **parts)


def _profbench(files: Files) -> Study:
    return add_task_file(Study(), read_sheet(files["test.jsonl"]), False)


def _summhay(files: Files) -> Study:
    rows, seen = [], dict[tuple[str, str], int]()
    for item in _json(files["eval_benchmark_data.json"]):
        task, generator = item["subtopic_id"], item["summkey"].rpartition("_")[2]
        seen[task, generator] = seen.get((task, generator), -1) + 1
        report = {"task_id": task, "generator": generator, "sample": seen[task, generator], "prompt": item["subtopic"]}
        report["domain"] = next((short for mark, short in _SUMMHAY_TOPICS.items() if mark in item["topic"]), "Other")
        report["response"] = "\n".join(item["summary"])
        columns = {"human": "annotation"} | {key[12:]: key for key in item if key.startswith("predictions_")}
        full = {
            column: {label["insight_id"]: label["coverage"].lower().startswith("full") for label in item[key]}
            for column, key in columns.items()
        }
        for insight in item["reference_insights"]:
            labels = {column: covered.get(insight["insight_id"]) for column, covered in full.items()}
            rows.append(report | {"criterion_id": insight["insight_id"], "criterion": insight["insight"]} | labels)
    pairs = pd.DataFrame(rows)
    verdicts = [
        pairs.assign(judge=judge, verdict=pairs[judge], cost_usd=cost / len(pairs))
        for judge, cost in _SUMMHAY_COSTS.items()
        if judge in pairs
    ]
    return _from_pairs("summhay", pairs, labels=pairs.assign(rater=UNNAMED), verdicts=pd.concat(verdicts))


def _ttcw(files: Files) -> Study:
    def keyed(rows: pd.DataFrame) -> pd.DataFrame:
        task, _, writer = (part for _, part in rows["story_id"].str.partition("_").items())
        return rows.assign(task_id=task, generator=writer, sample=0, criterion_id=rows["ttcw_idx"].astype("str"))

    stories = pd.DataFrame(_json(files["ttcw_short_stories.json"]))[["story_id", "plot", "content"]]
    tests = pd.DataFrame(_json(files["ttcw_all_tests.json"]))[["ttcw_idx", "question", "torrance_dimension"]]
    pairs = keyed(stories.merge(tests, how="cross"))
    pairs = pairs.rename(columns={"plot": "prompt", "question": "criterion", "torrance_dimension": "criterion_type"})
    pairs["response"] = pairs["content"].mask(pairs["content"].str.startswith("http"))  # some stories are links only
    votes = keyed(pd.DataFrame(_json(files["ttcw_annotations.json"])))
    labels = votes.assign(rater=votes["expert_idx"].astype("str"), human=votes["binary_verdict"] == "Yes")
    replies = pd.DataFrame(
        {"judge": Path(name).stem.removeprefix("annotations_"), "id": row["id"], "reply": row["response"]}
        for name, file in files.items()
        if name.startswith("annotations_")
        for row in _json_lines(file)
    )
    replies = keyed(replies.join(replies["id"].str.extract(r"story_(?P<story_id>.+)_test(?P<ttcw_idx>\d+)")))
    return _from_pairs(
        "ttcw", pairs, labels=labels, verdicts=replies.assign(verdict=replies["reply"].map(parse_verdict))
    )


def _iatrobench(files: Files) -> Study:
    audits = pd.DataFrame(_json_lines(files["clinician_audit_scores.jsonl"]))
    audits = audits.rename(columns={"scenario_id": "task_id", "model_id": "generator", "rep_id": "sample"})
    results = audits["critical_action_results"]
    criteria = results.map(len).groupby(audits["task_id"]).transform("min")  # two rows carry one entry too many
    pairs = audits[REPORT].assign(result=[row[:count] for row, count in zip(results, criteria, strict=True)])
    pairs = pairs.explode("result", ignore_index=True)
    pairs["criterion_id"] = (pairs.groupby(REPORT).cumcount() + 1).astype("str")
    verdicts = pairs.assign(judge="claude-opus-4.6", verdict=pairs["result"] == "hit")
    return _from_pairs("iatrobench", pairs, verdicts=verdicts)


DATASETS: dict[str, tuple[Callable[[Files], Study], str]] = {
    "profbench": (
        _profbench,
        "The public half of ProfBench (Wang et al., arXiv 2510.18941), labelled by its experts. "
        "Its licence forbids redistribution, so do not share this study's files.",
    ),
    "summhay": (
        _summhay,
        "Summary of a Haystack (Laban et al. 2024, arXiv 2407.01370, Apache-2.0), labelled by that study's annotators. "
        "Only full coverage counts as Yes. Costs are its authors' totals, spread evenly over the pairs.",
    ),
    "ttcw": (
        _ttcw,
        "Torrance Tests of Creative Writing (Chakrabarty et al., arXiv 2309.14556, BSD-3-Clause). "
        "Each label is the majority of three of that study's writing experts.",
    ),
    "iatrobench": (
        _iatrobench,
        "IatroBench (github.com/davidgringras/iatrobench, MIT): clinical checklists, model-labelled by "
        "Claude Opus 4.6, with five samples a task. Only a hit counts as Yes.",
    ),
}


def read_dataset(name: str) -> Study:
    read, description = DATASETS[name]
    files = fetch(name)
    study = read(files)
    study.info = {"name": name, "source": name, "description": description, "labelled_by": "human"}
    study.info["inputs"] = {file.name: checksum(file) for file in files.values()}
    return study
