"""The base class of the built-in backends, and how they load an SDK, its settings and files."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import copy_context
from functools import cached_property, wraps
from importlib import import_module, metadata
from itertools import zip_longest
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar, cast

from pytest_locomo import Backend, Memory, SetupError

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., object])


class BuiltIn(Backend):
    """The base of the built-ins that take later sessions."""

    incremental = True

    def __init_subclass__(cls, **keywords: Any) -> None:
        """A user's subclass that overrides ``ingest`` or ``search`` must claim these anew."""
        super().__init_subclass__(**keywords)
        for claim, method in (("incremental", cls.ingest), ("read_only_search", cls.search)):
            declarer = next(base for base in cls.__mro__ if claim in vars(base))
            if _is_ours(declarer) and not (_is_ours(cls) or _is_ours(method)):
                setattr(cls, claim, False)

    @cached_property
    def _opened(self) -> ExitStack:
        """``start`` adds what it opens here, so ``close`` works after a start that failed."""
        return ExitStack()

    def close(self) -> Awaitable[None] | None:
        self._opened.close()
        return None

    def _path(self, name: str, suffix: str = "json") -> Path:
        return self.workspace.directory / f"{plain_name(name)}.{suffix}"


def _is_ours(code: object) -> bool:
    return code.__module__.startswith("locomo_backends.")


def one_at_a_time(ingest: Method) -> Method:
    """For an ``ingest`` that reads what a namespace holds, and then adds to it."""
    locks: defaultdict[str, Lock] = defaultdict(Lock)

    @wraps(ingest)
    def locked(self: object, namespace: str, *arguments: object) -> object:
        with locks[namespace]:
            return ingest(self, namespace, *arguments)

    return cast(Method, locked)


def plain_name(namespace: str) -> str:
    """Small letters, digits and hyphens, so that no disk or database confuses two namespaces."""
    plain = re.sub(r"[^a-z0-9-]", "-", namespace.lower())
    return plain if plain == namespace else f"{plain}-{short_hash(namespace)}"


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def sdk(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SetupError(
            f'The {extra} extra is missing ({error}). Run: pip install "pytest-locomo[{extra}]"'
        ) from None


def versions(*distributions: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in distributions}


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def required(variable: str, meaning: str) -> str:
    if not (value := setting(variable)):
        raise SetupError(f"{variable} is not set. Put {meaning} in the environment or in .env.")
    return value


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def interleave(rankings: Sequence[Sequence[Memory]], limit: int) -> list[Memory]:
    """Take the best of each ranking in turn. A memory that is in several is given once."""
    merged = (memory for rank in zip_longest(*rankings) for memory in rank if memory)
    return list(dict.fromkeys(merged))[:limit]


def share(limit: int, among: int = 2) -> int:
    """Each ranking's part of the top k, rounded up."""
    return -(-limit // among)


def distinct_batches(items: Iterable[T], text: Callable[[T], str], size: int) -> Iterator[list[T]]:
    """In order, with no text twice in a batch, on which LangGraph's ``InMemoryStore`` fails."""
    batch: dict[str, T] = {}
    for item in items:
        if text(item) in batch or len(batch) == size:
            yield list(batch.values())
            batch = {}
        batch[text(item)] = item
    if batch:
        yield list(batch.values())


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run it on a new daemon thread. A pool would queue calls, and delay the exit after Ctrl-C."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return result
