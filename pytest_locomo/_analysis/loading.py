"""Opening a stored report, and finding what it states that does not follow from its questions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .._errors import SetupError
from .._files import check_format
from .._model import PASS_MARK
from .._notes import Note
from .checks import BaselineCheck, Check
from .limits import Ceiling, Threshold
from .metrics import Metrics
from .report import FORMAT, Report
from .scores import MEASURES, Entry
from .statistics import SIGNIFICANCE

_TOTALS = {
    *("complete", "selected", "graded", "errors", "causes", "judge_disagreement", "measures"),
    *("overall", "categories", "undisputed", "abstentions"),
}
_MISMATCHES_NAMED = 3
_PRINTED = 1e-6  # A gate's name has its limit to six digits at least.


def open_report(document: Any, path: Path) -> Report:
    """Its totals are computed again from its questions, so that an edit shows."""
    check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
    try:
        report = Report.model_validate(document)
    except ValidationError as error:
        raise damaged(path, error) from None
    _require_sound_rows(report, path)
    report.measures = {name: spread for name, spread in report.measures.items() if name in MEASURES}
    stated = report.model_dump(include=_TOTALS, exclude_unset=True)
    marks = _reset_false_marks(report.questions)
    report.add_up()
    report.complete &= stated["complete"]
    totals = _false_totals(stated, report.model_dump(include=_TOTALS))
    if found := [*totals, *marks, *_false_gates(report)]:
        _mark_edited(report, found)
    return report


def damaged(path: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return SetupError(f"{path} is damaged at {place}: {first['msg']}. Make it again.")


def _require_sound_rows(report: Report, path: Path) -> None:
    seen: set[str] = set()
    for place, entry in enumerate(report.questions):
        if entry.id in seen:
            problem = "the question stands twice"
        elif not all(0 <= index < len(report.memories) for index in entry.memories or ()):
            problem = "it names a memory that the report lacks"
        elif not all(
            0 <= (entry.value(name) or 0) <= 1 + 1e-9 for name in ("score", *Metrics.model_fields)
        ):
            problem = "a score lies outside 0 to 1"
        else:
            seen.add(entry.id)
            continue
        raise SetupError(f"{path} is damaged at questions.{place}: {problem}. Make it again.")


def _mark_edited(report: Report, mismatches: list[str]) -> None:
    report.mismatches += mismatches
    more = len(mismatches) - _MISMATCHES_NAMED
    named = "; ".join(mismatches[:_MISMATCHES_NAMED]) + f"; and {more} more" * (more > 0)
    sentence = (
        f"this report was edited, and its totals do not match its questions: {named}. "
        "The figures shown are those of the questions."
    )
    report.notes.append(Note.warning("edited", sentence))
    for check in report.gates:
        check.void("the report was edited")


def _false_totals(stated: object, computed: object, place: str = "") -> Iterator[str]:
    if isinstance(stated, tuple) and isinstance(computed, tuple):
        stated, computed = dict(enumerate(stated)), dict(enumerate(computed))
    if isinstance(stated, Mapping) and isinstance(computed, Mapping):
        for key in {**stated, **computed}:
            # An older release wrote fewer metrics and measures, so their absence is no edit.
            # Every release wrote the judge's score, and a total for each category and cause.
            if key in stated or key == "judge" or place in ("categories", "causes"):
                within = f"{place}.{key}" if place else key
                yield from _false_totals(stated.get(key), computed.get(key), within)
    elif isinstance(stated, float) and isinstance(computed, float):
        if not math.isclose(stated, computed, rel_tol=1e-9, abs_tol=1e-9):
            yield f"{place} says {stated:.6g}, and the questions give {computed:.6g}"
    elif isinstance(stated, Mapping):
        yield f"{place} has no questions"
    elif stated is None:
        if computed not in (None, {}):
            yield f"{place} is missing"
    elif stated != computed:
        yield f"{place} says {stated}, and the questions give {computed}"


def _reset_false_marks(entries: Sequence[Entry]) -> list[str]:
    """Where a mark contradicts its verdict, the verdict stands."""
    false = [
        entry
        for entry in entries
        if entry.score is not None and entry.correct == (entry.score < PASS_MARK)
    ]
    for entry in false:
        entry.score = float(bool(entry.correct))
    more = f" and {len(false) - 1:,} more" * (len(false) > 1)
    return [f"score contradicts correct in {entry.id}{more}" for entry in false[:1]]


def _false_gates(report: Report) -> Iterator[str]:
    for check in report.gates:
        if check.passed and (report.mixed or not report.complete or not _holds(check, report)):
            yield f"the gate {check.gate} says passed ({check.detail}), which they do not bear out"


def _holds(check: Check, report: Report) -> bool:
    """In every release, a limit's name is its flag's value, so it can be tested again."""
    if isinstance(check, BaselineCheck):
        return all(test.passed for test in check.tests)
    with suppress(SetupError):
        floor = Threshold.parse(check.gate, report.rows_by_scope)
        return replace(floor, minimum=floor.minimum - _PRINTED).check(report).passed
    with suppress(SetupError):
        ceiling = Ceiling.parse(check.gate)
        return replace(ceiling, maximum=ceiling.maximum + _PRINTED).check(report).passed
    # An older report's baseline gate. It lacks the baseline's questions, so its tests must do.
    if report.baseline is None:
        return False
    tests = list(report.baseline.metrics.values()) or [report.baseline]
    # The gate's p-value is one-sided, so half of the one that is stored.
    return not any(t.difference < 0 and t.p_value / 2 * len(tests) < SIGNIFICANCE for t in tests)
