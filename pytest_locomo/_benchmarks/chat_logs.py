"""Reading a team's chat logs into each owner's sessions: what was said, by whom and when."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from hashlib import sha256

from .._errors import SetupError
from .._files import decode
from .._grading.forbidden import words
from .._inputs.dataset_file import DatasetFile
from .._inputs.dates import date_order, needs_order
from .._inputs.folders import is_folder
from .._inputs.nodes import Fields, Node, WrongShape
from .._inputs.rows import field_name
from .._notes import Note
from .._reasoning import without_reasoning
from .._text import brief, counted, digest
from . import assistant, chat_exports
from .chat_history import History
from .chat_layouts import GOOD_ROW, GOOD_TABLE, Thread, fields_of, rows_of, threads, time_of
from .chat_order import PAUSE, Logged, Message, are_reversed, without_repeats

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
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "voice_note")
_UNREAD_REPLIES = ("output", "outputs", "completion", "reply", "answer", "candidates")
_SEQUENCE_FIELDS = ("seq", "sequence", "turn", "turn_index", "turn_number", "message_index")
_REAL_YEARS = range(1971, 9999)  # Databases write the year 1, 1970 or 9999 for no time.
_GOOD_JSON = f"Each chat can be a row like {GOOD_ROW}, or each message a row with those fields."


@dataclass
class _Session:
    ids: list[str]
    start: datetime
    end: datetime
    skipped: int = 0
    """How many of its thread's messages came before it, so that its own are numbered from 1."""
    messages: list[Message] = field(default_factory=list)

    def is_apart_from(self, moment: datetime) -> bool:
        """Whether it is on another day and after a pause. A chat across midnight stays whole."""
        days = (moment.date(), moment.astimezone(self.start.tzinfo).date())
        paused = abs(moment - self.end) >= PAUSE or abs(moment - self.start).days > 0
        return paused and self.start.date() not in days


class Logs:
    def __init__(self, file: DatasetFile, owner_field: str | None) -> None:
        self._folder = str(file.path).removesuffix(file.path.name)
        self._left_out: Counter[str] = Counter()
        self._undated: list[str] = []
        """The places of the messages whose own time is no date."""
        self._sessions: dict[str, list[_Session]] = defaultdict(list)
        good = GOOD_TABLE if file.is_table else _GOOD_JSON
        try:
            self._threads = threads(self._rows(file), owner_field, self._left_out)
            for (owner, *_), rows in self._read_threads().items():
                for chat in without_repeats(rows, self._left_out):
                    self._sessions[owner] += _split(chat)
        except WrongShape as error:
            raise SetupError(
                f"{file.name} does not fit a known layout. {good} It differs at {error}"
            ) from None
        del self._threads
        if not self._sessions:
            raise SetupError(f"{file.path} has no chat with both text and a date. {good}")

    @property
    def owners(self) -> list[str]:
        """In an order that does not depend on the rows', with "u2" before "u10"."""
        return sorted(
            self._sessions, key=lambda o: (re.sub(r"\d+", lambda n: n[0].zfill(20), o), o)
        )

    @property
    def notes(self) -> list[Note]:
        problem = "dated as the one before, since its own time is not like 2024-05-08 13:56"
        notes = assistant.warning(self._undated, "message", problem)
        if left_out := sorted((+self._left_out).items()):
            counts = ", ".join(counted(count, kind) for kind, count in left_out)
            said = f"Backends get what the user and the assistant said. Left out: {counts}."
            notes.append(Note.remark(said))
        return notes

    def has_said(self, text: str) -> bool:
        """Whether any owner's chats hold these words."""
        return words(text) in self._words

    @cached_property
    def _words(self) -> str:
        sessions = (session for own in self._sessions.values() for session in own)
        return "\n".join(words(m.text) for session in sessions for m in session.messages)

    def history(self, owner: str) -> History:
        history = History()
        for number, found in enumerate(sorted(self._sessions[owner], key=lambda s: s.start), 1):
            turns = []
            for place, role, text, own_id, _ in found.messages:
                turns.append(assistant.turn(number, place - found.skipped, role, text))
                if own_id:
                    history.named.setdefault(own_id, []).append(turns[-1].id)
            # The time on the owner's own clock, from which their "yesterday" counts.
            session = assistant.session(number, found.start.replace(tzinfo=None), turns)
            history.sessions.append(session)
            history.spans.append((found.start, max(found.start, found.end)))
            for own_id in dict.fromkeys(found.ids):
                history.named.setdefault(own_id, []).append(session.id)
        return history

    def _rows(self, file: DatasetFile) -> Iterable[Node]:
        chat_exports.require_whole(file.path)
        if not is_folder(file.path):
            self.sha256 = file.sha256
            return rows_of(file)
        files = chat_exports.read_files(file.path)
        self.sha256 = digest([sha256(data).hexdigest() for data in files.values()])
        parsed = (Node.parse(decode(files.pop(path), path), path) for path in list(files))
        return (row for root in parsed for row in root.each())

    def _read_threads(self) -> dict[tuple[str, ...], list[Logged]]:
        """The threads, grouped by their owner and their session's ids."""
        found = defaultdict(list)
        for thread, messages in self._in_order():
            if logged := self._read(thread, messages):
                found[thread.owner, *thread.session_ids].append(logged)
        return found

    def _in_order(self) -> Iterator[tuple[Thread, list[Fields]]]:
        """Each thread with its messages. Only those that are rows of their own need sorting."""
        tables = []
        for thread in self._threads:
            messages = list(map(fields_of, thread.messages))
            if thread.layout == "messages":
                tables.append((thread, [(self._start(row), row) for row in messages]))
            else:
                yield thread, messages
        newest_first, ties_too = are_reversed(
            [[(time, _role(row)) for time, row in rows] for _, rows in tables]
        )
        for thread, rows in reversed(tables) if newest_first else tables:
            if ties_too:
                rows.reverse()
            rows.sort(key=lambda pair: (pair[0], _sequence(pair[1])))
            yield thread, [row for _, row in rows]

    def _read(self, thread: Thread, found: Sequence[Fields]) -> Logged | None:
        messages = [m for n, fields in enumerate(found, 1) if (m := self._message(n, fields))]
        sent = len(messages)
        last = messages[-1] if messages and messages[-1].role == "assistant" else None
        for n, item in enumerate(self._reply(thread.fields, answered=bool(last)), len(found) + 1):
            reply = self._message(n, fields_of(item))
            if reply and not (last and last.text == reply.text):
                messages.append(reply)
        if not messages:
            self._left_out["empty chat"] += 1
            return None
        # An undated chat in a team's logs is refused, but nobody can mend an export.
        if thread.layout == "export" and not any(map(time_of, (thread.fields, *found))):
            self._left_out["undated chat"] += 1
            return None
        start = self._start(thread.fields, *found)
        return Logged([*thread.session_ids, *thread.row_ids], start, messages, sent)

    def _start(self, *candidates: Fields) -> datetime:
        """The time of the first of these objects that has one."""
        if time := next(filter(None, map(time_of, candidates)), None):
            return self._moment(time)
        return self._moment(candidates[0]["timestamp"])

    def _moment(self, time: Node) -> datetime:
        return time.moment(self._date_order if needs_order(time.value) else None)

    @cached_property
    def _date_order(self) -> str | None:
        rows = (row for t in self._threads for row in (t.fields, *map(fields_of, t.messages)))
        return date_order(time.value for time in map(time_of, rows) if time)

    def _message(self, place: int, fields: Fields) -> Message | None:
        named = fields.first("role", "type")
        role = named.text().lower()
        if role in _UNSAID or ("role" not in fields and role not in (*_ROLES, "message")):
            self._left_out[_UNSAID.get(role) or f"{brief(role, 40)!r} item"] += 1
            return None
        if role not in _ROLES:
            raise named.fail(
                f"unknown role {brief(role, 40)!r}. Use user, assistant, system or tool",
                WrongShape,
            )
        text = logged = chat_exports.without_markers("\n".join(filter(None, self._texts(fields))))
        if _ROLES[role] == "assistant":
            text = without_reasoning(logged)
            if text != logged or "reasoning_content" in fields:
                self._left_out["reasoning step"] += 1
        if not text:
            return None
        time, moment = time_of(fields), None
        try:
            moment = self._moment(time) if time else None
        except SetupError:
            if time and needs_order(time.value):
                raise
            self._undated.append(fields.node.place.removeprefix(self._folder).removesuffix(": "))
        if moment and moment.year not in _REAL_YEARS:
            moment = None
        own_id = "".join(fields.texts("id" if "id" in fields else "message_id"))
        return Message(place, _ROLES[role], text, own_id, moment)

    def _texts(self, fields: Fields) -> Iterator[str]:
        calls = [fields[name] for name in ("tool_calls", "function_call") if name in fields]
        if any(call.value for call in calls):
            self._left_out["tool call"] += 1
        content = fields.get("content") or fields.get("refusal")
        if content is None:
            if "audio" in fields and (spoken := fields["audio"].fields().get("transcript")):
                yield spoken.text(may_be_empty=True)
            elif not calls and "content" not in map(field_name, fields.node.value):
                raise fields.node.fail("add the missing 'content'", WrongShape)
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
                self._left_out[_UNSAID.get(kind, chat_exports.ATTACHMENT)] += 1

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
            case {"error": error} if error:
                self._left_out["failed request"] += 1
                return []
        others = [] if answered else [fields[name] for name in _UNREAD_REPLIES if name in fields]
        if unread := [each for each in (node, *others) if each.value]:
            raise unread[0].fail(
                "this reply cannot be read. Put its text in the row's 'response'", WrongShape
            )
        return []


def _role(row: Fields) -> str | None:
    return _ROLES.get(str(row.value("role")).strip().lower())


def _sequence(row: Fields) -> int:
    """The message's number, if the table has a column for it."""
    numbers = (str(row[name].value) for name in _SEQUENCE_FIELDS if name in row)
    return next((int(n) for n in numbers if re.fullmatch(r"\d{1,18}", n)), 0)


def _split(chat: Logged) -> list[_Session]:
    """A thread is one session, unless its messages' own times lie on several days."""
    sessions = [_Session(chat.ids, chat.start, chat.start)]
    for message in chat.messages:
        if (moment := message.moment) and sessions[-1].is_apart_from(moment):
            if sessions[-1].messages:
                sessions.append(_Session(chat.ids, moment, moment, message.place - 1))
            sessions[-1].start = moment
        sessions[-1].end = moment or sessions[-1].end
        sessions[-1].messages.append(message)
    return sessions
