"""What several backends need."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from datetime import UTC, datetime
from importlib import import_module, metadata
from itertools import zip_longest
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from pytest_locomo import Conversation, Memory, Session, SetupError, Turn

T = TypeVar("T")
SIDES = ("a", "b")
"""The published runs keep one store for each speaker."""


def sdk(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SetupError(
            f'The {extra} extra is missing ({error}). Run: pip install "pytest-locomo[{extra}]"'
        ) from None


def versions(*distributions: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in distributions}


def required(variable: str, meaning: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SetupError(f"{variable} is not set. Put {meaning} in the environment or in .env.")
    return value


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def dated(session: Session, turn: Turn) -> str:
    """For systems that take no date of their own."""
    return f"({day(session.time)}, {session.time:%H:%M}) {turn}"


def utc(time: datetime) -> datetime:
    """LoCoMo has no zones. Calling its times UTC keeps each date the same on every machine."""
    return time.replace(tzinfo=UTC)


def parse_time(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text)).replace(tzinfo=None)
    except ValueError:
        return None


def role(conversation: Conversation, turn: Turn, side: str) -> str:
    """In each side's store that side is the user. Any third speaker joins the second."""
    own_side = SIDES[turn.speaker != conversation.speakers[0]]
    return "user" if own_side == side else "assistant"


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def interleave(rankings: Sequence[Sequence[Memory]], limit: int) -> list[Memory]:
    """The best of each ranking in turn. Both speakers' stores may hold the same memory."""
    merged = (memory for rank in zip_longest(*rankings) for memory in rank if memory)
    return list(dict.fromkeys(merged))[:limit]


def share(limit: int) -> int:
    """Each side's half, rounded up."""
    return -(-limit // len(SIDES))


def each_side(work: Callable[[str], T]) -> list[T]:
    """Both at once. An executor's threads would keep spending after Ctrl-C; a daemon does not."""
    second: Future[T] = Future()

    def run_second() -> None:
        try:
            second.set_result(work(SIDES[1]))
        except Exception as error:
            second.set_exception(error)

    thread = Thread(target=copy_context().run, args=[run_second], daemon=True)
    thread.start()
    try:
        return [work(SIDES[0]), second.result()]
    finally:
        thread.join()
