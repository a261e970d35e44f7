"""The exports of ChatGPT and Claude: finding their files, and reading one chat from them.

Both store a chat as a tree, in which an edit or a retry starts a branch. Only the branch that the
user last saw is read.
"""

import re
from collections import Counter
from collections.abc import Mapping
from glob import escape
from pathlib import Path
from typing import Any

from .._errors import SetupError
from .._files import SIZE_LIMIT, too_large
from .._inputs.folders import files_in
from .._inputs.nodes import Fields, Node

ATTACHMENT = "image or other attachment"
_CHATS_FILE = re.compile(r"conversations(?:[-_ ]\(?\d+\)?)?\.json", re.I)
_INNER_ZIP = re.compile(r"(?:conversations|.*batch-\d+).*\.zip", re.I)
"""Claude sends a large export as several zips, and OpenAI's privacy portal as zips in a zip."""
_PART = re.compile(r"(conversations-(?=\d{3}\.)|.*batch-)\d+(\.json|\.zip)", re.I)
_CHATGPT_REASONING = ("thoughts", "reasoning_recap")
_CLAUDE_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"
"""What Claude's export writes in the text where a tool was used."""
_MARKER = re.compile(
    r'\ue200\w*entity\ue202\["[^"\ue201]*", ?"(?P<name>(?:[^"\\\ue201]|\\.)*)"'
    r"[^\ue200\ue201]*\ue201"
    r"|\ue200url\ue202(?P<label>[^\ue200-\ue202]*)[^\ue200\ue201]*\ue201"
    r"|\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]"
    r"|\u3010[\d:]+\u2020[^\u3010\u3011]*\u3011|:contentReference\[oaicite:\d+\]\{index=\d+\}"
)
"""ChatGPT's marks for citations and widgets. Those for a name or a link hold words to keep."""


def read_files(folder: Path) -> dict[Path, bytes]:
    """The files of chats in an export's folder or zip. The size limit holds for their sum."""
    found = files_in(folder, _holds_chats)
    if folder.is_dir():
        for archive in files_in(folder, lambda path: _INNER_ZIP.fullmatch(path.name)):
            found |= files_in(archive, _holds_chats)
    if not found:
        raise SetupError(
            f"{folder} holds no conversations.json, as an export of ChatGPT or Claude does, and no "
            "chat.json, as BEAM does. If it holds zips, unpack it and name the folder. For other "
            "logs, name the file itself."
        )
    parts = {int(n) for path in found for n in re.findall(r"-(\d{3})\.json", path.name)}
    if missing := set(range(1, max(parts, default=0))) - parts:
        raise SetupError(f"{folder} lacks conversations-{min(missing):03}.json. Copy all parts.")
    files: dict[Path, bytes] = {}
    for path, read in found.items():
        files[path] = read()
        if sum(map(len, files.values())) > SIZE_LIMIT:
            raise too_large(folder, "too much in its files of conversations", SIZE_LIMIT)
    return files


def _holds_chats(path: Path) -> bool:
    return bool(_CHATS_FILE.fullmatch(path.name))


def require_whole(path: Path) -> None:
    """Refuses one numbered part of an export, which would be scored as the whole history."""
    if part := _PART.fullmatch(path.name):
        parts = path.parent.glob(f"{escape(part[1])}[0-9]*{part[2]}")
        if (count := len(list(parts))) > 1:
            raise SetupError(
                f"{path.name} is one of {count} parts of an export. Name their folder instead: "
                f"{path.absolute().parent}"
            )


def without_markers(text: str) -> str:
    if text.isascii() and "oaicite" not in text:  # The usual case, and a quick one.
        return text
    return _MARKER.sub(lambda match: match["name"] or match["label"] or "", text).strip()


def chatgpt(chat: Fields, left_out: Counter[str]) -> list[Node]:
    tree = {key: node.fields() for key, node in chat["mapping"].fields(str).items()}
    messages = {key: node["message"].fields() for key, node in tree.items() if "message" in node}
    if not messages:
        return []

    def written(key: str) -> float:
        time = messages[key].value("create_time")
        return time if isinstance(time, int | float) else 0

    if (leaf := str(chat.value("current_node"))) not in tree:
        leaf = max(reversed(messages), key=written)
    branch = _branch({key: node.value("parent") for key, node in tree.items()}, leaf)
    current = [messages[key] for key in branch if key in messages]
    left_out["replaced message"] += len(messages) - len(current)
    return [_chatgpt_message(message, left_out) for message in current]


def _chatgpt_message(message: Fields, left_out: Counter[str]) -> Node:
    author, content, metadata = (_object(message, n) for n in ("author", "content", "metadata"))
    role, kind = author.get("role"), content.get("content_type") or "text"
    parts = [
        part | {"type": "image" if part.get("text") is None else "text"}
        if isinstance(part, dict)
        else part
        for part in (n.value for n in Node(content.get("parts") or [], message.node.place).items())
        if part is not None
    ]
    if metadata.get("attachments") and kind == "text":  # An image is counted as one of the parts.
        left_out[ATTACHMENT] += 1
    if role == "assistant" and kind in _CHATGPT_REASONING:
        role = "reasoning"
    elif role == "assistant" and message.value("recipient") not in (None, "all"):
        role = "tool_call"
    elif role != "tool" and metadata.get("is_visually_hidden_from_conversation"):
        role = "system"
    elif role in ("user", "assistant") and kind not in ("text", "multimodal_text"):
        role = None  # It is then left out, and counted by its type.
    own = {"id": message.value("id"), "timestamp": message.value("create_time") or None}
    return Node({"role": role, "type": kind, "content": parts} | own, message.node.place)


def _object(fields: Fields, name: str) -> dict[str, Any]:
    value = fields.value(name)
    return value if isinstance(value, dict) else {}


def claude(chat: Fields, left_out: Counter[str]) -> list[Node]:
    """Some exports have no branches. If no current one is named, it ends at the last message."""
    messages = [node.fields() for node in chat["chat_messages"].items()]
    by_id = {str(found.value("uuid")): found for found in messages}
    parents = {key: found.value("parent_message_uuid") for key, found in by_id.items()}
    if any(str(parent) in by_id for parent in parents.values() if parent):
        leaf = str(chat.value("current_leaf_message_uuid"))
        branch = _branch(parents, leaf if leaf in by_id else list(by_id)[-1])
        left_out["replaced message"] += len(messages) - len(branch)
        messages = [by_id[key] for key in branch]
    return [_claude_message(message, left_out) for message in messages]


def _claude_message(message: Fields, left_out: Counter[str]) -> Node:
    # Claude turns a long pasted text into an attachment.
    attachments = message["attachments"].each() if "attachments" in message else []
    pasted = [text for node in attachments for text in node.fields().texts("extracted_content")]
    if len(attachments) > len(pasted) or (message.value("files") and not pasted):
        left_out[ATTACHMENT] += 1
    # "text" may hold the reasoning too, which the blocks of "content" keep apart.
    blocks = [node.value for node in message["content"].each()] if "content" in message else []
    if not any(map(_has_content, blocks)):
        blocks = [text.replace(_CLAUDE_PLACEHOLDER, "") for text in message.texts("text")]
    own = {"id": message.value("uuid"), "timestamp": message.value("created_at") or None}
    said = {"role": message.value("sender"), "content": [*pasted, *blocks]}
    return Node(said | own, message.node.place)


def _has_content(block: object) -> bool:
    if isinstance(block, dict) and block.get("type") == "text":
        return bool(block.get("text"))
    return bool(block)


def _branch(parents: Mapping[str, Any], leaf: str) -> list[str]:
    """The ids from the root of a tree down to this leaf."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = str(parents[leaf])
    return list(reversed(path))
