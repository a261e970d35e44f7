"""A team's chat logs, as each owner's sessions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from .._errors import SetupError
from .._inputs.dataset_file import DatasetFile
from .._inputs.nodes import Fields, Node
from .._inputs.rows import field_name
from .._notes import Note
from .._reasoning import without_reasoning
from .._text import brief, counted
from . import assistant
from .chat_history import History
from .chat_layouts import Thread, fields_of, threads

TIME_FIELDS = (
    *("timestamp", "time", "datetime", "date_time", "created_at", "created", "create_time"),
    *("started_at", "start_time", "sent_at", "date", "ts"),
)
_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "agent", "model"), "assistant"),
}
_UNSAID = {
    **dict.fromkeys(("system", "developer"), "system message"),
    **dict.fromkeys(("tool", "function", "tool_result", "function_call_output"), "tool result"),
    **dict.fromkeys(("tool_use", "tool_call", "function_call"), "tool call"),
    **dict.fromkeys(("thinking", "redacted_thinking", "reasoning"), "reasoning step"),
}
"""What is left out, by a message's role or by the type of an item or a part."""
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_UNREAD_REPLIES = ("output", "outputs", "completion", "reply", "answer", "candidates")
_CLOCK = re.compile(r"\s*\d\d?:")
_REAL_YEARS = range(1971, 9999)  # Databases write the year 1, 1970 or 9999 for no time.
_PAUSE = timedelta(hours=1)
_DOUBTS = {
    "row": "beginning with all the messages of the owner's row before, so that backends get them "
    "twice. If each request was logged, keep only a session's last",
    "logged answer": "left out, in a shape that is not read. Add each to its row's 'messages', "
    "with the role 'assistant'",
    "message": "dated as the one before, since its own time cannot be read. "
    "Write it like 2024-05-08 13:56",
}
"""The warnings, by what they count."""


class _Message(NamedTuple):
    place: int
    """Its number in its thread, counting the messages that were left out."""
    role: str
    text: str
    id: str
    moment: datetime | None


@dataclass
class _Session:
    thread: str
    """Where its thread stands in the file."""
    ids: list[str]
    start: datetime
    end: datetime
    skipped: int = 0
    """The places that the earlier sessions of its thread take up."""
    messages: list[_Message] = field(default_factory=list)

    def is_apart_from(self, moment: datetime) -> bool:
        """Whether it is on another day and after a pause. A chat across midnight stays whole."""
        days = (moment.date(), moment.astimezone(self.start.tzinfo).date())
        paused = abs(moment - self.end) >= _PAUSE or abs(moment - self.start).days > 0
        return paused and self.start.date() not in days


class Logs:
    def __init__(self, file: DatasetFile, owner_field: str | None) -> None:
        self._folder = str(file.path).removesuffix(file.path.name)
        self._left_out: Counter[str] = Counter()
        self._doubts: dict[str, list[str]] = defaultdict(list)
        self._sessions: dict[str, list[_Session]] = defaultdict(list)
        for thread in threads(file, owner_field, self._left_out):
            self._sessions[thread.owner] += self._split(thread)

    @property
    def owners(self) -> list[str]:
        """In an order that does not depend on the rows', with "u2" before "u10"."""
        return sorted(
            self._sessions, key=lambda o: (re.sub(r"\d+", lambda n: n[0].zfill(20), o), o)
        )

    @property
    def notes(self) -> list[Note]:
        notes = [
            note
            for noun, problem in _DOUBTS.items()
            for note in assistant.warning(self._doubts[noun], noun, problem)
        ]
        if left_out := sorted((+self._left_out).items()):
            counts = ", ".join(counted(count, kind) for kind, count in left_out)
            said = f"Backends get what the user and the assistant said. Left out: {counts}."
            notes.append(Note.remark(said))
        return notes

    def history(self, owner: str) -> History:
        history = History()
        before: list[tuple[str, str]] = []
        for number, found in enumerate(sorted(self._sessions[owner], key=lambda s: s.start), 1):
            turns = []
            for place, role, text, own_id, _ in found.messages:
                turns.append(assistant.turn(number, place - found.skipped, role, text))
                if own_id:
                    history.named.setdefault(own_id, []).append(turns[-1].id)
            if not turns:
                continue
            # The time on the owner's own clock, from which their "yesterday" counts.
            session = assistant.session(number, found.start.replace(tzinfo=None), turns)
            history.sessions.append(session)
            history.spans.append((found.start, max(found.start, found.end)))
            for own_id in dict.fromkeys(found.ids):
                history.named.setdefault(own_id, []).append(session.id)
            said = [(message.role, message.text) for message in found.messages]
            if len(before) > 1 and said[: len(before)] == before:
                self._doubt("row", found.thread)
            before = said
        return history

    def _split(self, thread: Thread) -> list[_Session]:
        """A thread is one session, unless its messages' own times lie on several days."""
        found = list(map(fields_of, thread.messages))
        if not thread.fields:  # Rows of single messages come in any order.
            moments = list(map(_moment, found))
            order = range(len(found))[:: -1 if moments[0] > moments[-1] else 1]
            found = [found[n] for n in sorted(order, key=moments.__getitem__)]
        start = _moment(thread.fields, *found)
        messages = [m for n, fields in enumerate(found, 1) if (m := self._message(n, fields))]
        last = messages[-1] if messages and messages[-1].role == "assistant" else None
        for n, item in enumerate(self._reply(thread.fields, answered=bool(last)), len(found) + 1):
            reply = self._message(n, fields_of(item))
            if reply and not (last and last.text == reply.text):
                messages.append(reply)
        place = thread.fields.node.place
        sessions = [_Session(place, thread.ids, start, start)]
        for message in messages:
            if (moment := message.moment) and sessions[-1].is_apart_from(moment):
                if sessions[-1].messages:
                    sessions.append(_Session(place, thread.ids, moment, moment, message.place - 1))
                sessions[-1].start = moment
            sessions[-1].end = moment or sessions[-1].end
            sessions[-1].messages.append(message)
        return sessions

    def _message(self, place: int, fields: Fields) -> _Message | None:
        named = fields.first("role", "type")
        role = named.text().lower()
        if role in _UNSAID or ("role" not in fields and role not in (*_ROLES, "message")):
            self._left_out[_UNSAID.get(role) or f"{brief(role, 40)!r} item"] += 1
            return None
        if role not in _ROLES:
            raise named.fail(
                f"unknown role {brief(role, 40)!r}. Use user, assistant, system or tool"
            )
        text = logged = "\n".join(filter(None, self._texts(fields)))
        if _ROLES[role] == "assistant":
            text = without_reasoning(logged)
            self._left_out["reasoning step"] += text != logged or "reasoning_content" in fields
        if not text:
            return None
        time, moment = _time(fields), None
        try:
            moment = time.moment() if time else None
        except SetupError:
            self._doubt("message", fields.node.place)
        if moment and moment.year not in _REAL_YEARS:
            moment = None
        own_id = "".join(fields.texts("id" if "id" in fields else "message_id"))
        return _Message(place, _ROLES[role], text, own_id, moment)

    def _texts(self, fields: Fields) -> Iterator[str]:
        calls = [fields[name] for name in ("tool_calls", "function_call") if name in fields]
        if any(call.value for call in calls):
            self._left_out["tool call"] += 1
        content = fields.get("content") or fields.get("refusal")
        if content is None:
            if "audio" in fields and (spoken := fields["audio"].fields().get("transcript")):
                yield spoken.text(may_be_empty=True)
            elif not calls and "content" not in map(field_name, fields.node.value):
                raise fields.node.fail("add the missing 'content'")
            return
        for part in content.each():
            if not isinstance(part.value, dict):
                yield part.text(may_be_empty=True)
                continue
            found = part.fields()
            kind = found["type"].text().lower() if "type" in found else "text"
            if kind in _TEXT_PARTS:
                yield found.first("text", "refusal").text(may_be_empty=True)
            else:
                self._left_out[_UNSAID.get(kind, "image or other attachment")] += 1

    def _reply(self, fields: Fields, *, answered: bool) -> list[Node]:
        """A log of requests has the assistant's last message beside those that were sent."""
        node = fields.get("response") or fields.get("choices") or Node(None, "")
        match node.value:
            case {"choices": [{"message": dict(message)}, *_]} | [{"message": dict(message)}, *_]:
                return [Node({"role": "assistant"} | message, node.place)]
            case {"content": content} | str(content):
                return [Node({"role": "assistant", "content": content}, node.place)]
            case {"output": [{"type": _}, *_] as items}:  # OpenAI's Responses API.
                return Node(items, f"{node.place}.output").items()
        others = [] if answered else [fields[name] for name in _UNREAD_REPLIES if name in fields]
        if unread := [each for each in (node, *others) if each.value]:
            self._doubt("logged answer", unread[0].place)
        return []

    def _doubt(self, noun: str, place: str) -> None:
        self._doubts[noun].append(place.removeprefix(self._folder).removesuffix(": "))


def _time(fields: Fields) -> Node | None:
    time = next((fields[name] for name in TIME_FIELDS if name in fields), None)
    if time and time is fields.get("time") and "date" in fields and _CLOCK.match(str(time.value)):
        return Node(f"{fields['date'].value} {time.value}", time.place)
    return time


def _moment(*candidates: Fields) -> datetime:
    """The timestamp of the first of these objects that has one."""
    if time := next(filter(None, map(_time, candidates)), None):
        return time.moment()
    raise candidates[0].node.fail("add the missing 'timestamp', such as 2024-05-08 13:56")
