"""The rows below a header, in CSV or a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from pathlib import Path

from .._errors import SetupError
from .._files import SIZE_LIMIT

Cells = Iterator[tuple[str, list[str]]]
"""The header and then each row, with its place in the file."""
IsHeader = Callable[[Sequence[str]], bool]

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
            yield place, [re.sub(r"^'(?=\s*[=+@-])", "", cell) for cell in cells]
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


def sheets(data: bytes, path: Path, is_header: IsHeader) -> Iterator[Cells]:
    """Each visible sheet that has a header."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            tables = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except CalamineError:
        raise SetupError(f"{path} is no spreadsheet that can be read. Save it as xlsx.") from None
    for name, table in tables.items():
        rows = [(f"{name}, row {n}", list(map(_shown, row))) for n, row in enumerate(table, 1)]
        headers = (n for n, (_, cells) in enumerate(rows[:_HEADER_WITHIN]) if is_header(cells))
        if (start := next(headers, None)) is not None:
            yield iter(rows[start:])


def _shown(cell: object) -> str:
    """As it was typed: a spreadsheet stores 20 as 20.0, and a day as its midnight."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return cell.isoformat() if type(cell) is date else str(cell)
