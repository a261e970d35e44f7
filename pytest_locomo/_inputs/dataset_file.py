"""The file or folder that a user names as a dataset, as each benchmark's reader sees it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from .._errors import SetupError
from .._files import MEGABYTE, SIZE_LIMIT, opened, read_text
from .folders import is_folder
from .nodes import Node

_PARQUET = "PAR1"
_TABLES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class DatasetFile:
    """Each property reads the file when first used, since some files are too large to parse."""

    path: Path
    name: str = ""
    """What reports call the dataset."""
    questions: Path | None = None
    """The value of ``--locomo-questions``."""
    seed: int = 0
    """The value of ``--locomo-seed``, for a reader that generates a part of its data."""

    @property
    def is_table(self) -> bool:
        return self.path.suffix.lower() in _TABLES and self.start.lstrip()[:1] not in ("[", "{")

    @cached_property
    def start(self) -> str:
        """The first megabyte of a file, or nothing for a folder."""
        if is_folder(self.path):
            return ""
        with opened(self.path, None) as file:
            data = file.read(MEGABYTE)
        return data.decode(json.detect_encoding(data), "replace")

    @cached_property
    def root(self) -> Node:
        """The whole content of JSON, JSON Lines or Parquet."""
        if self.start.startswith(_PARQUET):
            return _parquet_rows(self.path)
        return Node.parse(read_text(self.path), self.path)

    @cached_property
    def rows(self) -> list[Node]:
        """The rows of a list, of an export such as ``{"data": [...]}``, or one row alone."""
        root = self.root
        if isinstance(root.value, dict):
            fields = root.fields()
            lists = [node for node in fields.values() if isinstance(node.value, list)]
            if len(lists) == 1 and fields.keys().isdisjoint(("messages", "chat", "conversation")):
                return lists[0].items()
        return root.each()

    @cached_property
    def keys(self) -> set[str]:
        """The names of the rows' fields, in lower case. A folder or a table has none."""
        rows = [] if is_folder(self.path) or self.is_table else self.rows
        return {key for row in rows if isinstance(row.value, dict) for key in row.fields()}

    @cached_property
    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _parquet_rows(path: Path) -> Node:
    try:
        pyarrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise SetupError(
            f'{path.name} needs the beam extra. Run: pip install "pytest-locomo[beam]"'
        ) from None
    try:
        with opened(path, SIZE_LIMIT) as file:
            return Node(parquet.ParquetFile(file).read().to_pylist(), f"{path}: ")
    except pyarrow.ArrowException:
        raise SetupError(f"{path} is a damaged Parquet file. Download it again.") from None
