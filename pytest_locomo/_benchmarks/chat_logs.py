"""A team's chat logs, in which each row is one session of one owner."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from .._inputs.nodes import Node
from .._inputs.rows import field_name
from .._notes import Note
from .._text import brief, counted
from . import assistant
from .chat_history import History

OWNER_FIELDS = (
    *("user_id", "userid", "owner_id", "owner", "customer_id", "client_id", "member_id"),
    *("account_id", "user", "customer", "username", "uid", "conversation_id", "conversation"),
)
TIME_FIELDS = (
    *("timestamp", "time", "datetime", "date_time", "created_at", "created", "create_time"),
    *("started_at", "start_time", "sent_at", "date", "ts"),
)
_SESSION_FIELDS = ("session_id", "thread_id", "chat_id", "conversation_id", "id")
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


@dataclass
class _Row:
    place: str
    moment: datetime
    ids: list[str]
    messages: list[tuple[int, str, str, str]]
    """For each one that was said: its place in the row, its role, its text and its own id."""


class Logs:
    def __init__(self, rows: Sequence[Node], owner_field: str | None) -> None:
        """``owner_field`` is what the questions call the owner, in case a row has several ids."""
        self._left_out: Counter[str] = Counter()
        self._repeats: list[str] = []
        self._rows: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            fields = _fields(row)
            if "messages" not in fields and "role" in fields:
                raise row.fail(
                    "this row is one message, but a row must be one session. Put each session's "
                    "messages in a list named 'messages'"
                )
            messages = row.field(fields, "messages").items()
            messages += _reply(fields, messages)
            self._rows[_owner(row, fields, owner_field)].append(self._row(row, fields, messages))

    @property
    def owners(self) -> list[str]:
        """In an order that does not depend on the rows', with "u2" before "u10"."""
        return sorted(self._rows, key=lambda o: (re.sub(r"\d+", lambda n: n[0].zfill(20), o), o))

    @property
    def notes(self) -> list[Note]:
        notes = assistant.warning(
            self._repeats,
            "row",
            "beginning with all the messages of the owner's row before, so that backends get them "
            "twice. If each request was logged, keep only a session's last",
        )
        if self._left_out:
            counts = ", ".join(
                counted(count, kind) for kind, count in sorted(self._left_out.items())
            )
            notes.append(
                Note.remark(
                    f"Backends get what the user and the assistant said. Left out: {counts}."
                )
            )
        return notes

    def history(self, owner: str) -> History:
        history = History()
        before: list[tuple[str, str]] = []
        for number, row in enumerate(sorted(self._rows[owner], key=lambda row: row.moment), 1):
            turns = []
            for place, role, text, own_id in row.messages:
                turns.append(assistant.turn(number, place, role, text))
                if own_id:
                    history.named.setdefault(own_id, []).append(turns[-1].id)
            if not turns:
                continue
            # The time on the owner's own clock, from which their "yesterday" counts.
            session = assistant.session(number, row.moment.replace(tzinfo=None), turns)
            history.sessions.append(session)
            history.spans.append((row.moment, row.moment))
            for own_id in dict.fromkeys(row.ids):
                history.named.setdefault(own_id, []).append(session.id)
            said = [(role, text) for _, role, text, _ in row.messages]
            if len(before) > 1 and said[: len(before)] == before:
                self._repeats.append(row.place)
            before = said
        return history

    def _row(self, row: Node, fields: dict[str, Node], messages: Sequence[Node]) -> _Row:
        parts = [_fields(message) for message in messages]
        times = (found[name] for found in (fields, *parts) for name in TIME_FIELDS if name in found)
        if (time := next(times, None)) is None:
            raise row.fail("add the missing 'timestamp', such as 2024-05-08 13:56")
        if time is fields.get("time") and "date" in fields and re.match(r"\d\d?:", time.text()):
            time = Node(f"{fields['date'].text()} {time.text()}", time.place)
        said = []
        for place, (message, found) in enumerate(zip(messages, parts, strict=True), 1):
            named = message.field(found, "role", "type")
            role = named.text().lower()
            if role in _UNSAID:
                self._left_out[_UNSAID[role]] += 1
            elif role not in _ROLES:
                raise named.fail(
                    f"unknown role {brief(role, 40)!r}. Use user, assistant, system or tool"
                )
            elif text := "\n".join(filter(None, self._texts(message, found))):
                own_id = found.get("id") or found.get("message_id")
                said.append((place, _ROLES[role], text, "".join(own_id.texts()) if own_id else ""))
        ids = [fields[name].text(may_be_empty=True) for name in _SESSION_FIELDS if name in fields]
        return _Row(row.place.removesuffix(": "), time.moment(), ids, said)

    def _texts(self, message: Node, fields: dict[str, Node]) -> Iterator[str]:
        calls = [fields[name] for name in ("tool_calls", "function_call") if name in fields]
        if any(call.value for call in calls):
            self._left_out["tool call"] += 1
        content = fields.get("content") or fields.get("refusal")
        if content is None:
            if "audio" in fields and (spoken := fields["audio"].fields().get("transcript")):
                yield spoken.text(may_be_empty=True)
            elif not calls and "content" not in map(field_name, message.value):
                raise message.fail("add the missing 'content'")
            return
        for part in content.items() if isinstance(content.value, list) else [content]:
            if not isinstance(part.value, dict):
                yield part.text(may_be_empty=True)
                continue
            found = part.fields()
            kind = found["type"].text().lower() if "type" in found else "text"
            if kind in _TEXT_PARTS:
                yield part.field(found, "text", "refusal").text(may_be_empty=True)
            else:
                self._left_out[_UNSAID.get(kind, "image or other attachment")] += 1


def _fields(node: Node) -> dict[str, Node]:
    """In any spelling, with those under "metadata"."""
    fields = node.fields(field_name)
    if (metadata := fields.get("metadata")) and isinstance(metadata.value, dict):
        return metadata.fields(field_name) | fields
    return fields


def _reply(fields: dict[str, Node], sent: Sequence[Node]) -> list[Node]:
    """A log of requests has the assistant's last message beside those that were sent."""
    node = fields.get("response") or fields.get("choices") or Node(None, "")
    match node.value:
        case {"choices": [{"message": dict(message)}, *_]} | [{"message": dict(message)}, *_]:
            pass
        case {"content": content} | str(content):
            message = {"content": content}
        case _:
            return []
    last = sent[-1].fields().get("content") if sent else None
    if last and last.value == message.get("content"):
        return []
    return [Node({"role": "assistant"} | message, node.place)]


def _owner(row: Node, fields: dict[str, Node], preferred: str | None) -> str:
    node = row.field(fields, *filter(None, (preferred, *OWNER_FIELDS)))
    if isinstance(node.value, dict):
        node = node.field(node.fields(), "id")
    if not node.text().isprintable():
        raise node.fail("the id is unprintable. Choose another")
    return node.text()
