"""CSV that a spreadsheet opens as text. pandas is slow to import, so no run imports this."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from .._analysis.report import Report
from .._text import printable
from .outline import caveat

_COLUMNS = [
    *("id", "conversation", "category", "question", "gold", "answer", "correct", "reason"),
    *("cause", "error", "f1", "bleu", "paper_f1", "hit", "recall", "precision", "mrr", "ndcg"),
    *("search_seconds", "answer_seconds", "judge_seconds", "caveat"),
    *("score", "coverage", "recall_all", "session_recall", "session_recall_all", "source_id"),
    *("counts", "clean"),
]
_FORMULA = re.compile(r"\s*[=+@-]")


def to_csv(report: Report) -> str:
    shared = {"caveat": caveat(report)}
    counting = {entry.id for entry in report.scored if report.counts(entry.category)}
    rows = [dict(e) | shared | {"counts": e.id in counting} for e in report.questions]
    return columns_to_csv({name: [row[name] for row in rows] for name in _COLUMNS})


def columns_to_csv(columns: Mapping[str, Sequence[object]]) -> str:
    # Left to choose the types, pandas would write a rank of 1 as 1.0 in a column with a gap.
    cells = {_cell(name): list(map(_cell, column)) for name, column in columns.items()}
    text = pd.DataFrame(cells, dtype=object).to_csv(index=False, lineterminator="\n")
    return "\N{BYTE ORDER MARK}" + text  # Without it, Excel misreads UTF-8.


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    text = "\n".join(map(printable, value.split("\n")))
    return f"'{text}" if _FORMULA.match(text) else text
