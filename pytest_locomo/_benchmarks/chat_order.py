"""Putting logged messages back in the order in which they were said, and each only once.

A table of messages may be newest first, and may give several rows one time. A log of each request
repeats the earlier messages in every row.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

PAUSE = timedelta(hours=1)


class Message(NamedTuple):
    place: int
    """Its number in its thread, counting the messages that were left out."""
    role: str
    text: str
    id: str
    moment: datetime | None


@dataclass
class Logged:
    """A thread, once its messages have been read."""

    ids: list[str]
    """What the logs call it."""
    start: datetime
    messages: list[Message]
    sent: int
    """How many of the messages were sent to the model. The others are the row's response."""


def are_reversed(threads: Sequence[Sequence[tuple[datetime, str | None]]]) -> tuple[bool, bool]:
    """Whether a table is newest first, and whether rows with one time are so too.

    Each thread is given as its rows' times and roles, in the file's order. A database that sorts by
    time may leave equal times in either order, so the roles decide: a reply follows its question.
    """
    within = sum(_falls([time for time, _ in thread]) for thread in threads)
    newest_first = (within or _falls([thread[0][0] for thread in threads])) > 0
    ends: Counter[tuple[str | None, str | None]] = Counter()
    for thread in threads:
        for _, tied in groupby(thread, lambda row: row[0]):
            if roles := [role for _, role in tied if role]:
                ends[roles[0], roles[-1]] += 1
    replies_first = ends["assistant", "user"] - ends["user", "assistant"]
    return newest_first, newest_first and (replies_first or within) > 0


def _falls(times: Sequence[datetime]) -> int:
    """How many more steps go back in time than forward."""
    return sum(1 if one > after else -1 for one, after in pairwise(times) if one != after)


def without_repeats(rows: Sequence[Logged], left_out: Counter[str]) -> list[Logged]:
    """Join the rows of a log of requests into chats, with each message once.

    A row continues an earlier one if it begins with all of that row's messages, or its last few.
    The rows are one owner's, and have the same session id or none.
    """
    chats: list[Logged] = []
    # By a row's last two messages: all its messages, the row, and the chat that it is part of.
    endings: dict[
        tuple[tuple[str, str], ...], tuple[Sequence[tuple[str, str]], Logged, Logged]
    ] = {}
    previous = None
    for row in sorted(rows, key=lambda row: (row.start, len(row.messages))):
        said = tuple((message.role, message.text) for message in row.messages)
        for count in range(len(said), 0, -1):
            if ending := endings.get(said[max(count - 2, 0) : count]):
                before, earlier, chat = ending
                if before[-count:] == said[:count] and _repeats(row, count, earlier, previous):
                    _append(chat, row, count)
                    left_out["repeated message"] += count
                    break
        else:
            chats.append(chat := Logged(row.ids, row.start, list(row.messages), row.sent))
        # The next request may not repeat the response, for example if it is a retry.
        for part in (said[: row.sent], said):
            endings[part[-2:]] = part, row, chat
        previous = row
    return chats


def _repeats(row: Logged, count: int, earlier: Logged, previous: Logged | None) -> bool:
    """Whether the row's first messages are copies, and not the same words said a second time."""
    is_soon = row.start - earlier.start < PAUSE
    if count >= row.sent:  # It sends nothing new, so it is a copy only if it is a retry.
        return is_soon and earlier is previous
    return is_soon or count > 1


def _append(chat: Logged, row: Logged, repeated: int) -> None:
    shift = chat.messages[-1].place - row.messages[repeated - 1].place
    chat.messages += (
        message._replace(place=message.place + shift, moment=message.moment or row.start)
        for message in row.messages[repeated:]
    )
    # An id that the rows do not share belongs to one request, and not to the chat.
    chat.ids = [key for key in chat.ids if key in row.ids]
