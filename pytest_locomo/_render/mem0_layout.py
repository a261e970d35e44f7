"""The layout that Mem0's evaluation scripts read."""

import json
from typing import Any

from .._analysis.report import Report
from .._analysis.scores import Entry
from .._errors import SetupError


def to_mem0(report: Report) -> str:
    if not report.complete:
        raise SetupError(
            f"The run {report.run} is incomplete, which Mem0's layout cannot say. "
            "Finish it, or export CSV."
        )
    conversations: dict[str, list[dict[str, Any]]] = {}
    for entry in report.questions:
        # Those scripts leave adversarial questions out, and average every row that they get.
        if report.counts(entry.category):
            conversations.setdefault(str(entry.conversation_index), []).append(
                {
                    "question": entry.question,
                    "answer": entry.gold,
                    "response": entry.answer,
                    "category": str(report.categories[entry.category].id or entry.category),
                    "bleu_score": entry.bleu,
                    "f1_score": entry.f1,
                    "llm_score": _score(entry),
                }
            )
    return json.dumps(conversations, indent=2) + "\n"


def _score(entry: Entry) -> float:
    return entry.score if entry.score and entry.score < 1 else int(entry.correct is True)
