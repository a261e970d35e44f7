"""Which fields of a result file hold the question, the answer and the verdict.

Harnesses name them as they like. Clear names are tried before vague ones, and if two fields could
be meant and they differ, the user is asked to name one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from .._errors import SetupError
from .._inputs.nodes import require_short
from .._inputs.rows import FileRow, field_name
from .._model import PASS_MARK
from .._notes import Note
from .._text import brief
from .grades import as_text, combined, read_grades

QUESTION_FIELDS = ("question", "query", "question_text", "user_input")
_ANSWER = re.compile(
    r"(?!.*(?:judge|grade|eval|raw))(?:.+_)?"
    r"(?:response|prediction|hypothesis)"
    r"|(?:generated|gen|predicted|pred|model|system|llm|ai|agent|final|actual|our|rag|candidate"
    r"|response|prediction)_(?:answer|output|text|reply)|predicted|pred|generated|got|actual"
)
_VAGUE_ANSWER = re.compile("output|completion|reply")
_GOLD = re.compile(
    r"(?:gold|golden|expected|reference|ground_?truth|gt|target)(?:_(?:answer|response)s?)?"
    r"|(?:correct|true|standard|original|ideal)_answer"
)
_OF_THE_GOLD = re.compile(
    r"gold|ideal|expected|reference|truth|desired|(?<![a-z])(?:gt|ref|target|true|correct)(?![a-z])"
)
_VERDICT = re.compile(
    r"(?:(?:llm|gpt_?4?o?|auto_?eval|eval|answer|final|majority)_)?(?:(?:judged?|is)_)?"
    r"(?:correct|correctness|verdict|grade|judge?ments?)"
    r"|(?:llm|llm_(?:as_(?:a_)?)?judge|judge|j|auto_?eval|eval)_(?:score|label|result|accuracy)s?"
)
_VAGUE_VERDICT = re.compile("score|label|result|pass|passed|accuracy|judge|llm_judge|evaluation|j")
_OF_SOMETHING_ELSE = re.compile(r"retriev|search|memor|context|usage|token|f1|bleu|rouge|evidence")
_HOLDS_VERDICTS = re.compile(
    r"(?:(?:judg[a-z]*|(?:auto)?eval[a-z]*|grad[a-z]*|verdicts?|correct(?:ness)?|accuracy|label"
    r"|results?|scores?|metrics?|llm|gpt|as|a|auto|final|answer|qa|outputs?|(?:meta)?data|phases?"
    r"|cutoffs?|top|k|\d+o?)(?:[_.]|\b|(?<!\d)(?=\d)))*"
)
"""The names of objects whose verdicts are about the answer: "eval", but not "format_check"."""
_SCALES = ("max", "maximum", "max_score", "max_points", "out_of", "scale")
_JUDGES_REPLY = re.compile(r"(?:judg|grad|eval).*\.(?:response|output|reply|completion)$")
_DEEPEST_FIELD = 4
_SELDOM = 0.25
"""A field that equals the gold answer in fewer of its rows than this is no copy of it."""
_MANY_ROWS = 20
"""No real system gives the gold answer word for word in each of so many rows."""

Column = list[Any]
"""A field's value in each row, or None."""


@dataclass(frozen=True)
class FieldNames:
    """The names that the user gave for a file's fields. A field left as None is searched for."""

    question: str | None = None
    answer: str | None = None
    verdict: str | None = None


class Columns:
    def __init__(self, rows: Sequence[FileRow], given: FieldNames) -> None:
        self.rows, self.path, self._given = rows, rows[0].path, given
        self._all: dict[str, Column] = defaultdict(lambda: [None] * len(rows))
        for number, row in enumerate(rows):
            for name, value in _nested(row.fields, "", 1):
                self._all[name][number] = value
        self.notes: list[Note] = []
        # In {"doc": {"question": ..., "label": ...}, "prediction": ...}, the inner object is the
        # dataset's own row. Its fields are then no verdicts and no answers.
        outer = {name for row in rows for name in row.fields.keys() - row.lifted}
        is_outside = any(
            n == "answer" or _ANSWER.fullmatch(n) or _VAGUE_ANSWER.fullmatch(n) for n in outer
        )
        self._lifted = {name for row in rows for name in row.lifted if is_outside} - outer

    def questions(self) -> list[str]:
        """Each row's question, or an empty text where it has none."""
        names = [field_name(self._given.question)] if self._given.question else QUESTION_FIELDS
        paths = [f"{name}{inner}" for name in names for inner in ("", ".question", ".text")]
        return [text or "" for text in self._texts(path for path in paths if path in self._all)]

    def answers(self, golds: Column) -> list[str | None]:
        """``golds`` are the dataset's answers to the rows' questions."""
        if self._given.answer:
            names = [self._named("answer", self._given.answer)]
        else:
            names = self._answer_names(golds)
            self._require_agreement("answer", names, lambda a, b: as_text(a) == as_text(b))
        answers = self._texts(names)
        if names and not any(answers):
            raise SetupError(f"Every {names[0]!r} in {self.path} is empty. Check --answer-field.")
        if len(answers) >= _MANY_ROWS and _share_equal(answers, golds) == 1:
            sentence = (
                f"every {names[0]!r} in {self.path.name} is the gold answer, word for word. "
                "If the system's answers are in another field, give --answer-field."
            )
            self.notes.append(Note.warning("gold answers", sentence))
        return answers

    def grades(self, *, part_marks: bool) -> list[tuple[float, ...]]:
        if self._given.verdict:
            name = self._named("verdict", self._given.verdict)
            inner = [n for n in self._verdict_names(part_marks) if n.startswith(f"{name}.")]
            names = inner or [name]
            if scale := next(filter(None, map(self._scale, names)), None):
                raise SetupError(
                    f"In {self.path}, {name!r} is on the scale of {scale!r}. Use marks from 0 to "
                    "1, or name another field with --verdict-field."
                )
        else:
            names = self._without_doubtful(self._verdict_names(part_marks), part_marks)
        # If a file has both a verdict and part marks, the part marks are used.
        ordered = sorted(map(self._read, names), key=lambda column: not _fractions(column))
        self._require_agreement("verdict", names, _same_verdict)
        return [
            next(filter(None, row), ()) for row in zip(*ordered, [()] * len(self.rows), strict=True)
        ]

    def ask(self, role: str, problem: str) -> SetupError:
        names = [name for name in self._all if any(v is not None for v in self._plain(name))]
        return SetupError(
            f"{self.path} {problem}. Give --{role}-field one of: {brief(', '.join(names))}."
        )

    def _answer_names(self, golds: Column) -> list[str]:
        def texts(pattern: re.Pattern[str]) -> list[str]:
            return [
                name
                for name in self._matching(pattern)
                if any(value is not None for value in self._plain(name))
                and not _JUDGES_REPLY.search(name)
                and not _OF_THE_GOLD.search(name)
            ]

        names = texts(_ANSWER)
        # A field that only repeats the gold must not hide another that may hold the answers.
        if all(_share_equal(self._plain(name), golds) == 1 for name in names):
            names += texts(_VAGUE_ANSWER)
        # "answer" is the gold in Mem0's files, and the prediction where the gold has a name.
        own_golds = self._first(self._matching(_GOLD))
        for name in texts(re.compile("answer")):
            if (same := _share_equal(self._plain(name), own_golds)) is not None:
                if not names or same < 0.5:
                    names.append(name)
            elif not names:
                same = _share_equal(self._plain(name), golds)
                if same is None or _SELDOM <= same < 1:
                    raise self.ask("answer", "does not show which field is the system's answer")
                if same < _SELDOM:
                    names.append(name)
        return names

    def _verdict_names(self, part_marks: bool) -> list[str]:
        clear, vague = self._matching(_VERDICT), self._matching(_VAGUE_VERDICT)
        # An object such as {"label": true, "model": "..."} stands for the verdict inside it.
        holders = {name.rpartition(".")[0] for name in (*clear, *vague)}
        names = [name for name in clear if name not in holders]
        sure = bool(names)
        for name in vague:
            column, others = self._readable(name)
            # A field whose values are mostly no verdicts is about something else.
            if name in holders or sum(map(bool, column)) <= others or (sure and others):
                continue
            if sure and self._may_be_f1(name, part_marks):
                continue
            names.append(name)
        return names

    def _may_be_f1(self, name: str, part_marks: bool) -> bool:
        """A bare "score" of 0.37 is more often an F1 than a judge's mark."""
        if part_marks or _VERDICT.fullmatch(_last(name)):
            return False
        return bool(_fractions(self._readable(name)[0]) - {0.5})

    def _without_doubtful(self, names: list[str], part_marks: bool) -> list[str]:
        """Leave out the fields that may be no verdict on the answer. If none is left, say why."""
        doubts = {}
        for name in names:
            if scale := self._scale(name):
                doubts[name] = f"it is on the scale of {scale!r}. Use marks from 0 to 1"
            elif not self._is_about_the_answer(name):
                doubts[name] = "it may judge something else. If it is one, give --verdict-field"
            elif self._may_be_f1(name, part_marks):
                doubts[name] = "it may be F1 or the like. If it is one, give --verdict-field"
        if len(doubts) < len(names):
            # A second judge's "strict.correct" must still agree with "correct".
            return [
                name
                for name in names
                if name not in doubts or (_VERDICT.fullmatch(_last(name)) and not self._scale(name))
            ]
        for name, doubt in doubts.items():
            sentence = f"{name!r} in {self.path.name} is not read as a verdict, since {doubt}."
            self.notes.append(Note.warning("verdicts unread", sentence))
        return []

    def _is_about_the_answer(self, name: str) -> bool:
        parent = name.rpartition(".")[0]
        holders = {answer.rpartition(".")[0] for answer in self._matching(_ANSWER)}
        # An object that holds the answer, such as "mem0" or "top_5", may have any name.
        if len(holders) == 1 and f"{parent}.".startswith(f"{min(holders)}."):
            parent = parent.removeprefix(min(holders)).lstrip(".")
        return bool(_HOLDS_VERDICTS.fullmatch(parent))

    def _scale(self, name: str) -> str | None:
        """A field such as "max_score", which shows that this one's marks go higher than 1."""
        last = _last(name)
        prefix = name.removesuffix(last)
        scales = [f"max_{last}", f"{last}_max", f"{last}_scale"]
        if last == "score" or f"{prefix}score" not in self._all:
            scales += _SCALES
        for scale in (prefix + scale for scale in scales if prefix + scale in self._all):
            for mark, top in zip(self._all[name], self._all[scale], strict=True):
                numbers = re.findall(r"\d+(?:\.\d+)?", as_text(top))
                if as_text(mark)[:1].isdigit() and any(float(number) > 1 for number in numbers):
                    return scale
        return None

    def _matching(self, pattern: re.Pattern[str]) -> list[str]:
        return [
            name
            for name in self._all
            if pattern.fullmatch(_last(name))
            and name.partition(".")[0] not in self._lifted
            and not _OF_SOMETHING_ELSE.search(name.rpartition(".")[0])
        ]

    def _named(self, role: str, given: str) -> str:
        if field_name(given) not in self._all:
            raise self.ask(role, f"has no field {given!r}")
        return field_name(given)

    def _plain(self, name: str) -> Column:
        return [None if isinstance(value, dict) else value for value in self._all[name]]

    def _first(self, names: Iterable[str]) -> Column:
        """In each row, the value of the first of these fields that has one."""
        rows = zip(*map(self._plain, names), [None] * len(self.rows), strict=True)
        return [next((value for value in row if value is not None), None) for row in rows]

    def _texts(self, names: Iterable[str]) -> list[str | None]:
        return [
            None if value is None else require_short(as_text(value), row.where)
            for row, value in zip(self.rows, self._first(names), strict=True)
        ]

    def _readable(self, name: str) -> tuple[list[tuple[float, ...]], int]:
        """The field's values that can be read as grades, and how many cannot."""
        grades = []
        for value in self._all[name]:
            with suppress(ValueError):
                grades.append(read_grades(value))
        return grades, len(self.rows) - len(grades)

    def _read(self, name: str) -> list[tuple[float, ...]]:
        grades = []
        for row, value in zip(self.rows, self._all[name], strict=True):
            try:
                grades.append(read_grades(value))
            except ValueError as error:
                raise SetupError(
                    f"{row.where}: {brief(str(error), 40)!r} is not a verdict. In "
                    f"{name!r}, use true or false, correct, partial or wrong, or a number from 0 "
                    "to 1, or name another field with --verdict-field."
                ) from None
        return grades

    def _require_agreement(
        self, role: str, names: Sequence[str], same: Callable[[Any, Any], bool]
    ) -> None:
        for one, other in combinations(names, 2):
            cells = zip(self.rows, self._all[one], self._all[other], strict=True)
            for row, first, second in cells:
                if first is not None and second is not None and not same(first, second):
                    raise SetupError(
                        f"In {self.path}, the {role} could be {' or '.join(map(repr, names))}, "
                        f"and they differ at {row.place}. Name one with --{role}-field."
                    )


def _nested(fields: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if key and value is not None:
            yield (name := prefix + field_name(key)), value
            if isinstance(value, dict) and depth < _DEEPEST_FIELD:
                yield from _nested(value, f"{name}.", depth + 1)


def _share_equal(column: Column, golds: Column) -> float | None:
    pairs = [(as_text(a), as_text(b)) for a, b in zip(column, golds, strict=True) if a is not None]
    equal = [text.casefold() == gold.casefold() for text, gold in pairs if gold]
    return fmean(equal) if equal else None


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _fractions(column: Sequence[tuple[float, ...]]) -> set[float]:
    return {grade for grades in column for grade in grades if 0 < grade < 1}


def _same_verdict(first: object, second: object) -> bool:
    """Whether they are equal, or are a part mark and the verdict that it rounds to."""
    one, other = combined(read_grades(first)), combined(read_grades(second))
    if one is None or other is None or one == other:
        return True
    return bool({one, other} & {0, 1}) and (one >= PASS_MARK) == (other >= PASS_MARK)
