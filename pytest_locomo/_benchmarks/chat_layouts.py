"""The layouts in which teams keep chat logs. Each is turned into threads of messages."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .._errors import SetupError
from .._inputs.dataset_file import DatasetFile
from .._inputs.nodes import Fields, Node, WrongShape
from .._inputs.rows import field_name, read_rows
from . import chat_exports

OWNER_FIELDS = (
    *("user_id", "userid", "owner_id", "owner", "customer_id", "client_id", "member_id"),
    *("account_id", "user", "customer", "username", "uid", "conversation_id", "conversation"),
)
TIME_FIELDS = (
    *("timestamp", "time", "datetime", "date_time", "created_at", "created", "create_time"),
    *("started_at", "start_time", "sent_at", "date", "ts"),
)
THREAD_FIELDS = ("messages", "mapping", "chat_messages")
PLACEHOLDERS = ("n/a", "n.a.", "#n/a", "none", "null", "nan", "-", "--", "\u2013", "\u2014")
"""What people and programs write in a cell that has no value."""
GOOD_ROW = (
    '{"user_id": "ana", "timestamp": "2024-05-08 13:56", '
    '"messages": [{"role": "user", "content": "Hello"}]}'
)
GOOD_TABLE = (
    "A table of logs has one message a row, as in ana,2024-05-08 13:56,user,Hello under the header "
    "user_id,timestamp,role,content."
)
_ROLE_FIELDS = ("role", "sender", "author", "speaker")
_CONTENT_FIELDS = ("content", "text", "message", "body")
_SESSION_FIELDS = ("session_id", "sessionid", "thread_id", "chat_id", "conversation_id")
_EXPORTS = {"mapping": chat_exports.chatgpt, "chat_messages": chat_exports.claude}
_ONLY_OWNER = "me"
_CLOCK = re.compile(r"\s*\d\d?:")


@dataclass
class Thread:
    layout: Literal["session", "export", "messages"]
    """Whether it is one row of a team's logs, one chat of an export, or many rows."""
    owner: str
    session_ids: list[str]
    row_ids: list[str]
    """In a log of each request, these name one request and not its session."""
    fields: Fields
    """The fields of its row. It is empty where each message is a row."""
    messages: list[Node | Fields]
    """In OpenAI's form, with a role and content."""


def fields_of(node: Node | Fields) -> Fields:
    """Its fields under their plain names, together with those inside its "metadata"."""
    if isinstance(node, Fields):
        return node
    fields = node.fields(field_name)
    if (metadata := fields.get("metadata")) and isinstance(metadata.value, dict):
        fields |= metadata.fields(field_name) | fields
    return fields


def time_of(fields: Fields) -> Node | None:
    time = next((fields[name] for name in TIME_FIELDS if name in fields), None)
    if time and time is fields.get("time") and "date" in fields and _CLOCK.match(str(time.value)):
        return Node(f"{fields['date'].value} {time.value}", time.place)
    return time


def rows_of(file: DatasetFile) -> list[Node]:
    if file.is_table:
        remedy = f"{GOOD_TABLE} If it holds your questions, name it with --locomo-questions."
        return [
            Node({k: v or None for k, v in row.fields.items()}, f"{row.where}: ")
            for row in read_rows(file.path, _ROLE_FIELDS, remedy)
        ]
    # An object such as {"data": [...]} holds the rows, but {"messages": [...]} is a row itself.
    known = {*THREAD_FIELDS, *OWNER_FIELDS, "metadata"}
    if isinstance(file.root.value, dict) and known.isdisjoint(map(field_name, file.keys)):
        return [file.root]
    if not file.rows:
        raise SetupError(f"{file.path} has no rows. Export it again.")
    return file.rows


def threads(rows: Iterable[Node], owner_field: str | None, left_out: Counter[str]) -> list[Thread]:
    """``owner_field`` is what the questions call the owner, in case a row has several ids."""
    names = (*filter(None, [owner_field]), *OWNER_FIELDS)
    found: list[Thread] = []
    own_rows: list[Fields] = []
    unread: list[Node] = []
    for row in rows:
        fields = fields_of(row) if isinstance(row.value, dict) else Fields(row)
        if not fields.keys().isdisjoint(_EXPORTS):
            found.append(_exported(fields, names, left_out))
        elif isinstance(fields.value("messages"), list) or _is_message(fields):
            own_rows.append(fields)
        else:
            unread.append(row)
    if unread and not found:
        raise unread[0].fail("this row is neither a message nor a list 'messages'", WrongShape)
    left_out["empty chat"] += len(unread)  # An export has such rows, with only a title.
    return found + list(_own_threads(own_rows, names))


def _exported(chat: Fields, names: Sequence[str], left_out: Counter[str]) -> Thread:
    # In an export, a conversation is one of many that the same person had.
    accounts = [n for n in (*names, "account") if n in chat and not n.startswith("conversation")]
    owner = _owner(chat[accounts[0]]) if accounts else _ONLY_OWNER
    messages = next(read(chat, left_out) for name, read in _EXPORTS.items() if name in chat)
    # Only the time is kept of the row, so that each file's JSON can be freed once it is read.
    time = time_of(chat)
    kept = Node({"timestamp": (time and time.value) or None}, chat.node.place).fields()
    return Thread(
        "export", owner, _ids(chat, *_SESSION_FIELDS, "id", "uuid"), [], kept, [*messages]
    )


def _own_threads(rows: Sequence[Fields], names: Sequence[str]) -> Iterator[Thread]:
    # One field names the owner in all rows. Otherwise a row with an empty user_id would be given
    # to its conversation_id, and be lost to its owner.
    name = next((name for name in names if any(name in row for row in rows)), "user_id")
    gathered: dict[tuple[str, ...], Thread] = {}
    for row in rows:
        owner, ids = _owner(row[name]), _ids(row, *_SESSION_FIELDS)
        if isinstance(row.value("messages"), list):
            yield Thread("session", owner, ids, _ids(row, "id"), row, [*row["messages"].items()])
            continue
        if (owner, *ids) not in gathered:
            gathered[owner, *ids] = Thread("messages", owner, ids, [], Fields(row.node), [])
        for ours, theirs in (("role", _ROLE_FIELDS), ("content", _CONTENT_FIELDS)):
            if node := next(filter(None, map(row.get, theirs)), None):
                row[ours] = node
        row.setdefault("content", Node("", row.node.place))
        gathered[owner, *ids].messages.append(row)
    yield from gathered.values()


def _is_message(row: Fields) -> bool:
    """Whether it has fields for a role and for content. They may be null, as in a tool call."""
    given = set(map(field_name, row.node.value)) if row else set()
    has_role = not (given | row.keys()).isdisjoint(_ROLE_FIELDS)
    return has_role and not given.isdisjoint(_CONTENT_FIELDS)


def _owner(node: Node) -> str:
    if isinstance(node.value, dict):
        node = node.fields().first("id", "uuid")
    owner = node.text()
    if not owner.isprintable() or owner.lower() in PLACEHOLDERS:
        raise node.fail(f"{owner!r} cannot be an owner's id. Give the owner, or delete the row")
    return owner


def _ids(fields: Fields, *names: str) -> list[str]:
    return [fields[name].text(may_be_empty=True) for name in names if name in fields]
