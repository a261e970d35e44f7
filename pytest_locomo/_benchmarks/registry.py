"""Telling which layout a dataset has."""

from pathlib import Path

from .._errors import SetupError
from .._files import read_text
from .._inputs.folders import is_folder
from .._inputs.nodes import Node
from .._inputs.streaming import file_sha256, opening
from . import beam, chats, locomo, longmemeval
from .base import Dataset

_PARQUET = "PAR1"
_TABLES = (".csv", ".tsv", ".xlsx")


def read_dataset(path: Path, name: str | None = None, questions: Path | None = None) -> Dataset:
    name = name or path.absolute().name
    if path.name == beam.CHAT_FILE and (path.parent / beam.QUESTIONS_FILE).exists():
        path = path.parent
    if questions and _are_swapped(path, questions):
        raise SetupError(
            f"{questions} seems to hold the chat logs, so the two files may be swapped. Name the "
            "logs with --locomo-dataset, and the questions with --locomo-questions."
        )
    if is_folder(path):
        dataset = beam.read_folder(path, name)
    elif longmemeval.LAYOUT.search(start := opening(path)):
        dataset = longmemeval.read(path, name)
    elif path.suffix.lower() in _TABLES and not start.lstrip().startswith(("[", "{")):
        raise SetupError(
            f"{path} is a table, but chat logs and benchmarks must be JSON or JSON Lines. If it "
            "holds your questions, name it with --locomo-questions."
        )
    else:
        is_parquet = start.startswith(_PARQUET)
        root = beam.parquet_rows(path) if is_parquet else Node.parse(read_text(path), path)
        rows = _rows(root)
        keys = {key for row in rows if isinstance(row.value, dict) for key in row.fields()}
        if "probing_questions" in keys:
            dataset = beam.read_rows(rows, name, file_sha256(path))
        elif keys.isdisjoint(("qa", "question", "questions")) and (questions or "messages" in keys):
            return chats.read(rows, path, questions, name)
        else:
            dataset = locomo.read(root, name, file_sha256(path))
    if questions:
        raise SetupError(
            f"{path} is in {dataset.benchmark.title}'s layout, and has its own questions. "
            "Leave out --locomo-questions."
        )
    return dataset


def _are_swapped(logs: Path, questions: Path) -> bool:
    if not (logs.is_file() and questions.is_file()):
        return False
    start = opening(questions)
    return '"messages"' in start and '"question"' not in start and '"messages"' not in opening(logs)


def _rows(root: Node) -> list[Node]:
    """The rows of a list, of an export such as ``{"data": [...]}``, or one row alone."""
    if isinstance(root.value, dict):
        fields = root.fields()
        lists = [node for node in fields.values() if isinstance(node.value, list)]
        if len(lists) == 1 and fields.keys().isdisjoint(("messages", "chat", "conversation")):
            return lists[0].items()
    return root.items() if isinstance(root.value, list) else [root]
