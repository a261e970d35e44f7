"""Rows of results, out of JSON, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import SetupError
from .._files import SIZE_LIMIT, parse_json, read_text

_SEPARATORS = ",;\t|"
_IS_JSON = {".json": True, ".jsonl": True, ".csv": False, ".tsv": False}
_HEADER_WITHIN = 50
_DEEPEST_GROUP = 4


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    group: str | None
    """The key that its list stood under, which often names the conversation."""
    fields: dict[str, Any]

    def get(self, name: str | None) -> Any:
        """A field by its name in any spelling, or by a dotted path into nested objects."""
        if name is None or name in self.fields:
            return self.fields.get(name or "")
        value: Any = self.fields
        for part in name.split("."):
            value = _respell(value).get(part) if isinstance(value, dict) else None
        return value


def field_name(spelt: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", spelt.strip())
    return re.sub(r"[\s_-]+", "_", words.lower())


def read_rows(path: Path, question_fields: Collection[str]) -> list[Row]:
    """Every row that has one of ``question_fields``, which is how rows are told from the rest."""
    text = read_text(path)
    marks = {*question_fields, *(name.partition(".")[0] for name in question_fields)}
    if not text.strip():
        raise SetupError(f"{path} is empty. Export it again.")
    is_json = _IS_JSON.get(path.suffix.lower(), text.lstrip().startswith(("[", "{")))
    rows = list(_json_rows(text, path, marks) if is_json else _csv_rows(text, path, marks))
    if not rows:
        raise SetupError(
            f"{path} has no rows with a {next(iter(question_fields))!r} field. "
            "Check that it has a header and rows, or name that field with --question-field."
        )
    return rows


def _respell(fields: dict[str, Any]) -> dict[str, Any]:
    return {field_name(name): value for name, value in fields.items()}


def _json_rows(text: str, path: Path, marks: set[str]) -> Iterator[Row]:
    lines = [
        (number, line)
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
        if line.strip()
    ]
    if len(lines) > 1 and _is_json(lines[0][1]):
        for number, line in lines:
            yield from _walk(parse_json(line, path, number), marks, f"line {number}", None, 0)
    else:
        yield from _walk(parse_json(text, path), marks, "", None, 0)


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _walk(value: Any, marks: set[str], place: str, group: str | None, depth: int) -> Iterator[Row]:
    if depth > _DEEPEST_GROUP:
        return
    if isinstance(value, list):
        holds_rows = _holds_rows(value, marks)
        for index, item in enumerate(value):
            found = list(_walk(item, marks, f"{place}[{index}]", group, depth + 1))
            # A row that lacks its question must be counted, not passed over.
            stray = holds_rows and not found and isinstance(item, dict)
            yield from [Row(f"{place}[{index}]", group, _respell(item))] if stray else found
    elif isinstance(value, dict):
        fields = _respell(value)
        if marks & fields.keys():
            yield Row(place or "the top level", group, fields)
        else:
            for key, item in value.items():
                name = key if isinstance(item, list) else group
                yield from _walk(item, marks, f"{place}[{key!r}]", name, depth + 1)


def _holds_rows(items: list[Any], marks: set[str]) -> bool:
    sampled = (item for item in items[:_HEADER_WITHIN] if isinstance(item, dict))
    return any(marks & _respell(item).keys() for item in sampled)


def _csv_rows(text: str, path: Path, marks: set[str]) -> Iterator[Row]:
    csv.field_size_limit(SIZE_LIMIT)
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _find_header(lines, marks)
    repeated = {name for name in header if name and header.count(name) > 1}
    if repeated:
        raise SetupError(f"{path} has two columns named {min(repeated)!r}. Rename one.")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"line {start + reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise SetupError(
                    f"{path}, {place}: more cells than the header has. "
                    f"Put quotes around text that holds {separator!r}."
                )
            if any(cell.strip() for cell in cells) and list(map(field_name, cells)) != header:
                # An export puts an apostrophe before what a spreadsheet would take as a formula.
                values = (re.sub(r"^'(?=\s*[=+@-])", "", cell) for cell in cells)
                yield Row(place, None, dict(zip(header, values, strict=False)))
    except csv.Error as error:
        place = f"line {start + reader.line_num}"
        raise SetupError(f"{path}, {place}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: list[str], marks: set[str]) -> tuple[int, str, list[str]]:
    """The first line that names the question's column, below any title."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = list(map(field_name, cells))
            if sum(map(bool, header)) > 1 and marks.intersection(header):
                return number, separator, header
    return len(lines), ",", []
