"""What a run's store holds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from .._model import Exposure, Memory
from .._notes import Labels, Note
from .._provenance import Provenance
from .._text import counted

State = Literal[
    "started", "extending", "in process", "in folder", "lasting", "dropped", "forgotten"
]
"""Where an ingestion's memories are: "in folder" and "lasting" outlive the process. The first two
are unfinished: "started" in its first call to the backend, and "extending" in a later one.
A "dropped" one is unfit for any question, but the backend may still hold it."""


class Arguments(BaseModel):
    """What ``locomo clean`` and a reusing run need. Secrets must be given again."""

    backend: str | None
    named: bool
    """False if a fixture built the backend."""
    options: dict[str, str]
    dataset: str | None
    questions: str | None = None
    seed: int = 0
    """A generated dataset depends on it."""
    model: str


class Refusals(BaseModel):
    """Model calls of the backend that failed, and that it carried on without."""

    first: str
    counts: dict[str, int]
    """By question or conversation, so that ingesting one again does not count them twice."""


class Facts(BaseModel):
    """What holds for the run as a whole. Each field is a row of the store."""

    model_config = ConfigDict(frozen=True)

    id: str
    provenance: Provenance = Provenance()
    arguments: Arguments | None = None
    selected: list[str] = []
    command: str | None = None
    """The command that finishes the run."""
    date: datetime | None = None
    """When it last did any work."""
    commit: str | None = None
    """The git commit of the user's project, when the run last did any work."""
    ingest_options: list[str] | None = None
    read_only_search: bool = False
    backend_files: dict[str, str] = {}
    """Where each module of the provenance's ``backend_code`` is."""
    warnings: list[str] = []
    warning_labels: Labels = {}
    refusals: dict[str, Refusals] = {}
    """By phase."""
    mixed: list[str] = []
    """What changed between one part of its results and another."""

    @property
    def stored_notes(self) -> list[Note]:
        return [Note.decode(text, self.warning_labels) for text in self.warnings]

    @property
    def notes(self) -> list[Note]:
        notes = self.stored_notes
        if refusals := list(self.refusals.values()):
            calls = counted(sum(sum(own.counts.values()) for own in refusals), "refused model call")
            gaps = f"the backend carried on after {calls}, so its work may have gaps."
            # A note of its own: it may quote the dataset, and a flaw is copied into baselines.
            first = f"The first refusal: {refusals[0].first.removesuffix('.')}."
            notes += [Note.flaw("refused calls", gaps), Note.remark(first)]
        return notes


@dataclass(frozen=True)
class Ingestion:
    namespace: str
    conversation: str
    owner: str
    """The id of the run that made it. Only that run may remove it."""
    state: State = "started"
    seconds: float | None = None
    after: str | None = None
    """The last session that it holds, if that is not the conversation's last."""

    @property
    def outlives_process(self) -> bool:
        return self.state in ("in folder", "lasting")


@dataclass(frozen=True)
class Searched:
    namespace: str
    memories: tuple[Memory, ...]
    seconds: float | None
    ingest_seconds: float | None = None
    exposures: tuple[Exposure, ...] = ()


@dataclass(frozen=True)
class Answered:
    text: str
    seconds: float | None
