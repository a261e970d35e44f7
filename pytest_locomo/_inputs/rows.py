"""Finding the rows in JSON, JSON Lines, CSV or a spreadsheet, however deeply they are nested.

The caller gives "marks": names of fields, such as "question", by which a row is recognised.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._errors import SetupError
from .._files import decode, parse_json, parse_json_lines, read_bytes
from .._notes import Note
from .nodes import Node
from .tables import Cells, csv_cells, is_workbook, sheets

_IS_JSON = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}
_SAMPLED = 50
_LONGEST_NAME = 200
_DEEPEST_GROUP = 6

Warn = Callable[[Note], None]


@dataclass(frozen=True, slots=True)
class FileRow:
    path: Path
    place: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    """The keys that it stands under, outermost first. One often names the conversation."""
    around: dict[str, Any] = field(default_factory=dict)
    """The plain fields of the objects that it stands in."""
    collection: str = ""
    """Where in the file the list stands that holds it."""
    position: int = 0
    """Its index in that list."""
    lifted: frozenset[str] = frozenset()
    """Fields copied up from the inner object that holds the question, as "doc" often does."""

    @property
    def where(self) -> str:
        return f"{self.path}, {self.place}"

    def cell(self, name: str) -> Node:
        """A field that is missing or null is an empty text."""
        value = self.fields.get(name)
        return Node("" if value is None else value, f"{self.where}, {name}")


@lru_cache(maxsize=4096)
def field_name(spelt: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", spelt.strip())
    return re.sub(r"[\s_-]+", "_", words.lower())


def plain_name(text: str) -> str:
    """A name as it is stored, from how people type it: "Multi-hop" gives multi_hop."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def respell(fields: dict[str, Any]) -> dict[str, Any]:
    return {field_name(name): value for name, value in fields.items()}


def read_rows(
    path: Path, marks: Sequence[str], remedy: str, warn: Warn | None = None
) -> list[FileRow]:
    if rows := parse_rows(read_bytes(path), path, marks, warn):
        return rows
    raise no_rows(path, marks[0], remedy)


def no_rows(path: Path, mark: str, remedy: str) -> SetupError:
    return SetupError(
        f"{path} has no rows with a {mark!r} field. Check that it has a header and rows. {remedy}"
    )


def parse_rows(
    data: bytes, path: Path, marks: Collection[str], warn: Warn | None = None
) -> list[FileRow]:
    """Every row that has one of the fields in ``marks``, which tell rows from the rest."""
    wanted = {*marks, *(name.partition(".")[0] for name in marks)}

    def is_header(cells: Sequence[str]) -> bool:
        names = list(map(field_name, cells))
        # One filled cell in a wide row is a title, not a header, even if it says "Question".
        wide = sum(map(bool, names)) > 1 or len(names) == 1
        return wide and not wanted.isdisjoint(names)

    if is_workbook(data):
        tables = sheets(data, path, is_header)
        if warn and (unread := [repr(name) for name, cells in tables.items() if cells is None]):
            sentence = (
                f"in {path.name}, a sheet with no column {next(iter(marks))!r} is not read: "
                f"{', '.join(unread)}. Rename its column, or hide the sheet."
            )
            warn(Note.warning("sheet unread", sentence))
        return [row for cells in tables.values() if cells for row in _table(cells, path)]
    text = decode(data, path)
    if not text.strip():
        raise SetupError(f"{path} is empty. Export it again.")
    if not _IS_JSON.get(path.suffix.lower(), text.lstrip().startswith(("[", "{"))):
        return list(_table(csv_cells(text, path, is_header), path))
    if (lines := parse_json_lines(text, path)) is None:
        return list(_walk(_by_row(parse_json(text, path), wanted), wanted, FileRow(path), 0))
    return list(
        _listed({f"line {n}": value for n, value in lines.items()}, wanted, FileRow(path), 0)
    )


def _table(table: Cells, path: Path) -> Iterator[FileRow]:
    header = list(map(field_name, next(table, ("", []))[1]))
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise SetupError(f"{path} has two columns named {min(repeated)!r}. Rename one.")
    filled = (
        (place, cells)
        for place, cells in table
        if any(cell.strip() for cell in cells) and not _repeats(cells, header)
    )
    for position, (place, cells) in enumerate(filled):
        yield FileRow(path, place, dict(zip(header, cells, strict=False)), position=position)


def _repeats(cells: Sequence[str], header: list[str]) -> bool:
    """Files that were joined end to end have their header again in the middle."""
    return [field_name(cell[:_LONGEST_NAME]) for cell in cells] == header


def _walk(value: Any, marks: set[str], at: FileRow, depth: int) -> Iterator[FileRow]:
    """The rows inside a value. ``at`` is a row without fields that says where the value is."""
    if depth > _DEEPEST_GROUP:
        return
    if isinstance(value, list):
        items = {f"{at.place}[{index}]": item for index, item in enumerate(value)}
        yield from _listed(items, marks, at, depth)
    elif _is_row(value, marks):
        yield replace(at, place=at.place or "the top level", fields=respell(value))
    elif isinstance(value, dict):
        plain = {key: item for key, item in value.items() if isinstance(item, str | int)}
        around = at.around | respell(plain)
        found: list[FileRow] = []
        for n, (key, item) in enumerate(value.items()):
            inner = FileRow(
                at.path, f"{at.place}[{key!r}]", {}, (*at.keys, key), around, at.place, n
            )
            found += _walk(item, marks, inner, depth + 1)
        if depth and len(value) > 1 and (nested := _only_question(found, marks, at)):
            own = respell(value)
            lifted = frozenset(nested.fields.keys() - own.keys())
            found = [replace(at, fields=nested.fields | own, lifted=lifted)]
        yield from found


def _only_question(found: Sequence[FileRow], marks: set[str], at: FileRow) -> FileRow | None:
    """The inner object of a row such as ``{"doc": {"question": ...}, "prediction": ...}``."""
    inner = [row for row in found if row.collection == at.place]
    if len(inner) != 1:
        return None  # Objects side by side are rows of their own, even if they ask the same.
    asked = {tuple(str(row.fields.get(mark)) for mark in marks) for row in found}
    return inner[0] if len(asked) == 1 else None


def _by_row(value: Any, marks: set[str]) -> Any:
    """Turns a table that was saved column by column, as pandas does by default, into rows."""
    if not _is_row(value, marks):
        return value
    columns = list(value.values())
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return [{name: value[name][index] for name in value} for index in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return value


def _listed(items: dict[str, Any], marks: set[str], at: FileRow, depth: int) -> Iterator[FileRow]:
    holds_rows = any(_is_row(item, marks) for item in list(items.values())[:_SAMPLED])
    for position, (place, item) in enumerate(items.items()):
        inner = replace(at, place=place, collection=at.place, position=position)
        found = list(_walk(item, marks, inner, depth + 1))
        # An object among rows is kept even without a question, so that it can be reported.
        stray = holds_rows and not found and isinstance(item, dict)
        if stray:
            found = [replace(inner, fields=respell(item))]
        yield from found


def _is_row(value: Any, marks: set[str]) -> bool:
    """Whether it has one of ``marks``. Not if that field lists objects, which are the rows."""
    return isinstance(value, dict) and any(
        field_name(key) in marks
        and not (isinstance(item, list) and item and isinstance(item[0], dict))
        for key, item in value.items()
    )
