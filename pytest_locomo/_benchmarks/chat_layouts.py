"""The layouts in which teams keep chat logs. Each is turned into threads of messages."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import SetupError
from .._inputs.dataset_file import DatasetFile
from .._inputs.nodes import Fields, Node
from .._inputs.rows import field_name, read_rows

OWNER_FIELDS = (
    *("user_id", "userid", "owner_id", "owner", "customer_id", "client_id", "member_id"),
    *("account_id", "user", "customer", "username", "uid", "conversation_id", "conversation"),
)
THREAD_FIELDS = ("messages", "mapping", "chat_messages")
ROLE_FIELDS = ("role", "sender", "author", "speaker")
_CONTENT_FIELDS = ("content", "text", "message", "body")
_SESSION_FIELDS = ("session_id", "thread_id", "chat_id", "conversation_id")
_ONLY_OWNER = "me"
_GOOD_ROW = (
    '{"user_id": "ana", "timestamp": "2024-05-08 13:56", '
    '"messages": [{"role": "user", "content": "Hello"}]}'
)
_GOOD_TABLE = (
    "A table of logs has one message a row, as in ana,2024-05-08 13:56,user,Hello under the header "
    "user_id,timestamp,role,content. If it holds your questions, name it with --locomo-questions."
)
_CHATGPT_REASONING = ("thoughts", "reasoning_recap")


@dataclass
class Thread:
    owner: str
    ids: list[str]
    """What the logs call it."""
    fields: Fields
    """The fields of its row. It is empty where each message is a row."""
    messages: list[Node]
    """In OpenAI's form, with a role and content."""


def fields_of(node: Node) -> Fields:
    """Its fields under their plain names, together with those inside its "metadata"."""
    fields = node.fields(field_name)
    if (metadata := fields.get("metadata")) and isinstance(metadata.value, dict):
        fields |= metadata.fields(field_name) | fields
    return fields


def threads(file: DatasetFile, owner_field: str | None, left_out: Counter[str]) -> Iterator[Thread]:
    """``owner_field`` is what the questions call the owner, in case a row has several ids."""
    names = (*filter(None, [owner_field]), *OWNER_FIELDS)
    # In an export, a conversation is one of many that the same person had.
    accounts = (*(name for name in names if not name.startswith("conversation")), "account")
    gathered: dict[tuple[str, ...], Thread] = {}
    for row in _rows(file):
        fields = fields_of(row) if isinstance(row.value, dict) else Fields(row)
        if isinstance(fields.value("messages"), list):
            ids, messages = _ids(fields, "id"), fields["messages"].items()
            yield Thread(_owner(fields, names), ids, fields, messages)
        elif "mapping" in fields or "chat_messages" in fields:
            read = _chatgpt if "mapping" in fields else _claude
            is_named = not fields.keys().isdisjoint(accounts)
            owner = _owner(fields, accounts) if is_named else _ONLY_OWNER
            yield Thread(owner, _ids(fields, "id", "uuid"), fields, read(fields, left_out))
        elif message := _lone_message(row, fields):
            owner, ids = _owner(fields, names), _ids(fields)
            thread = gathered.setdefault((owner, *ids), Thread(owner, ids, Fields(row), []))
            thread.messages.append(message)
        else:
            lacks = "no 'content'" if "role" in fields else "no list 'messages', and no 'role'"
            raise row.fail(
                f"this row has {lacks}. Write each session as a row like {_GOOD_ROW}, or each "
                "message as a row with user_id, timestamp, role and content. ChatGPT's and "
                "Claude's conversations.json are read as they are"
            )
    yield from gathered.values()


def _rows(file: DatasetFile) -> list[Node]:
    if file.is_table:
        return [
            Node({k: v or None for k, v in row.fields.items()}, f"{row.where}: ")
            for row in read_rows(file.path, ROLE_FIELDS, _GOOD_TABLE)
        ]
    # The one list of an object is taken for the rows, unless that object is a row itself.
    known = {*THREAD_FIELDS, *OWNER_FIELDS, "metadata"}
    if isinstance(file.root.value, dict) and known.isdisjoint(map(field_name, file.keys)):
        return [file.root]
    if not file.rows:
        raise SetupError(f"{file.path} has no rows. Export it again.")
    return file.rows


def _owner(fields: Fields, names: tuple[str, ...]) -> str:
    node = fields.first(*names)
    if isinstance(node.value, dict):
        node = node.fields().first("id", "uuid")
    if not node.text().isprintable():
        raise node.fail("the id is unprintable. Choose another")
    return node.text()


def _ids(fields: Fields, *more: str) -> list[str]:
    names = (*_SESSION_FIELDS, *more)
    return [fields[name].text(may_be_empty=True) for name in names if name in fields]


def _lone_message(row: Node, fields: Fields) -> Node | None:
    """A row that is one message. Its content may be null, as that of a tool call is."""
    given = dict.fromkeys(map(field_name, row.value)) if fields else {}
    role = next((fields[name] for name in ROLE_FIELDS if name in fields), None)
    content = next((name for name in _CONTENT_FIELDS if name in given), None)
    if not content or (role is None and given.keys().isdisjoint(ROLE_FIELDS)):
        return None
    values = {name: node.value for name, node in fields.items()}
    return Node(values | {"role": role and role.value, "content": values.get(content)}, row.place)


def _chatgpt(fields: Fields, left_out: Counter[str]) -> list[Node]:
    """Its export holds each conversation as a tree, in which an edit or a retry is a branch."""
    tree = {key: node.fields() for key, node in fields["mapping"].fields(str).items()}
    current = fields["current_node"]
    if current.text() not in tree:
        raise current.fail("it names no message of 'mapping'. Export it again")
    branch = _branch({key: node.value("parent") for key, node in tree.items()}, current.text())
    messages = [tree[key]["message"] for key in branch if "message" in tree[key]]
    left_out["replaced message"] += sum("message" in node for node in tree.values()) - len(messages)
    return list(map(_chatgpt_message, messages))


def _chatgpt_message(message: Node) -> Node:
    fields = fields_of(message)
    author, content = (fields[name].fields() for name in ("author", "content"))
    role, kind = author.value("role"), content.value("content_type") or "text"
    parts = [
        part | {"type": "image" if part.get("text") is None else "text"}
        if isinstance(part, dict)
        else part
        for part in (node.value for node in content.get("parts", Node([], "")).items())
        if part is not None
    ]
    if role == "assistant" and kind in _CHATGPT_REASONING:
        role = "reasoning"
    elif role == "assistant" and fields.value("recipient") not in (None, "all"):
        role = "tool_call"
    elif role != "tool" and fields.value("is_visually_hidden_from_conversation"):
        role = "system"
    elif role in ("user", "assistant") and kind not in ("text", "multimodal_text"):
        role = None
    own = {"id": fields.value("id"), "timestamp": fields.value("create_time") or None}
    return Node({"role": role, "type": kind, "content": parts} | own, message.place)


def _claude(fields: Fields, left_out: Counter[str]) -> list[Node]:
    """Newer exports have branches too. Unless one is named, the last message ends the current."""
    messages = [node.fields() for node in fields["chat_messages"].items()]
    by_id = {str(found.value("uuid")): found for found in messages}
    parents = {key: found.value("parent_message_uuid") for key, found in by_id.items()}
    if any(str(parent) in by_id for parent in parents.values() if parent):
        leaf = str(fields.value("current_leaf_message_uuid"))
        branch = _branch(parents, leaf if leaf in by_id else list(by_id)[-1])
        left_out["replaced message"] += len(messages) - len(branch)
        messages = [by_id[key] for key in branch]
    read = []
    for found in messages:
        left_out["image or other attachment"] += any(map(found.value, ("attachments", "files")))
        message = {
            "role": found.value("sender"),
            # "text" may hold the reasoning too, which the blocks of "content" keep apart.
            "content": found.value("content") or found.value("text"),
            "id": found.value("uuid"),
            "timestamp": found.value("created_at"),
        }
        read.append(Node(message, found.node.place))
    return read


def _branch(parents: Mapping[str, Any], leaf: str) -> list[str]:
    """The ids from the root of a tree down to this leaf."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = str(parents[leaf])
    return list(reversed(path))
