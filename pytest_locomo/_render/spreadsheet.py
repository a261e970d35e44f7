"""CSV that a spreadsheet opens as text."""

import csv
import io
import re

from .._analysis.report import Report
from .._text import printable
from .outline import caveat

_COLUMNS = [
    *("id", "conversation", "category", "question", "gold", "answer", "correct", "reason"),
    *("cause", "error", "f1", "bleu", "paper_f1", "hit", "recall", "precision", "mrr", "ndcg"),
    *("search_seconds", "answer_seconds", "judge_seconds", "caveat"),
    *("score", "coverage", "recall_all", "session_recall", "session_recall_all", "source_id"),
]
_FORMULA = re.compile(r"\s*[=+@-]")


def to_csv(report: Report) -> str:
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")  # Without it, Excel misreads UTF-8.
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    shared = {"caveat": caveat(report)}
    for entry in report.questions:
        fields = dict(entry) | shared
        writer.writerow(cell(fields[name]) for name in _COLUMNS)
    return text.getvalue()


def cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    text = "\n".join(map(printable, value.split("\n")))
    return f"'{text}" if _FORMULA.match(text) else text
