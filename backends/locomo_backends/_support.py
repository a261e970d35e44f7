"""Helpers for SDKs, dates, long turns and rankings."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module, metadata
from itertools import zip_longest
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from pytest_locomo import Backend, Conversation, Memory, Session, SetupError, Turn

T = TypeVar("T")
TURN_BYTES = 7500
"""With its date and speaker, this much fits OpenAI's 8,192 tokens: a token is a byte at least."""


class BuiltIn(Backend):
    """The base of the incremental built-ins. A subclass with its own ``ingest`` has to opt in."""

    incremental = True

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        declarer = next(base for base in cls.__mro__ if "incremental" in vars(base))
        homes = (cls.__module__, cls.ingest.__module__)
        if declarer is BuiltIn and not any(home.startswith(f"{__package__}.") for home in homes):
            cls.incremental = False

    @cached_property
    def _opened(self) -> ExitStack:
        """What ``start`` has opened so far, which may not be everything."""
        return ExitStack()

    def close(self) -> Awaitable[None] | None:
        self._opened.close()
        return None

    def _path(self, name: str, suffix: str = "json") -> Path:
        return self.workspace.directory / f"{name}.{suffix}"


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


def day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def has_date(time: datetime) -> bool:
    """A dataset without dates puts its sessions on 1 January 2000, which no text should repeat."""
    return (time.year, time.month, time.day) != (2000, 1, 1)


def dated(session: Session, turn: Turn) -> str:
    """The turn with its date before it, for systems that have no field for a date."""
    time = session.time
    return f"({day(time)}, {time:%H:%M}) {turn}" if has_date(time) else str(turn)


def when(time: datetime) -> str:
    """For a heading, after a noun."""
    return f" on {day(time)} at {time:%H:%M}" if has_date(time) else ""


def until(end: datetime | None) -> str:
    """What follows a fact that has ended."""
    if end is None:
        return ""
    return f" (until {end:%Y-%m-%d})" if has_date(end) else " (no longer true)"


def utc(time: datetime) -> datetime:
    """LoCoMo has no zones. Calling its times UTC keeps each date the same on every machine."""
    return time.replace(tzinfo=UTC)


def parse_time(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text)).replace(tzinfo=None)
    except ValueError:
        return None


def split_text(text: str, size: int) -> Iterator[str]:
    """Pieces of at most ``size`` bytes of UTF-8, which end at a line or a word where they can."""
    while text:
        piece = text[:size].encode(errors="replace")[:size].decode(errors="ignore") or text[0]
        if len(piece) < len(text):
            half = len(piece) // 2
            piece = piece[: piece.rfind("\n", half) + 1 or piece.rfind(" ", half) + 1 or None]
        yield text[: len(piece)]
        text = text[len(piece) :]


def short_turns(session: Session, size: int = TURN_BYTES) -> list[Turn]:
    """Its turns without the blank ones, and each long one as several with the same id."""
    turns: list[Turn] = []
    for turn in session.turns:
        texts = [text for text in split_text(turn.text, size) if text.strip()]
        turns += (replace(turn, text=text, caption=None) for text in texts[:-1])
        if texts or turn.caption:
            turns.append(replace(turn, text=texts[-1] if texts else ""))
    return turns


def is_chat(conversation: Conversation) -> bool:
    """Whether it is between a user and an assistant, and not between people."""
    return any(turn.role for session in conversation.sessions for turn in session.turns)


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def interleave(rankings: Sequence[Sequence[Memory]], limit: int) -> list[Memory]:
    """The best of each ranking in turn. Both speakers' stores may hold the same memory."""
    merged = (memory for rank in zip_longest(*rankings) for memory in rank if memory)
    return list(dict.fromkeys(merged))[:limit]


def share(limit: int, among: int = 2) -> int:
    """Each ranking's part of the top k, rounded up."""
    return -(-limit // among)


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread of its own. An executor's few would queue calls, and outlive Ctrl-C."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return result
