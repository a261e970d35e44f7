"""CSV that a spreadsheet opens as text. The only module that imports pandas."""

import re

import pandas as pd

from .._analysis.report import Metrics, Report
from .._text import printable
from .outline import caveat

_COLUMNS = [
    *[
        "id",
        "conversation",
        "category",
        "question",
        "gold",
        "answer",
        "correct",
        "reason",
        "cause",
        "error",
    ],
    *Metrics.model_fields,
    *("search_seconds", "answer_seconds", "judge_seconds"),
]
_FORMULA = re.compile(r"\s*[=+@-]")


def to_csv(report: Report) -> str:
    rows = [[_cell(getattr(entry, name)) for name in _COLUMNS] for entry in report.questions]
    table = pd.DataFrame(rows, columns=_COLUMNS).assign(caveat=caveat(report))
    return "\N{BYTE ORDER MARK}" + table.to_csv(index=False)  # Without it, Excel misreads UTF-8.


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = "\n".join(map(printable, value.split("\n")))
    return f"'{text}" if _FORMULA.match(text) else text
