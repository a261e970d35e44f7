"""A run's paid work, stored step by step as it completes."""

import json
import shutil
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from .._analysis.upgrade import upgrade
from .._errors import SetupError
from .._files import check_format, unwritable
from .._grading.judges import Vote
from .._llm.protocol import Call
from .._model import Exposure, Memory
from .stored import Answered, Facts, Ingestion, Searched

FORMAT = 1
FILE_NAME = "run.sqlite"
BACKEND_FOLDER = "backend"
_ROWS_A_STATEMENT = 400
_BILLING_SECONDS = 0.1
_PRAGMAS = (
    "locking_mode = EXCLUSIVE",
    "page_size = 1024",  # Every step is a commit, and a commit writes whole pages.
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "wal_autocheckpoint = 10000",  # Each checkpoint waits for the disk, and all calls with it.
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE ingestions (namespace TEXT PRIMARY KEY, conversation, owner, state, seconds);
CREATE TABLE memories (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE steps (question, phase, value TEXT, PRIMARY KEY (question, phase)) WITHOUT ROWID;
CREATE TABLE calls (value TEXT);
INSERT INTO facts VALUES ('id', '"' || lower(hex(randomblob(8))) || '"');
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# Between a conversation and its last ingested session. No id has a tab.
_CUT = "\t"


class RunIsLive(SetupError):
    pass


def is_live(folder: Path) -> bool:
    """Whether some process has the run's store open. It does not wait for the lock."""
    if not (folder / FILE_NAME).is_file():
        return False
    try:
        with closing(sqlite3.connect(folder / FILE_NAME, timeout=0)) as database:
            database.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


class Store(AbstractContextManager["Store", None]):
    """One process at a time: SQLite's own lock is the run's, and dies with the process."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        self._path = folder / FILE_NAME
        self._is_new = not folder.exists()
        self._unbilled: list[Call] = []
        self._billed_at = 0.0
        if not (create or self._path.is_file()):
            raise SetupError(
                f"There is no run {folder.name!r} in {folder.parent}. "
                "Check its name and the report folder."
            )
        patience = 0.5 if create else 5  # Runs that reuse one run each hold it for a moment.
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                self._path, timeout=patience, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise unwritable(self._path, error) from None
        try:
            self._prepare()
            rows = self._run("SELECT * FROM facts")
            stored = {name: json.loads(value) for name, value in rows}
            self.facts = Facts.model_validate(upgrade(stored))
        except SetupError:
            self.close()
            raise
        self._memories = {key: _decode(value) for key, value in self._run("SELECT * FROM memories")}
        self._steps = set(self._run("SELECT question, phase FROM steps"))
        self._ids = {memory: key for key, memory in self._memories.items()}

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._unbilled:
            with suppress(SetupError):  # A full disk has been reported by now.
                self._bill()
        self._db.close()

    def abandon(self) -> None:
        """Close the store of a run that never began. If it is new, it leaves no folder."""
        self.close()
        if self._is_new:
            shutil.rmtree(self.folder, ignore_errors=True)

    def record(self, **changes: object) -> None:
        """Change some of the ``facts``."""
        facts = Facts.model_validate(dict(self.facts) | changes)
        for name, value in facts.model_dump(mode="json", include=set(changes)).items():
            self._run("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))
        self.facts = facts

    def step(self, question: str, phase: str) -> Any:
        """What ``set_step`` stored, as JSON gives it back. None if there is nothing."""
        if not self.has(question, phase):
            return None
        statement = "SELECT value FROM steps WHERE question = ? AND phase = ?"
        return json.loads(self._run(statement, question, phase)[0][0])

    def set_step(self, question: str, phase: str, value: object) -> None:
        text = json.dumps(value, default=vars)
        self._run("REPLACE INTO steps VALUES (?, ?, ?)", question, phase, text)
        self._steps.add((question, phase))

    def searched(self, question: str) -> Searched | None:
        if (step := self.step(question, "search")) is None:
            return None
        memories = tuple(self._memories[key] for key in step["memories"])
        exposures = tuple(Exposure(**each) for each in step.get("exposures", ()))
        return Searched(**step | {"memories": memories, "exposures": exposures})

    def set_searched(self, question: str, search: Searched) -> Searched:
        """Return the search with the store's copy of each memory, so that equal ones share it."""
        ids = self._ids_of(search.memories)
        self.set_step(question, "search", vars(search) | {"memories": ids})
        return replace(search, memories=tuple(self._memories[key] for key in ids))

    def answered(self, question: str) -> Answered | None:
        return Answered(**step) if (step := self.step(question, "answer")) else None

    def votes(self, question: str) -> list[Vote]:
        votes = (Vote(**vote) for vote in self.step(question, "judge") or ())
        # JSON has no tuples.
        return [replace(vote, items=tuple((m, why) for m, why in vote.items)) for vote in votes]

    def has(self, question: str, phase: str) -> bool:
        return (question, phase) in self._steps

    def questions_with(self, phase: str) -> set[str]:
        return {question for question, stored in self._steps if stored == phase}

    def phases(self) -> set[str]:
        """The phases of which any work is stored."""
        phases = {phase for _, phase in self._steps}
        ingested = any(ingestion.outlives_process for ingestion in self.ingestions())
        return phases | {"ingest"} if phases or ingested else phases

    def _ids_of(self, memories: Sequence[Memory]) -> list[int]:
        """Each is kept once: full-context returns the same transcript 200 times."""
        new = list(dict.fromkeys(memory for memory in memories if memory not in self._ids))
        for start in range(0, len(new), _ROWS_A_STATEMENT):
            keyed = dict(enumerate(new[start : start + _ROWS_A_STATEMENT], len(self._memories)))
            values = (value for key, memory in keyed.items() for value in (key, _encode(memory)))
            self._run(f"INSERT INTO memories VALUES {', '.join(['(?, ?)'] * len(keyed))}", *values)
            self._memories |= keyed
            self._ids |= {memory: key for key, memory in keyed.items()}
        return [self._ids[memory] for memory in memories]

    def ingestions(self) -> list[Ingestion]:
        found = []
        for namespace, history, *rest in self._run("SELECT * FROM ingestions ORDER BY rowid"):
            conversation, _, after = history.partition(_CUT)
            found.append(replace(Ingestion(namespace, conversation, *rest), after=after or None))
        return found

    def set_ingestion(self, ingestion: Ingestion) -> None:
        namespace, conversation, *rest, after = astuple(ingestion)
        history = f"{conversation}{_CUT}{after}" if after else conversation
        self._run("REPLACE INTO ingestions VALUES (?, ?, ?, ?, ?)", namespace, history, *rest)

    def remove_ingestion(self, namespace: str) -> None:
        self._run("DELETE FROM ingestions WHERE namespace = ?", namespace)

    def calls(self) -> list[Call]:
        batches = (json.loads(value) for (value,) in self._run("SELECT value FROM calls"))
        return [*(Call(**call) for batch in batches for call in batch), *self._unbilled]

    def add_call(self, call: Call) -> None:
        """In batches when calls come fast. A kill can lose a few lines of the bill, but no work."""
        self._unbilled.append(call)
        if time.monotonic() - self._billed_at > _BILLING_SECONDS:
            self._bill()

    def _bill(self) -> None:
        self._run("INSERT INTO calls VALUES (?)", json.dumps(list(map(vars, self._unbilled))))
        self._unbilled, self._billed_at = [], time.monotonic()

    def take_over(self, source: "Store", phases: Collection[str], **facts: object) -> None:
        """Copy another run's work in these phases. All of it arrives, or none."""
        self._run("BEGIN")
        if "search" in phases:
            self._ids_of(list(source._memories.values()))
        for question, phase, value in source._run("SELECT * FROM steps"):
            if phase in phases:
                self.set_step(question, phase, json.loads(value))
        kept = [i for i in source.ingestions() if "ingest" in phases and i.outlives_process]
        for ingestion in kept:
            self.set_ingestion(ingestion)
        # This run pays nothing for them, but they are part of what its result cost to make.
        inherited = {*phases, "ingest"} if kept or "search" in phases else set()
        self._unbilled += [replace(c, cached=True) for c in source.calls() if c.phase in inherited]
        self._bill()
        self.record(**facts)
        self._run("COMMIT")

    def _prepare(self) -> None:
        for setting in _PRAGMAS:
            self._run(f"PRAGMA {setting}")
        [(version,)] = self._run("PRAGMA user_version")
        if version:
            check_format(version, FORMAT, self._path)
        else:
            for statement in _SCHEMA.split(";"):
                self._run(statement)

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise RunIsLive(
                    f"The run {self.folder.name!r} is live in another process. "
                    "Wait for it to end, or use another name."
                ) from None
            raise unwritable(self._path, error) from None
        except sqlite3.DatabaseError as error:
            raise SetupError(f"{self._path} is damaged ({error}). Start another run.") from None


def _encode(memory: Memory) -> str:
    when = {"iso": memory.time.isoformat()} if isinstance(memory.time, datetime) else memory.time
    return json.dumps([memory.text, when, memory.sources])


def _decode(value: str) -> Memory:
    text, when, sources = json.loads(value)
    return Memory(
        text, datetime.fromisoformat(when["iso"]) if isinstance(when, dict) else when, sources
    )
