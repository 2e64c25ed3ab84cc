"""Every paid reply, as it came, in the study's replies.sqlite."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from filelock import FileLock

from profbench_utils.client.replies import Fixes, Reply, read_reply
from profbench_utils.errors import InputError

FORMAT = 1
SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS replies (
    settings TEXT NOT NULL, call TEXT NOT NULL, fixes TEXT NOT NULL, body TEXT NOT NULL,
    cost_usd REAL, billed_usd REAL, received TEXT NOT NULL,
    origin TEXT UNIQUE  -- a line of a batch's results, so that reading it twice adds nothing
);
CREATE INDEX IF NOT EXISTS replies_by_settings ON replies (settings);
CREATE TABLE IF NOT EXISTS batches (  -- submitted, or about to be, and not yet collected
    file_id TEXT PRIMARY KEY, batch_id TEXT, settings TEXT NOT NULL, calls TEXT NOT NULL
);
PRAGMA user_version = {FORMAT};
"""


class Cache:
    def __init__(self, study_path: Path, create: bool = True) -> None:
        path = study_path / "replies.sqlite"
        on_disk = create or path.exists()
        try:
            # No transactions: each statement is committed as it runs.
            self.db = sqlite3.connect(
                path if on_disk else ":memory:", 60, isolation_level=None, check_same_thread=False
            )
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be opened: {error}.") from error
        if version > FORMAT:
            raise InputError(f"{path} was written by a newer version of profbench-utils. Upgrade to use it.")
        if version == 0:  # under a lock, since SQLite does not wait its turn to change journal mode
            with FileLock(study_path / ".locks" / "cache.lock") if on_disk else nullcontext():
                self.db.executescript(SCHEMA)
        self.db.execute("PRAGMA synchronous = NORMAL")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def add(self, settings: str, call: str, body: str, reply: Reply, origin: str | None = None) -> bool:
        """False if a reply from this origin is already held."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        row = (settings, call, json.dumps(reply.fixes), body, reply.cost_usd, reply.billed_usd, now, origin)
        return self.db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).rowcount > 0

    def replies(self, settings: str) -> Iterator[tuple[str, Reply]]:
        query = "SELECT call, fixes, body, cost_usd, billed_usd FROM replies WHERE settings = ? ORDER BY rowid"
        for call, fixes, body, cost, billed in self.db.execute(query, (settings,)):
            reply = read_reply(body)
            reply.fixes, reply.cost_usd, reply.billed_usd = json.loads(fixes), cost, billed
            yield call, reply

    def texts(self, settings: set[str]) -> set[tuple[str, str]]:
        return {(call, reply.text) for key in settings for call, reply in self.replies(key) if not reply.failure}

    def note_batch(self, file_id: str, batch_id: str | None, settings: str, calls: dict[str, Fixes]) -> None:
        row = (file_id, batch_id, settings, json.dumps(calls))
        self.db.execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?)", row)

    def open_batches(self, settings: str) -> list[tuple[str, str | None, dict[str, Fixes]]]:
        rows = self.db.execute("SELECT file_id, batch_id, calls FROM batches WHERE settings = ?", (settings,))
        return [(file_id, batch_id, json.loads(calls)) for file_id, batch_id, calls in rows]

    def forget_batch(self, file_id: str) -> None:
        self.db.execute("DELETE FROM batches WHERE file_id = ?", (file_id,))
