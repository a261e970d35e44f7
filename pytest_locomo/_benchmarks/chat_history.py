"""One owner's sessions, and the places in them that a question can name."""

import re
from bisect import bisect
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cached_property
from itertools import accumulate

from .._grading.forbidden import words
from .._inputs.dates import parse_moment
from .._inputs.nodes import Node
from .._model import Session
from .._text import brief

_ZONE_OR_UNIX_TIME = re.compile(r":\d\d(\.\d+)?\s*(Z|UTC|GMT|[+-]\d)|^(\d{10}|\d{13})\b", re.I)


@dataclass
class History:
    sessions: list[Session] = field(default_factory=list)
    spans: list[tuple[datetime, datetime]] = field(default_factory=list)
    """The first and the last moment of each session, with their zones."""
    named: dict[str, list[str]] = field(default_factory=dict)
    """The turns or sessions that bear each of the logs' own ids."""

    @cached_property
    def places(self) -> dict[str, int]:
        """For our id of each session and turn, the session's place in ``sessions``."""
        return {
            key: place
            for place, session in enumerate(self.sessions)
            for key in (session.id, *(turn.id for turn in session.turns))
        }

    @cached_property
    def texts(self) -> dict[str, str]:
        """The ``words`` of each message, with the id of the turn that first says it."""
        turns = [turn for session in self.sessions for turn in session.turns]
        return {words(turn.text): turn.id for turn in reversed(turns)}

    def is_session(self, key: str) -> bool:
        return self.sessions[self.places[key]].id == key

    def trace(self, cited: str, last: int) -> list[str]:
        """What one piece of evidence names: by the logs' own id, by ours, or by a quote.

        A quote is looked for up to the session at the place ``last``, and only then beyond it.
        """
        cited = cited.strip(" \t\r[]\"'\u201c\u201d")
        if len(found := self._ids(cited)) == 1:
            return found
        if not (quote := words(cited)).strip() or quote.strip().isdigit():
            return []
        if quote in self.texts and self.places[self.texts[quote]] <= last:
            return [self.texts[quote]]
        holders = {text: key for text, key in self.texts.items() if quote in text}
        holders = {t: key for t, key in holders.items() if self.places[key] <= last} or holders
        return list(holders.values()) if len(holders) == 1 else []

    def last_seen(self, after: Node, date_order: str | None) -> int:
        """The place of the session that a question's ``after`` names, by an id or by a date."""
        text = after.text()
        if keys := self._ids(text) or self._ids(text.removesuffix(".0")):
            if last := [self.places[key] for key in keys if self.is_session(key)]:
                return last[-1]
            session = self.sessions[self.places[keys[0]]].id
            raise after.fail(f"{brief(text, 60)!r} is a message. Name its session, {session}")
        try:
            moment = parse_moment(after.value, date_order)
        except ValueError as error:
            raise after.fail(
                f"{error}, or name one of this owner's sessions: an id from the logs, or "
                f"{self.sessions[0].id} to {self.sessions[-1].id}"
            ) from None
        return self._last_by(moment, after)

    def _last_by(self, moment: datetime, after: Node) -> int:
        text = after.text()
        is_zoned = bool(_ZONE_OR_UNIX_TIME.search(text))
        moment = moment if is_zoned else moment.replace(tzinfo=None)
        day_end = end_of(moment)
        later = bisect(self._ends[is_zoned], moment if ":" in text else day_end)
        start = later < len(self.spans) and (
            self.spans[later][0] if is_zoned else self.sessions[later].time
        )
        if start and start <= day_end:
            # Exports write a date with 00:00 too, so midnight may mean the day's start or its end.
            raise after.fail(
                f"it is unclear whether {text} includes {self.sessions[later].id}, which began "
                f"at {self.sessions[later].time}. Name a session instead"
            )
        if not later:
            raise after.fail(
                f"{text} is before this owner's first session, at {self.sessions[0].time}. "
                "Give a later date"
            )
        return later - 1

    @cached_property
    def _ends(self) -> dict[bool, list[datetime]]:
        """The latest end up to each session: with its zone (True), or in local time (False)."""
        ends = [end for _, end in self.spans]
        clock = (end.replace(tzinfo=None) for end in ends)
        return {True: list(accumulate(ends, max)), False: list(accumulate(clock, max))}

    def _ids(self, name: str) -> list[str]:
        """Our ids for an id from the logs, or for one of our own in any letter case.

        A thread's id gives all its sessions. An id that several messages share is ignored.
        """
        keys = self.named.get(name, [])
        if len(keys) == 1 or (keys and all(map(self.is_session, keys))):
            return keys
        return [key for key in (name.lower(), name.upper()) if key in self.places][:1]


def end_of(moment: datetime) -> datetime:
    """A date without a time is read as midnight, but stands for its whole day."""
    if moment.time() != time.min:
        return moment
    return datetime.combine(moment, time.max, moment.tzinfo)
