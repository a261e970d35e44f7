"""Asking a model to extract memories, without taking garbled output for an empty result."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from pytest_locomo import Workspace

T = TypeVar("T")
_ASKS = 3


class Garbled(Exception):
    pass


class Failures:
    """Libraries log many failures and carry on, which would leave a quiet gap in memory."""

    def __init__(self) -> None:
        self._noted: list[Exception] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Wrap the model calls that the library makes, to note their errors."""
        try:
            yield
        except Exception as error:
            self._noted.append(error)
            raise

    @contextmanager
    def raised(self) -> Iterator[None]:
        """Wrap a call to the library, to raise the first error that it swallowed."""
        try:
            yield
        finally:
            noted, self._noted = self._noted, []
            if noted:
                raise noted[0]


def insist(ask: Callable[[bool], T], cached: bool = True) -> T:
    """Ask until the reply is usable, three times at most. Only the first try uses the cache."""
    for attempt in range(_ASKS - 1):
        try:
            return ask(cached and attempt == 0)
        except Garbled:
            continue
    return ask(False)


def json_object(text: object, shape: type[BaseModel] | None = None) -> dict[str, Any]:
    """The object in a reply, after any reasoning and inside any fence. It must fit ``shape``."""
    said = str(text or "").rpartition("</think>")[2]
    try:
        found = dict(json.loads(said[said.index("{") : said.rindex("}") + 1], strict=False))
        if shape:
            shape.model_validate(found)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise Garbled(
            f"the extracting model gave no {error.title} with a valid {field}: {found!s:.120}"
        ) from None
    except ValueError:
        raise Garbled(f"the extracting model gave no JSON object: {said[:120]!r}") from None
    return found


def require_some(stored: int, system: str) -> None:
    if not stored:
        raise RuntimeError(f"{system} kept nothing of the whole conversation; check its model")


class Kept(NamedTuple):
    """What one call of ``ingest`` left in one store."""

    sessions: list[bool]
    """Whether each session left a memory."""
    had_earlier: bool = False
    """Later sessions may all be small talk, so only a first call has to keep something."""

    @property
    def anything(self) -> bool:
        return self.had_earlier or any(self.sessions)


class KeptCheck:
    """Fails an ingestion that left no memory, and warns if most sessions left none."""

    def __init__(self, system: str, workspace: Workspace) -> None:
        self._system = system
        self._workspace = workspace
        self._balance: Counter[tuple[str, int]] = Counter()
        """For each store, its sessions that left a memory, less those that left none."""

    def verify(self, namespace: str, stores: Sequence[Kept]) -> None:
        require_some(any(kept.anything for kept in stores), self._system)
        for place, kept in enumerate(stores):
            balance = kept.sessions.count(True) - kept.sessions.count(False)
            self._balance[namespace, place] += balance
        if any(self._balance[namespace, place] < 0 for place in range(len(stores))):
            self._workspace.warn(
                f"{self._system} kept nothing of most sessions, for at least one speaker or "
                "conversation. Unless they hold nothing worth keeping, its model is failing: "
                "try another with --locomo-option model=NAME."
            )
