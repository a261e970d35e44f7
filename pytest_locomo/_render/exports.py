"""A run in the formats that other programs read."""

import csv
import io
import json
import re
from collections.abc import Iterable

from .._analysis.baseline import Baseline
from .._analysis.report import Report
from .._errors import SetupError
from .._text import printable
from .outline import labels

_COLUMNS = [
    *("id", "conversation", "category", "question", "gold", "answer", "correct", "reason"),
    *("cause", "error", "f1", "bleu", "paper_f1", "hit", "recall", "precision", "mrr", "ndcg"),
    *("search_seconds", "answer_seconds", "judge_seconds", "caveat"),
    *("score", "coverage", "recall_all", "session_recall", "session_recall_all", "source_id"),
    *("counts", "clean"),
]
_FORMULA = re.compile(r"\s*[=+@-]")


def to_baseline(report: Report) -> str:
    return Baseline.of(report).model_dump_json(indent=1) + "\n"


def to_mem0(report: Report) -> str:
    """The layout that Mem0's evaluation scripts read."""
    if not report.complete:
        raise SetupError(
            f"The run {report.run} is incomplete, which Mem0's layout cannot say. "
            "Finish it, or export CSV."
        )
    conversations: dict[str, list[object]] = {}
    for entry in report.questions:
        # Those scripts leave adversarial questions out, and average every row that they get.
        if report.counts(entry.category):
            mark = entry.judge or 0
            row = {
                "question": entry.question,
                "answer": entry.gold,
                "response": entry.answer,
                "category": str(report.categories[entry.category].id or entry.category),
                "bleu_score": entry.bleu,
                "f1_score": entry.f1,
                "llm_score": mark if 0 < mark < 1 else int(mark),
            }
            conversations.setdefault(str(entry.conversation_index), []).append(row)
    return json.dumps(conversations, indent=2) + "\n"


def to_csv(report: Report) -> str:
    shared = {"caveat": ", ".join(labels(report))}
    counting = {entry.id for entry in report.scored if report.counts(entry.category)}
    rows = (dict(e) | shared | {"counts": e.id in counting} for e in report.questions)
    return spreadsheet([_COLUMNS, *([row[name] for name in _COLUMNS] for row in rows)])


FORMATS = {"mem0": to_mem0, "csv": to_csv, "baseline": to_baseline}


def spreadsheet(rows: Iterable[Iterable[object]]) -> str:
    """CSV that a spreadsheet opens as text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # Without it, Excel misreads UTF-8.


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    text = "\n".join(map(printable, value.split("\n")))
    return f"'{text}" if _FORMULA.match(text) else text
