"""Every paid reply, as it came, in the study's replies.sqlite."""

import asyncio
import json
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from profbench_utils.client.attempts import Attempt, read_attempt, write_attempt
from profbench_utils.client.replies.reading import Reply, read_reply
from profbench_utils.errors import InputError, log

FORMAT = 1
SCHEMA = f"""
PRAGMA page_size = 1024;  -- a commit writes whole pages, often for one short reply
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS replies (
    settings TEXT NOT NULL, call TEXT NOT NULL, fixes TEXT NOT NULL, body TEXT NOT NULL,
    cost_usd REAL, billed_usd REAL, received TEXT NOT NULL,
    origin TEXT  -- a line of a batch's results, so that reading it twice adds nothing
);
CREATE UNIQUE INDEX IF NOT EXISTS replies_by_origin ON replies (origin) WHERE origin IS NOT NULL;
CREATE INDEX IF NOT EXISTS replies_by_settings ON replies (settings);
CREATE TABLE IF NOT EXISTS batches (  -- submitted, or about to be, and not yet collected
    file_id TEXT PRIMARY KEY, batch_id TEXT, settings TEXT NOT NULL, calls TEXT NOT NULL
);
PRAGMA user_version = {FORMAT};
"""
# Made when first needed, since caches of the same format exist without it.
OWNERS = "CREATE TABLE IF NOT EXISTS owners (experiment TEXT PRIMARY KEY, name TEXT NOT NULL)"
ADD_REPLY = "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, strftime('%Y-%m-%dT%H:%M:%S+00:00'), ?)"
PATIENCE = 0.2  # seconds. SQLite waits for a lock where Ctrl-C cannot reach it, so longer waits are made of these


class Cache:
    """Writes are committed in order. One that fails waits in `unsaved`, with all after it, and sets `trouble`."""

    def __init__(self, folder: Path | None, create: bool = True) -> None:
        """With no `folder`, nothing outlasts the object. Without `create`, the folder is only read."""
        self.path = (folder or Path()) / "replies.sqlite"
        self.unsaved: deque[tuple[str, tuple[Any, ...]]] = deque()
        self.trouble: sqlite3.Error | None = None
        self.has_warned = self._is_gathering = False
        with self._readable():
            if folder and create:
                folder.mkdir(parents=True, exist_ok=True)
            if folder and (create or self.path.exists()):
                self.db = _connect(self.path.resolve().as_uri() + ("" if create else self._read_only()))
                version = self._patiently(self.db.execute, "PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise InputError(f"{self.path} was written by a newer version of profbench-utils. Upgrade it.")
                if version == 0 and create:
                    with FileLock(folder / ".locks" / "cache.lock"):  # SQLite does not wait to change journal mode
                        self._patiently(self.db.executescript, SCHEMA)
                if version or create:
                    self._patiently(self.db.execute, "PRAGMA synchronous = NORMAL")
                    return
                self.db.close()
            self.db = _connect(":memory:")
            self.db.executescript(SCHEMA)

    def _read_only(self) -> str:
        # With no log beside it nobody has the file open, and reading it as any other would make SQLite start one.
        return "?mode=ro" if self.path.with_name("replies.sqlite-wal").exists() else "?immutable=1"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.unsaved:
            with suppress(sqlite3.Error):  # emptying the log may make room
                self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.flush()
        self.db.close()

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.path} cannot be opened: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.path} is damaged and cannot be opened: {error}. Restore a copy, rescue it with sqlite3's "
                ".recover, or move it away: the study's reports and verdicts stay, and are not bought again."
            ) from error

    def _patiently(self, execute: Callable[..., sqlite3.Cursor], *arguments: Any) -> sqlite3.Cursor:
        while True:
            try:
                return execute(*arguments)
            except sqlite3.OperationalError as error:
                if not _is_lock(error):
                    raise
            self.say_locked()
            time.sleep(PATIENCE)

    def _rows(self, query: str, *values: Any) -> Iterator[Any]:
        with self._readable():
            yield from self._patiently(self.db.execute, query, values)

    def _write(self, statement: str, *values: Any) -> None:
        self.unsaved.append((statement, values))
        if not self.trouble and not self._is_gathering:
            self.flush()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Commit as soon as this turn of the event loop ends, so that replies which arrive together share a commit."""
        if not self.unsaved:
            asyncio.get_running_loop().call_soon(self.flush)
        self._is_gathering = True
        try:
            yield
        finally:
            self._is_gathering = False

    def _commit_together(self) -> None:
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            for write in self.unsaved:
                self.db.execute(*write)
        self.unsaved.clear()

    def flush(self) -> None:
        if len(self.unsaved) > 1 and not self.trouble:
            with suppress(sqlite3.Error):  # one by one, as many are saved as can be
                self._commit_together()
        try:
            while self.unsaved:
                self.db.execute(*self.unsaved[0])
                self.unsaved.popleft()
            self.trouble = None
        except sqlite3.Error as error:
            self.trouble = error

    @property
    def is_locked(self) -> bool:
        return self.trouble is not None and _is_lock(self.trouble)

    @property
    def unsaved_replies(self) -> int:
        return sum(statement == ADD_REPLY for statement, _ in self.unsaved)

    def say_locked(self) -> None:
        if not self.has_warned:
            log.warning(f"Paused: another program has locked {self.path}. Close it to go on, or press Ctrl-C.")
        self.has_warned = True

    def add(self, settings: str, call: str, body: str, reply: Reply, origin: str | None = None) -> None:
        attempt = write_attempt(reply.attempt)
        self._write(ADD_REPLY, settings, call, attempt, body, reply.cost_usd, reply.billed_usd, origin)

    def has_origin(self, origin: str) -> bool:
        return any(self._rows("SELECT 1 FROM replies WHERE origin = ?", origin))

    def has_replies(self, settings: str) -> bool:
        return any(self._rows("SELECT 1 FROM replies WHERE settings = ? LIMIT 1", settings))

    def note_owner(self, experiment: str, name: str) -> None:
        self._write(OWNERS)
        self._write("INSERT OR IGNORE INTO owners VALUES (?, ?)", experiment, name)

    def owner(self, experiment: str) -> str | None:
        """The name that first paid for replies with these settings."""
        if not list(self._rows("SELECT 1 FROM sqlite_master WHERE name = 'owners'")):
            return None
        return next((name for (name,) in self._rows("SELECT name FROM owners WHERE experiment = ?", experiment)), None)

    def replies(self, settings: str) -> Iterator[tuple[str, Reply]]:
        query = "SELECT call, fixes, body, cost_usd, billed_usd FROM replies WHERE settings = ? ORDER BY rowid"
        for call, attempt, body, cost, billed in self._rows(query, settings):
            reply = read_reply(body)
            reply.attempt, reply.cost_usd, reply.billed_usd = read_attempt(attempt), cost, billed
            yield call, reply

    def note_batch(self, file_id: str, batch_id: str | None, settings: str, calls: dict[str, Attempt]) -> None:
        stored = json.dumps({key: attempt.stored() for key, attempt in calls.items()})
        self._write("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?)", file_id, batch_id, settings, stored)

    def open_batches(self, settings: str) -> Iterator[tuple[str, str | None, dict[str, Attempt]]]:
        query = "SELECT file_id, batch_id, calls FROM batches WHERE settings = ?"
        for file_id, batch_id, calls in list(self._rows(query, settings)):
            yield file_id, batch_id, {key: read_attempt(json.dumps(own)) for key, own in json.loads(calls).items()}

    def forget_batch(self, file_id: str) -> None:
        self._write("DELETE FROM batches WHERE file_id = ?", file_id)


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, PATIENCE, isolation_level=None, check_same_thread=False, uri=True)


def _is_lock(error: sqlite3.Error) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY")
