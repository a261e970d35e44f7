"""Frozen views of a run, for the threads that do not own it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._errors import SetupError
from .._llm.protocol import Call
from .._model import Record
from .._notes import Note
from .selection import Selection
from .stored import Facts, Ingestion


@dataclass(frozen=True, kw_only=True)
class Status:
    """How far a run is."""

    ingested: int
    to_ingest: int
    finished: int
    selected: int
    metric: str
    score: float | None
    seconds_left: float | None
    is_limited: bool
    dollars: float | None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All that a report is made from."""

    began: bool
    stopped: str | None
    """Why it stopped early, if it did."""
    problem: SetupError | None
    """What the user must put right."""
    has_stored_work: bool
    selection: Selection
    facts: Facts
    records: Mapping[str, Record]
    calls: Sequence[Call]
    ingestions: Sequence[Ingestion]
    ingested: frozenset[str]
    """The conversations that this invocation ingested."""
    worked_on: frozenset[str]
    """The questions for which this invocation stored a step."""
    notes: Sequence[Note]
