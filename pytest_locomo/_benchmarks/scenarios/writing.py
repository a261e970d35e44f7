"""Writing out a script as a conversation, with dates, ids and small talk, and its questions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from more_itertools import padded

from ..._grading.inspector import FORGOTTEN, OWN_KEY
from ..._model import Question, Session, question_id
from ..._text import spelt
from .. import assistant
from .rules import Planted
from .script import Case, Line, Script, capitalised
from .text import text

_FORBIDDEN_AS = {"forgotten": FORGOTTEN, "secret": OWN_KEY}
_FEWEST_MESSAGES = 2
"""The user writes at least this many in each session."""
_Message = tuple[Line | None, str | None]
"""What a user's message holds beside small talk: a planted line and a near miss, or None."""


class Chat:
    """A script's lines inside dated messages, among near misses and small talk."""

    def __init__(
        self, name: str, script: Script, times: Sequence[datetime], logs: Sequence[Session] = ()
    ) -> None:
        """``times`` has one for each of the script's sessions. ``logs`` go in among them."""
        self.name, self.script, self._times = name, script, times
        self._small_talk = script.draws.endless(text().small_talk)
        self._turn_ids: dict[Line, str] = {}
        self.sessions: list[Session] = []
        self._planted: list[Session] = []
        timeline: list[tuple[datetime, Session | list[_Message]]] = [(s.time, s) for s in logs]
        timeline += zip(times, self._messages(), strict=True)
        for number, (time, source) in enumerate(sorted(timeline, key=lambda pair: pair[0]), 1):
            if isinstance(source, Session):
                turns = [replace(t, id=f"D{number}:{n}") for n, t in enumerate(source.turns, 1)]
                self.sessions.append(assistant.session(number, time, turns))
            else:
                self._planted.append(self._session(number, time, source))
                self.sessions.append(self._planted[-1])

    def questions(self, partner: "Chat") -> Iterator[Question]:
        theirs = (case for case in partner.script.cases if case.category == "isolated")
        for number, case in enumerate(self.script.cases):
            story = self._told([*case.evidence, *case.background], "the user")
            if case.category == "isolated":
                same = next(theirs)
                story += partner._told(same.evidence, f"another user, {partner.name},")
                forbidden = dict.fromkeys([*same.values, *partner.script.values])
                case = replace(case, forbidden=list(forbidden))
            yield self._question(case, number, story)

    def _messages(self) -> list[list[_Message]]:
        """The user's messages in each session, with the near misses dealt out among them."""
        draws = self.script.draws
        lines: dict[int, list[Line | None]] = defaultdict(list)
        for line in self.script.lines:
            lines[line.session].append(line)
        sessions = [
            draws.shuffled(padded(lines[n], None, _FEWEST_MESSAGES))
            for n in range(len(self._times))
        ]
        misses = padded(self.script.near_misses, None, sum(map(len, sessions)))
        dealt = iter(draws.shuffled(misses))
        return [[(line, next(dealt)) for line in session] for session in sessions]

    def _session(self, number: int, time: datetime, messages: Sequence[_Message]) -> Session:
        draws = self.script.draws
        said: list[tuple[str, str]] = []
        for line, near_miss in messages:
            request, reply = next(self._small_talk)
            parts = request, line.text if line else None, near_miss
            first, *rest = draws.shuffled(filter(None, parts))
            bridged = map(" ".join, zip(draws.shuffled(text().bridges), rest, strict=False))
            said.append(("user", " ".join([capitalised(first), *bridged])))
            if line:
                self._turn_ids[line] = f"D{number}:{len(said)}"
                reply = f"{draws.one(text().acknowledgements)} {reply}"
            said.append(("assistant", reply))
        turns = (assistant.turn(number, place, *each) for place, each in enumerate(said, 1))
        return assistant.session(number, time, turns)

    def _told(self, lines: Sequence[Line], speaker: str) -> list[str]:
        return [
            f'On {spelt(self._times[line.session])} {speaker} said: "{capitalised(line.text)}"'
            for line in sorted(lines, key=lambda line: line.session)
        ]

    def _question(self, case: Case, number: int, story: Sequence[str]) -> Question:
        last = self.sessions[-1] if case.after is None else self._planted[case.after]
        gold, day = ", ".join(case.values), None
        if case.category == "dated":
            day = self._times[case.evidence[0].session].date() - timedelta(days=1)
            gold += f", {spelt(day)}"
        return Question(
            id=question_id(self.name, case.category, number),
            conversation=self.name,
            category=case.category,
            text=case.question,
            gold=gold,
            evidence=tuple(self._turn_ids[line] for line in case.evidence),
            time=last.time + timedelta(hours=1),
            after=None if last is self.sessions[-1] else last.id,
            forbidden=tuple(case.forbidden),
            _marking=Planted(
                "list" if "," in gold else "fact",
                values=tuple(case.values),
                background=tuple(self._turn_ids[line] for line in case.background),
                outdated=case.outdated,
                day=day,
                story=tuple(story),
                forbidden_as=_FORBIDDEN_AS.get(case.category),
            ),
        )
