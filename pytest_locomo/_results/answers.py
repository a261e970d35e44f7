"""Reading another harness's result files: its answer and verdict for each of our questions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from .._benchmarks.base import Dataset
from .._errors import SetupError
from .._files import read_bytes
from .._inputs.folders import files_in, is_folder
from .._inputs.rows import FileRow, field_name, no_rows, parse_rows
from .._model import PASS_MARK, Question
from .._notes import Note
from .._reasoning import without_reasoning
from .._text import brief, counted
from .fields import QUESTION_FIELDS, Columns, FieldNames
from .grades import combined
from .joining import ID_FIELDS, QuestionIndex, RowMatch, first_free

_WITHOUT_A_QUESTION = (
    *("hypothesis", "response", "llm_response", "prediction", "predicted_answer"),
    *("generated_answer", "is_correct", "llm_score", "llm_judge_score", "qa_index"),
)
"""The fields by which a row is recognised, in a file that has no questions or ids."""
_RESULT_SUFFIXES = {".json", ".jsonl", ".csv", ".tsv", ".xlsx"}


@dataclass(frozen=True, slots=True)
class GivenAnswer:
    text: str
    grades: tuple[float, ...] = ()
    answered: bool = True
    """False where the file has only the verdict."""

    @property
    def score(self) -> float | None:
        return combined(self.grades)

    @property
    def correct(self) -> bool | None:
        return None if (score := self.score) is None else score >= PASS_MARK

    @property
    def votes(self) -> tuple[bool, ...]:
        return tuple(grade >= PASS_MARK for grade in self.grades)


@dataclass
class AnswerFile:
    name: str
    answers: dict[str, GivenAnswer] = field(default_factory=dict)
    expected: list[Question] = field(default_factory=list)
    """The questions that count in overall, and the others too if the file answers any."""
    extra: list[str] = field(default_factory=list)
    """The rows for a question that already had one."""
    repeats: list[tuple[Question, GivenAnswer]] = field(default_factory=list)
    """The answers in the ``extra`` rows, which an audit of a judge can still use."""
    unmatched: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return len(self.answers)

    @property
    def missing(self) -> list[str]:
        return [question.id for question in self.expected if question.id not in self.answers]


class _NoResults(SetupError):
    """A file holds no results. Among several files it is skipped, since it may be a log."""


def read_answers(
    paths: Path | Sequence[Path],
    dataset: Dataset,
    fields: FieldNames,
    *,
    verdicts_alone: bool = False,
) -> AnswerFile:
    """Several files, or a folder of them, are one result. They may split it in any way."""
    named = [paths] if isinstance(paths, Path) else list(dict.fromkeys(paths))
    more = f" and {len(named) - 1} more" if len(named) > 1 else ""
    result = AnswerFile(named[0].absolute().name + more)
    files = dict(_files(named))
    index = QuestionIndex(dataset)
    passed_over: list[_NoResults] = []
    for path, read in files.items():
        try:
            columns = Columns(_rows(path, read(), fields), fields)
            _add_file(result, columns, index, f"{path.name}, " if len(files) > 1 else "")
        except _NoResults as error:
            passed_over.append(error)
    if not result.answers:
        raise passed_over[0] if passed_over else SetupError(f"{named[0]} holds no result files.")
    if not verdicts_alone:
        result.answers = {key: given for key, given in result.answers.items() if given.answered}
        if not result.answers:
            raise SetupError(f"{result.name} has no answers. Name their field with --answer-field.")
    if passed_over:
        some, first = counted(len(passed_over), "file"), str(passed_over[0]).split(". ")[0]
        result.notes.append(Note.remark(f"Passed over {some} with no results. First: {first}."))
    counts = dataset.benchmark.counts
    everything = not all(counts(dataset.questions[key]) for key in result.answers)
    result.expected = [q for q in dataset.questions.values() if everything or counts(q)]
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, Callable[[], bytes]]]:
    for path in paths:
        if is_folder(path):
            yield from files_in(path, lambda file: _RESULT_SUFFIXES & {*file.suffixes}).items()
        else:
            yield path, partial(read_bytes, path)


def _rows(path: Path, data: bytes, fields: FieldNames) -> list[FileRow]:
    marks = (field_name(fields.question),) if fields.question else QUESTION_FIELDS + ID_FIELDS
    rows = parse_rows(data, path, marks)
    if not (rows or fields.question):
        rows = parse_rows(data, path, _WITHOUT_A_QUESTION)
    if not rows:
        raise _NoResults(no_rows(path, marks[0], "Name that field with --question-field."))
    return rows


def _add_file(result: AnswerFile, columns: Columns, index: QuestionIndex, prefix: str) -> None:
    """``prefix`` names the file, where it is one of several."""
    rows, asked, dataset = columns.rows, columns.questions(), index.dataset
    matches = index.join(rows, asked)
    ids = (next(filter(None, map(row.fields.get, ID_FIELDS)), "") for row in rows)
    labels = [text or str(key) for text, key in zip(asked, ids, strict=True)]

    def describe(number: int) -> str:
        return f"{prefix}{rows[number].place}: {brief(labels[number], 80)}"

    if not any(match.candidates for match in matches):
        if not any(labels):
            problem = (
                f"does not show which question of the dataset {dataset.name!r} a row answers. If "
                "it is about another, name that with --dataset"
            )
            raise _NoResults(columns.ask("question", problem))
        raise _NoResults(
            f"No row of {columns.path} answers a question of the dataset {dataset.name!r}. Name "
            "the dataset that it was made from, as in --dataset longmemeval-s or beam-100k, and "
            "check its 'question' or 'question_id' field."
        )
    answers = _given(columns, matches, dataset.benchmark.part_marks)
    for number, (question, first) in enumerate(_assign(rows, matches, answers, dataset)):
        given = answers[number]
        if question is None:
            result.unmatched.append(describe(number))
        elif given and not (first and _merge(result.answers, question.id, given)):
            result.extra.append(describe(number))
            result.repeats.append((question, given))
    result.notes += columns.notes
    if reworded := [n for n, match in enumerate(matches) if match.reworded]:
        some, example = counted(len(reworded), "row"), describe(reworded[0])
        why = "since the wording differs from the dataset's"
        result.notes.append(Note.remark(f"Joined {some} by index, {why}. First: {example}"))


def _given(columns: Columns, matches: list[RowMatch], part_marks: bool) -> list[GivenAnswer | None]:
    """Each row's answer and verdicts, or None for a row that has neither."""
    golds = [match.candidates[0].gold if match.candidates else None for match in matches]
    answers, grades = columns.answers(golds), columns.grades(part_marks=part_marks)
    if not (any(answers) or any(grades)):
        raise _NoResults(columns.ask("answer", "does not show which field is the system's answer"))
    return [
        GivenAnswer(without_reasoning(text or ""), marks, text is not None)
        if text is not None or marks
        else None
        for text, marks in zip(answers, grades, strict=True)
    ]


def _assign(
    rows: Sequence[FileRow],
    matches: Sequence[RowMatch],
    answers: Sequence[GivenAnswer | None],
    dataset: Dataset,
) -> Iterator[tuple[Question | None, bool]]:
    """Each row's question, and whether it is the file's first row for it."""
    counts = dataset.benchmark.counts
    # LoCoMo asks a question twice, once as an adversarial one. A second row with that text
    # answers the adversarial one only if the file answers adversarial questions at all.
    one_list = len({row.collection for row in rows}) == 1
    everything = (one_list and len(rows) == len(dataset.questions)) or any(
        match.candidates and not counts(match.candidates[0]) for match in matches
    )
    taken: set[str] = set()
    lists: dict[tuple[str, GivenAnswer | None], str] = {}
    for row, match, given in zip(rows, matches, answers, strict=True):
        if not match.candidates:
            yield None, False
            continue
        likeliest = match.candidates[0]
        open_to_it = [q for q in match.candidates if everything or counts(q)]
        # Some files list each row once by category and once more in a list of all.
        first_list = lists.setdefault((likeliest.id, given), row.collection)
        copied = first_list != row.collection and len({q.conversation for q in open_to_it}) == 1
        question = None if copied else first_free(open_to_it, taken)
        if question and given:
            taken.add(question.id)
        yield question or likeliest, question is not None


def _merge(answers: dict[str, GivenAnswer], key: str, given: GivenAnswer) -> bool:
    """Add a row's answer or verdicts, which may be in separate files. False if it adds neither."""
    known = answers.get(key)
    if known is None:
        answers[key] = given
    elif given.answered and not known.answered and given.score in (None, known.score):
        answers[key] = replace(known, text=given.text, answered=True)
    elif given.grades and not known.grades and (not given.answered or given.text == known.text):
        answers[key] = replace(given, text=known.text, answered=known.answered)
    else:
        return False
    return True
