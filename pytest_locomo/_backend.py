"""What a memory system implements, and what the run lends it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from ._model import Answer, Conversation, Memory

if TYPE_CHECKING:
    from openai import OpenAI

    from ._workload import Workload


class Workspace(Protocol):
    @property
    def directory(self) -> Path:
        """A folder that belongs to the run. Workers share it, so name files by namespace."""

    @property
    def model(self) -> str:
        """The name of the run's answering model."""

    def openai(self, *, cached: bool = True) -> "OpenAI":
        """A client whose calls share the run's key, retries, cache, budget and token count.

        With ``cached=False`` the model is asked afresh, and its reply replaces the cached one.
        """

    def warn(self, text: str) -> None:
        """Put a warning in every report of this run, such as that the memory may have gaps."""

    def _untimed(self) -> AbstractContextManager[None]:
        """For the built-in backends: a wait that counts against no time-out and no latency."""


class Backend(ABC):
    """A memory system. Any of its methods may be ``async def``.

    The keyword arguments of ``__init__`` are its ``--locomo-option`` settings.
    """

    persistent: bool = False
    """Whether another process can search what this one ingested."""

    incremental: bool = False
    """Whether ``ingest`` may be called again on a namespace, with only the later sessions."""

    read_only_search: bool = False
    """True if a search changes nothing that a later one sees, so a sweep can share an ingestion."""

    concurrency: int | None = None
    """The calls it takes at once, over all workers. None is one at a time in each worker."""

    top_k: int = 10
    """The memories asked for unless ``--locomo-top-k`` says otherwise."""

    selective: bool = True
    """False if a search is meant to return everything."""

    ingest_options: Collection[str] = ()
    """The options that shape what is stored, which ``--locomo-reuse`` must not change."""

    workspace: Workspace
    """Set just before ``start``."""

    # For the built-in backends alone.
    _continues_ingestion: bool = False
    """Whether an unfinished ingestion is asked for again, in its own namespace."""
    _is_control: bool = False
    """A floor or a ceiling, and no memory system. Its ``search`` may name ``evidence``."""
    _knows_all_sessions: bool = False
    """Its memories were made beforehand from whole conversations, so it cannot stop at one."""
    _answers_itself: bool = False
    _lacks: Collection[str] = ()
    """The optional methods that its class defines, but that its system does not have."""
    _code_option: ClassVar[str | None] = None
    """The option that names a ``module:function`` of the user's, which is part of its code."""
    _adapter_keeps: Collection[str] = ()
    """Of "users", "erasing" and "times", what the adapter does in place of the system behind it."""
    _workload: "ClassVar[type[Workload] | None]" = None
    """The model calls that it makes, for an estimate."""

    @classmethod
    def headline(cls, options: Mapping[str, str]) -> str:
        """A few words for pytest's header, which is printed before any backend is built."""
        return ""

    def start(self) -> Awaitable[Mapping[str, str] | None] | Mapping[str, str] | None:
        """Connect, or raise ``SetupError``. Return what the report should say, such as versions."""
        return None

    @abstractmethod
    def ingest(self, namespace: str, conversation: Conversation) -> Awaitable[None] | None:
        """Return only once everything is searchable."""

    @abstractmethod
    def search(
        self, namespace: str, query: str, limit: int
    ) -> Awaitable[Sequence[Memory]] | Sequence[Memory]:
        """Best first. If it also names a parameter ``time``, that is when the question is asked."""

    def forget(self, namespace: str) -> Awaitable[None] | None:
        """Remove a namespace, which may be half ingested or already gone."""
        return None

    def close(self) -> Awaitable[None] | None:
        return None


class Agent(Backend):
    """A system that answers by itself. Its answers go straight to the judge."""

    _answers_itself = True

    @abstractmethod
    def answer(self, namespace: str, query: str) -> Awaitable[str | Answer] | str | Answer:
        """If it also names a parameter ``time``, that is when the question is asked."""

    def search(
        self, namespace: str, query: str, limit: int
    ) -> Awaitable[Sequence[Memory]] | Sequence[Memory]:
        """Optional. Only ``--locomo-diagnose`` calls it."""
        raise NotImplementedError("the agent has no search")
