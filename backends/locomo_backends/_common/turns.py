"""Turns and their dates, as text that any memory system can take."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from pytest_locomo import Conversation, Session, Turn

TURN_BYTES = 7500
"""OpenAI embeds 8,192 tokens, each a byte or more. This leaves room for a date and a speaker."""


def day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def has_date(time: datetime) -> bool:
    """A dataset without dates puts its sessions on 1 January 2000, which no text should repeat."""
    return (time.year, time.month, time.day) != (2000, 1, 1)


def dated(session: Session, turn: Turn) -> str:
    """The turn with its date before it, for systems that have no field for a date."""
    time = session.time
    return f"({day(time)}, {time:%H:%M}) {turn}" if has_date(time) else str(turn)


def with_role(turn: Turn) -> str:
    """As "Ana (user): ...", for systems that have no field for a role."""
    if turn.role in (None, turn.speaker.lower()):
        return str(turn)
    return str(replace(turn, speaker=f"{turn.speaker} ({turn.role})"))


def when(time: datetime) -> str:
    """As " on 8 May 2023 at 13:56", or nothing where the dataset has no dates."""
    return f" on {day(time)} at {time:%H:%M}" if has_date(time) else ""


def until(end: datetime | None) -> str:
    """The words to put after a fact that stopped being true at ``end``."""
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
