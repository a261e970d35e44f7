"""A conversation as the short, dated files that Cognee's makers ingest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pytest_locomo import Session, Turn

from .._common.turns import has_date, short_turns, when, with_role

# Cognee cuts a file of over 4,096 tokens into chunks, and only the first has the heading.
_MOST_BYTES = 8000


class Origin(BaseModel):
    """Where a file comes from. Cognee keeps it beside the file, and shows it to no model."""

    version: Literal[1] = 1
    session: int | None = None
    time: datetime | None = None
    turns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    origin: Origin


def passages(
    names: Sequence[str], sessions: Mapping[int, Session], size: int, earlier: int
) -> Iterator[Document]:
    """An overview, then each of the numbered sessions in windows of ``size`` turns."""
    speakers = " and ".join(names)
    dates = (f"Session {n} was{when(s.time)}." for n, s in sessions.items() if has_date(s.time))
    name, kind = (f"overview_{earlier}", "more sessions") if earlier else ("overview", "sessions")
    if not sessions:
        name = "no_sessions"  # Cognee refuses a later file of the same name.
    overview = "\n".join([f"{speakers} talked in {len(sessions)} {kind}.", *dates])
    yield Document(name, overview, Origin())
    for number, session in sessions.items():
        for part, turns in enumerate(_windows(session, size), 1):
            heading = f"Session {number}, part {part}, between {speakers}{when(session.time)}."
            ids = tuple(dict.fromkeys(turn.id for turn in turns))
            origin = Origin(session=number, time=session.time, turns=ids)
            text = "\n".join([heading, *map(with_role, turns)])
            yield Document(f"session_{number}_part_{part}", text, origin)


def _windows(session: Session, size: int) -> list[list[Turn]]:
    windows: list[list[Turn]] = []
    turns = short_turns(session)
    for turn in turns:
        # A session's last turn joins the window before it, since alone it says little.
        room = size + (turn is turns[-1] and size > 1)
        if windows and len(windows[-1]) < room and _bytes([*windows[-1], turn]) <= _MOST_BYTES:
            windows[-1].append(turn)
        else:
            windows.append([turn])
    return windows


def _bytes(turns: list[Turn]) -> int:
    return sum(len(with_role(turn).encode()) + 1 for turn in turns)
