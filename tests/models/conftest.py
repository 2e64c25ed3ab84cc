import json
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pandas as pd
import pytest

from profbench_utils.client import batch, engine
from profbench_utils.readers.loading import init
from profbench_utils.study.store import read_run
from tests.mock_endpoint import MockEndpoint
from tests.models.workload import tasks, write_tasks


@pytest.fixture(autouse=True)
def isolated(monkeypatch: pytest.MonkeyPatch) -> None:
    """No real key can be found, so no test can reach a provider; and retries do not keep anyone waiting."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.startswith("OPENAI_"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(engine, "FIRST_BACKOFF", 0.0002)
    monkeypatch.setattr(batch, "FIRST_POLL", 0.001)
    monkeypatch.setattr(logging.getLogger("profbench"), "propagate", True)


@pytest.fixture
def serve() -> Iterator[Callable[..., MockEndpoint]]:
    with ExitStack() as stack:
        yield lambda script=None: stack.enter_context(MockEndpoint(script))


@pytest.fixture
def make_study(tmp_path: Path) -> Callable[..., Path]:
    def make(rows: list[dict[str, Any]], name: str = "study") -> Path:
        init(tmp_path / name, write_tasks(tmp_path / f"{name}.jsonl", rows))
        return tmp_path / name

    return make


@pytest.fixture
def study(make_study: Callable[..., Path]) -> Path:
    """Two tasks (Chem-0, Fin-0) of three criteria and three reports: 18 pairs."""
    return make_study(tasks(2, 6))


def one_report(text: str, *criteria: str) -> list[dict[str, Any]]:
    rubrics = [{"criterion_description": criterion} for criterion in criteria or ["States the NPV"]]
    return [{"task_id": "t", "domain": "Finance", "prompt": "Value it.", "mine_response": text, "rubrics": rubrics}]


def verdicts(study: Path, name: str = "m") -> pd.DataFrame:
    return read_run(study, "judge", name)[1]


def reports(study: Path, name: str = "m") -> pd.DataFrame:
    return read_run(study, "generator", name)[1]


def stored_replies(study: Path) -> int:
    with closing(sqlite3.connect(study / "replies.sqlite")) as db:
        return db.execute("SELECT count(*) FROM replies").fetchone()[0]


def all_bytes(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def edit_lines(file: Path, change: Callable[[list[dict[str, Any]]], list[dict[str, Any]]]) -> None:
    rows = change([json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()])
    write_tasks(file, rows)
