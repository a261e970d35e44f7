"""Other people's answers and verdicts, joined to the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._benchmarks.base import Dataset
from .._errors import SetupError
from .._model import ADVERSARIAL, Question
from .._text import brief, well_formed
from .joining import QuestionIndex, first_free
from .rows import Row, field_name, read_rows

_QUESTION_FIELDS = ("question", "query")
_ANSWER_FIELDS = ("response", "generated_answer", "prediction", "predicted_answer", "hypothesis")
_GOLD_FIELDS = ("gold", "golden_answer", "gold_answer")
_VERDICT_FIELDS = ("llm_score", "grade", "llm_judgments", "correct", "is_correct", "verdict")
_VERDICTS = {
    **dict.fromkeys(("1", "true", "yes", "y", "correct", "right", "pass", "passed"), True),
    **dict.fromkeys(("0", "false", "no", "n", "incorrect", "wrong", "fail", "failed"), False),
}


@dataclass(frozen=True)
class Fields:
    """The user's names for a file's fields. None is found unaided."""

    question: str | None = None
    answer: str | None = None
    verdict: str | None = None


@dataclass(frozen=True, slots=True)
class GivenAnswer:
    text: str
    votes: tuple[bool, ...]

    @property
    def correct(self) -> bool | None:
        """The majority. A tie is no verdict."""
        lead = 2 * sum(self.votes) - len(self.votes)
        return lead > 0 if lead else None


@dataclass(frozen=True)
class AnswerFile:
    name: str
    answers: dict[str, GivenAnswer]
    expected: list[Question]
    """Ids 1 to 4, and the adversarial questions if the file answers any."""
    extra: list[str]
    """The rows for a question that already had one."""
    unmatched: list[str]

    @property
    def missing(self) -> list[str]:
        return [question.id for question in self.expected if question.id not in self.answers]


def read_answers(path: Path, dataset: Dataset, fields: Fields) -> AnswerFile:
    question_fields = (field_name(fields.question),) if fields.question else _QUESTION_FIELDS
    rows = read_rows(path, question_fields, "Name that field with --question-field.")
    question_field = _choose(path, rows, "question", fields.question, _QUESTION_FIELDS)
    answer_field = _answer_field(path, rows, fields.answer)
    verdict_field = _choose(path, rows, "verdict", fields.verdict, _VERDICT_FIELDS)

    index = QuestionIndex(dataset)
    answers: dict[str, GivenAnswer] = {}
    extra, unmatched = [], []
    for row in rows:
        asked = _text(row.get(question_field))
        candidates = index.candidates(row, asked)
        if question := first_free(candidates, answers):
            if (answer := row.get(answer_field)) is not None:
                votes = _votes(row.get(verdict_field), f"{path}, {row.place}")
                answers[question.id] = GivenAnswer(_text(answer), votes)
        elif candidates:
            extra.append(f"{row.place}: {brief(asked, 80)}")
        else:
            unmatched.append(f"{row.place}: {brief(asked, 80)}")
    if answers and not any(answer.text for answer in answers.values()):
        raise SetupError(f"Every {answer_field!r} in {path} is empty. Check --answer-field.")
    if not answers:
        raise SetupError(
            f"No row of {path} answers a question of the dataset {dataset.name!r}. "
            f"Name the dataset that it was made from, and check its {question_field!r} field."
        )
    adversarial = any(dataset.questions[key].category == ADVERSARIAL for key in answers)
    expected = [q for q in dataset.questions.values() if adversarial or q.category != ADVERSARIAL]
    return AnswerFile(path.name, answers, expected, extra, unmatched)


def _choose(
    path: Path, rows: Sequence[Row], role: str, given: str | None, usual: Sequence[str]
) -> str | None:
    for name in [field_name(given)] if given else usual:
        if any(row.get(name) is not None for row in rows):
            return name
    if given:
        raise _no_such_field(path, rows, role, f"has no field {given!r}")
    return None


def _answer_field(path: Path, rows: Sequence[Row], given: str | None) -> str:
    # "answer" is the gold in Mem0's files, and the prediction in those that name the gold apart.
    has_gold = any(name in row.fields for row in rows for name in _GOLD_FIELDS)
    usual = (*_ANSWER_FIELDS, "answer") if has_gold else _ANSWER_FIELDS
    if found := _choose(path, rows, "answer", given, usual):
        return found
    raise _no_such_field(path, rows, "answer", "does not show which field is the system's answer")


def _no_such_field(path: Path, rows: Sequence[Row], role: str, problem: str) -> SetupError:
    names = brief(", ".join(filter(None, rows[0].fields)))
    return SetupError(f"{path} {problem}. Give --{role}-field one of: {names}.")


def _text(value: object) -> str:
    parts = value if isinstance(value, list) else [] if value is None else [value]
    return well_formed(", ".join(map(str, parts))).strip()


def _votes(value: object, place: str) -> tuple[bool, ...]:
    values = list(value.values()) if isinstance(value, dict) else value
    votes = []
    for vote in values if isinstance(values, list) else [values]:
        word = _text(vote).lower()
        if word in ("", "null", "none", "nan", "n/a", "na"):
            continue
        whole, _, fraction = word.replace(",", ".").partition(".")
        if whole not in _VERDICTS or fraction.strip("0"):
            raise SetupError(
                f"{place}: {brief(word, 40)!r} is not a verdict. Use 1 or 0, true or false, "
                "correct or wrong, or name another field with --verdict-field."
            )
        votes.append(_VERDICTS[whole])
    return tuple(votes)
