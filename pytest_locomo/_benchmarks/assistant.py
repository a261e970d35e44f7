"""What the datasets of chats between a user and an assistant share."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime

from .._inputs.nodes import TEXT_LIMIT, Node, clean
from .._model import Conversation, Question, Session, Turn, marking
from .._notes import Note
from .._text import brief, counted, digest

SPEAKERS = {"user": "User", "assistant": "Assistant"}
"""The speaker's name for each role."""


def turn(session: int, place: int, role: str, text: str) -> Turn:
    """Ids are made by counting, as LoCoMo's are, since a dataset's own can reveal the evidence."""
    return Turn(f"D{session}:{place}", SPEAKERS[role], text, role=role)


def session(number: int, time: datetime, turns: Iterable[Turn]) -> Session:
    return Session(f"session_{number}", time, tuple(turns))


def conversation(identifier: str, sessions: Iterable[Session], index: int) -> Conversation:
    spoken = tuple(session for session in sessions if session.turns)
    return Conversation(identifier, tuple(SPEAKERS.values()), spoken, index)


def role_and_text(message: Node) -> tuple[str, str]:
    match message.value:
        case {"role": "user" | "assistant" as role, "content": str(text)} if (
            len(text) <= TEXT_LIMIT
        ):
            return role, clean(text)  # A shortcut, since LongMemEval has millions of messages.
    fields = message.fields()
    if (role := fields["role"].text()).lower() not in SPEAKERS:
        raise fields["role"].fail(f"unknown role {brief(role, 40)!r}. Use user or assistant")
    return role.lower(), fields["content"].text(may_be_empty=True)


def content_hash(chat: Conversation) -> str:
    found = hashlib.sha256(chat.id.encode())
    for each in chat.sessions:
        turns = "".join(f"\0{turn.id}\0{turn.role}\0{turn.text}" for turn in each.turns)
        found.update(f"\0{each.time}{turns}".encode())
    return found.hexdigest()


def fingerprint(content_hashes: Sequence[str], questions: Iterable[Question]) -> str:
    # Baselines store this, so it names its fields: a new attribute must not change it.
    asked = [
        (q.id, q.text, q.gold, q.evidence, q.time, marking(q).items, marking(q).sessions)
        + ((q.after, q.forbidden) if q.after or q.forbidden else ())
        for q in questions
    ]
    return digest([content_hashes, sorted(asked)])[:16]


def warning(places: Sequence[str], noun: str, problem: str) -> list[Note]:
    """A note such as "2 questions with no answer (first: line 4)", if there are any places."""
    if not places:
        return []
    sentence = f"{counted(len(places), noun)} {problem} (first: {brief(places[0], 120)})."
    return [Note.warning("check the data", sentence)]
