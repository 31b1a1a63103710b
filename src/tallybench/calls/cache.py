"""Completions by content address, in SQLite."""

import asyncio
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tallybench.store import completions
from tallybench.store.formats import FORMAT, check_format
from tallybench.types import Completion, TallyError

_COLUMNS = ", ".join(completions.COLUMNS)
_INSERT = (
    f"INSERT OR IGNORE INTO calls (key, {_COLUMNS}) VALUES (?{', ?' * len(completions.COLUMNS)})"
)
# Calls that return close together share a commit, so that waiting for the disk stays a small share.
_GATHER_COMMITS, _LONGEST_GATHER = 10, 0.25


class CallCache:
    def __init__(self, path: Path):
        self._path = path
        self._unsaved: dict[str, Completion] = {}
        self._commit: asyncio.Task[dict[str, Completion]] | None = None
        self._commit_seconds = 0.0
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = sqlite3.connect(path, timeout=120)
            self._db.row_factory = sqlite3.Row
            # Not WAL, which needs shared memory that network file systems lack.
            self._db.execute("PRAGMA journal_mode = TRUNCATE")
            found = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_format(found, path)
            if found < FORMAT:
                self._migrate()

    def _migrate(self) -> None:
        """Formats differ only in added columns, so this makes a new cache too."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY)")
            self._db.execute("CREATE TABLE IF NOT EXISTS refills (file TEXT PRIMARY KEY)")
            present = {row["name"] for row in self._db.execute("PRAGMA table_info(calls)")}
            for column in (name for name in completions.COLUMNS if name not in present):
                self._db.execute(f"ALTER TABLE calls ADD COLUMN {column}")
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def get(self, key: str) -> Completion | None:
        with self._explained():
            row = self._db.execute("SELECT * FROM calls WHERE key = ?", (key,)).fetchone()
        return completions.from_row(dict(row)) if row else None

    async def put(self, key: str, completion: Completion) -> Completion:
        """Store a completion and return the one that stands: another run may have been first."""
        self._unsaved[key] = completion
        if self._commit is None:
            self._commit = asyncio.create_task(self._commit_soon())
        return (await asyncio.shield(self._commit))[key]

    async def _commit_soon(self) -> dict[str, Completion]:
        await asyncio.sleep(min(_GATHER_COMMITS * self._commit_seconds, _LONGEST_GATHER))
        batch, self._unsaved, self._commit = self._unsaved, {}, None
        return self.add(batch)

    def add(self, batch: Mapping[str, Completion]) -> dict[str, Completion]:
        standing = dict(batch)
        with self._explained(), self._db:
            for key, completion in batch.items():
                values = (key, *completions.to_row(completion).values())
                if not self._db.execute(_INSERT, values).rowcount:
                    standing[key] = self.get(key) or completion
            started = time.perf_counter()
        self._commit_seconds = time.perf_counter() - started
        return standing

    def refill(self, file_hash: str, batches: Iterator[Mapping[str, Completion]]) -> None:
        """Take in the calls of a results file, once."""
        with self._explained():
            if self._db.execute("SELECT 1 FROM refills WHERE file = ?", (file_hash,)).fetchone():
                return
            for batch in batches:
                self.add(batch)
            with self._db:
                self._db.execute("INSERT OR IGNORE INTO refills VALUES (?)", (file_hash,))

    def close(self) -> None:
        if self._commit:
            self._commit.cancel()
        try:
            self.add(self._unsaved)
        finally:
            self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise TallyError(
                f"The call cache {self._path} cannot be used: {error}. If it is damaged, move it "
                "aside; it refills from results/."
            ) from error
