"""Reading CSV and spreadsheets: finding the header, and giving each cell as it was typed."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from fractions import Fraction
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from .._errors import SetupError
from .._files import SIZE_LIMIT, too_large

Cells = Iterator[tuple[str, list[str]]]
"""The header and then each row, with its place in the file."""
IsHeader = Callable[[Sequence[str]], bool]

_SEPARATORS = ",;\t|"
_ESCAPED_FORMULA = re.compile(r"'\s*[=+@-]")
_HEADER_WITHIN = 50
_MOST_CELLS = 2_000_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Quoted or escaped text, a currency as in [$€-407], a colour or padding, and then any character.
_PART = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
_DIGITS = re.compile(r"([#0?,]*)(?:\.([#0?]*))?")


def is_workbook(data: bytes) -> bool:
    return data.startswith(_WORKBOOKS)


def csv_cells(text: str, path: Path, is_header: IsHeader) -> Cells:
    csv.field_size_limit(SIZE_LIMIT)
    lines = io.StringIO(text, newline="").readlines()
    start, separator, width = _find_header(lines, is_header)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"line {start + reader.line_num}"
            if any(cell.strip() for cell in cells[width:]):
                raise SetupError(
                    f"{path}, {place}: more cells than the header has. "
                    f"Put quotes around text that holds {separator!r}."
                )
            # An export puts an apostrophe before what a spreadsheet would take as a formula.
            yield place, [cell[1:] if _ESCAPED_FORMULA.match(cell) else cell for cell in cells]
    except csv.Error as error:
        place = f"line {start + reader.line_num}"
        raise SetupError(f"{path}, {place}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: list[str], is_header: IsHeader) -> tuple[int, str, int]:
    """The place, separator and width of the first line that is a header, below any title."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(cells):
                return number, separator, len(cells)
    return len(lines), ",", 0


def sheets(data: bytes, path: Path, is_header: IsHeader) -> dict[str, Cells | None]:
    """Each visible sheet that is not empty. None for one that has no header."""
    try:
        tables = _visible_sheets(data, path)
    except SetupError:
        raise
    except Exception:  # openpyxl has no error of its own for a damaged file.
        raise SetupError(f"{path} is no spreadsheet that can be read. Save it as xlsx.") from None
    found: dict[str, Cells | None] = {}
    for name, table in tables.items():
        if rows := [(f"{name}, row {n}", cells) for n, cells in enumerate(table, 1) if any(cells)]:
            headers = (n for n, (_, cells) in enumerate(rows[:_HEADER_WITHIN]) if is_header(cells))
            found[name] = None if (start := next(headers, None)) is None else iter(rows[start:])
    return found


def _visible_sheets(data: bytes, path: Path) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > SIZE_LIMIT:
        raise too_large(path, "too much in it once unpacked", SIZE_LIMIT)
    with warnings.catch_warnings(action="ignore"):  # About styles and the like, which are not read.
        book = load_workbook(io.BytesIO(data), data_only=True)
    return {s.title: _texts(s, path) for s in book.worksheets if s.sheet_state == "visible"}


def _texts(sheet: Any, path: Path) -> list[list[str]]:
    if sheet.max_row * sheet.max_column > _MOST_CELLS:
        raise SetupError(
            f"{path}: the sheet {sheet.title!r} spans {sheet.dimensions}, and the limit is "
            f"{_MOST_CELLS:,} cells. Delete its unused rows and columns, or save it as CSV."
        )
    table = [[as_typed(c.value, c.number_format) for c in row] for row in sheet.iter_rows()]
    # A merged cell is stored in its first row alone, but is meant for all its rows.
    for merged in sheet.merged_cells.ranges:
        for row in table[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = table[merged.min_row - 1][merged.min_col - 1]
    return table


def as_typed(value: object, number_format: str) -> str:
    """A cell as it was typed. A spreadsheet stores 15% as 0.15, with a format beside it."""
    if isinstance(value, datetime):
        return _date(value, _split(number_format)[1].lower())
    if isinstance(value, time):
        return _time(value, number_format.lower())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value, *_split(number_format))
    return "" if value is None else str(value)


def _split(number_format: str) -> tuple[str, str, str]:
    """The format for a positive value: the text before its codes, those, and the text after."""
    before = codes = after = ""
    for part in _PART.finditer(number_format.partition(";")[0]):
        text = "".join(filter(None, part.groups()))
        if part[4] and (text.isascii() and text not in "$ "):
            codes, after = codes + after + text, ""
        elif codes:
            after += text
        else:
            before += text
    return before, codes, after


def _date(moment: datetime, codes: str) -> str:
    """Leaves out what the spreadsheet made up: the day of "May 2024", the year of "7 May"."""
    if moment.time() != time():
        return str(moment)
    if codes in ("ddd", "dddd"):
        return f"{moment:%A}"
    if "m" in codes and "d" not in codes:
        return f"{moment:%B %Y}"
    if "m" in codes and "y" not in codes:
        return f"{moment.day} {moment:%B}"
    return moment.date().isoformat()


def _time(moment: time, codes: str) -> str:
    seconds = f":{moment:%S}" if moment.second else ""
    if "am/pm" not in codes:
        return f"{moment:%H:%M}{seconds}"
    minutes = f":{moment:%M}" if moment.minute or seconds else ""
    return f"{moment.hour % 12 or 12}{minutes}{seconds} {moment:%p}"


def _number(value: float, before: str, codes: str, after: str) -> str:
    """It is never rounded, since a cell may show less than was typed."""
    if codes.endswith("%"):
        return f"{value * 100:.15g}%"
    sign, size = "-" if value < 0 else "", abs(value)
    text = f"{int(size)}" if size % 1 == 0 else f"{size:.15g}"
    if "?/" in codes and size % 1 and (part := Fraction(size).limit_denominator(999) % 1):
        return sign + f"{int(size)} {part}".removeprefix("0 ")
    if re.fullmatch(r"0+(-0+)+", codes) and text.isdigit() and len(text) <= codes.count("0"):
        digits = iter(text.zfill(codes.count("0")))  # As in the postal code 02134-1234.
        return re.sub("0", lambda _: next(digits), codes)
    if "e" in text or not (places := _DIGITS.fullmatch(codes)):
        return sign + text
    whole, _, fraction = text.partition(".")
    if fraction or before or after:  # A bare whole number may be an id, so it gets no decimals.
        fraction = fraction.ljust((places[2] or "").count("0"), "0")
    number = ".".join(filter(None, [whole.zfill(places[1].count("0")), fraction]))
    return f"{sign}{before}{number}{after}".strip()
