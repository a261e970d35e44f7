"""The file of questions that a team asks about its chat logs."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from .._errors import SetupError
from .._inputs.nodes import Node
from .._inputs.rows import Row, read_rows
from .._model import Marking, Question, question_id
from .._text import brief
from . import assistant
from .base import HALVES
from .chat_history import History, plain
from .chat_logs import OWNER_FIELDS, TIME_FIELDS, Logs

_COLUMNS = {
    "question": ("question", "query", "user_input"),
    "answer": (
        *("answer", "gold", "gold_answer", "golden_answer", "expected", "expected_answer"),
        *("correct_answer", "ground_truth", "reference", "reference_answer"),
    ),
    "category": ("category", "question_type", "type", "topic"),
    "evidence": ("evidence", "evidence_ids", "source", "sources"),
    "time": ("asked_at", "question_date", "question_time", *TIME_FIELDS),
    "unanswerable": ("unanswerable", "no_answer", "abstain", "abstention"),
    "answerable": ("answerable", "has_answer"),
    "id": ("question_id", "id"),
    "owner": OWNER_FIELDS,
}
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_NO_ANSWER = ("unanswerable", "no_answer", "not_answerable", "n_a")
_NO_ANSWER_CATEGORIES = (*_NO_ANSWER, "abstention", "abstain", "adversarial")
_NO_CATEGORY = "general"
_FORMULA_ERROR = re.compile(r"#(?:N/A|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)")
# A category is also a marker and a row of the table. As a marker, "skip" would skip its tests.
_TAKEN = {
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "tryfirst"),
    *("trylast", "timeout", "flaky", "asyncio", "anyio", "xdist_group", "and", "or", "not"),
    *("locomo", "overall", "undisputed", *HALVES),
}


class Sheet:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._warnings: list[str] = []
        remedy = "Name a column 'question'."
        self._rows = read_rows(path, _COLUMNS["question"], remedy, self._warnings.append)
        present = {name for row in self._rows for name in row.fields}
        self.columns = {
            role: found[0]
            for role, names in _COLUMNS.items()
            if (found := [name for name in names if name in present])
        }
        answers = [name for name in _COLUMNS["answer"] if name in present]
        if len(answers) != 1:
            problem = (
                f"both {' and '.join(map(repr, answers))}" if answers else "no column 'answer'"
            )
            raise SetupError(
                f"{path} has {problem}. Put the right answers in one column, 'answer'."
            )
        self.histories: dict[str, History] = {}
        self._unmarked: list[str] = []
        self._literal: list[str] = []
        self._untraced: list[str] = []

    @property
    def notes(self) -> list[str]:
        problems = (
            (
                self._unmarked,
                "with an empty answer, so that declining is taken as right. If that is meant, "
                "write 'unanswerable' as the answer",
            ),
            (
                self._literal,
                "with the answer 'No answer', which is taken as the fact to recall. If the logs "
                "do not tell, write 'unanswerable' as the answer",
            ),
            (
                self._untraced,
                "left out of recall, for evidence that is no id or quote from just one of the "
                "owner's messages",
            ),
        )
        return self._warnings + [
            note
            for places, problem in problems
            for note in assistant.warning(places, "question", problem)
        ]

    def questions(self, logs: Logs) -> list[Question]:
        spellings = defaultdict(list)
        for owner in logs.owners:
            for spelling in {owner, _loose(owner)}:
                spellings[spelling].append(owner)
        numbers: Counter[str] = Counter()
        questions = []
        for row in self._rows:
            owner = self._owner(row, spellings)
            if owner not in self.histories:
                self.histories[owner] = logs.history(owner)
            if not self.histories[owner].sessions:
                raise self._cell(row, "owner").fail(f"the logs of {owner!r} have no text. Add some")
            questions.append(self._question(row, owner, numbers[owner]))
            numbers[owner] += 1
        return questions

    def _cell(self, row: Row, role: str) -> Node:
        column = self.columns.get(role, role)
        value = row.fields.get(column)
        cell = Node("" if value is None else value, f"{self._path}, {row.place}, {column}")
        if isinstance(value, str) and _FORMULA_ERROR.fullmatch(value.strip()):
            raise cell.fail(f"{value.strip()} is a spreadsheet's error. Mend its formula")
        return cell

    def _text(self, row: Row, role: str) -> str:
        return ", ".join(self._cell(row, role).texts())

    def _owner(self, row: Row, spellings: dict[str, list[str]]) -> str:
        """Spreadsheets drop the zeros of "007", and people type "Ana" for "ana"."""
        outer = (*(row.around[name] for name in OWNER_FIELDS if name in row.around), *row.keys[-1:])
        given = self._text(row, "owner") or str(next(iter(outer), ""))
        if given in spellings.get(given, ()):
            return given
        if len(found := spellings.get(_loose(given), [])) == 1:
            return found[0]
        owners = list(dict.fromkeys(owner for same in spellings.values() for owner in same))
        if len(owners) == 1 and not self._text(row, "owner"):
            return owners[0]
        problem = f"the logs have no owner {brief(given, 60)!r}" if given else "it names no owner"
        raise SetupError(
            f"{self._path}, {row.place}: {problem}. In the column "
            f"{self.columns.get('owner', 'user_id')!r}, give one of: {brief(', '.join(owners))}"
        )

    def _question(self, row: Row, owner: str, number: int) -> Question:
        category = plain(self._text(row, "category")) or _NO_CATEGORY
        if category in _TAKEN:
            category += "_questions"
        elif not category[0].isalpha():
            category = f"category_{category}"
        answer = self._text(row, "answer")
        turns: list[str] = []
        sessions: list[str] = []
        if self._marked(row, category, answer):
            explanation = None if plain(answer) in ("", *_NO_ANSWER) else answer
            gold = None
        else:
            gold, explanation = answer or None, None
            if answer:
                turns, sessions = self._evidence(row, self.histories[owner])
            else:
                self._unmarked.append(f"{self._path.name}, {row.place}")
        return Question(
            id=question_id(owner, category, number),
            conversation=owner,
            category=category,
            text=self._cell(row, "question").text(),
            gold=gold,
            evidence=tuple(turns),
            time=self._time(row),
            _marking=Marking(
                style="fact" if gold else "abstain",
                explanation=explanation,
                sessions=tuple(sessions),
                source_id=self._text(row, "id") or None,
            ),
        )

    def _marked(self, row: Row, category: str, answer: str) -> bool:
        """Whether a column, the category or the answer says that the question has no answer."""
        for role, meaning in (("unanswerable", True), ("answerable", False)):
            if word := self._text(row, role).lower():
                if word not in _FLAGS:
                    raise self._cell(row, role).fail(f"{brief(word, 40)!r} is neither yes nor no")
                if _FLAGS[word] != meaning and not answer:
                    raise self._cell(row, "answer").fail("is empty. Fill it in")
                return _FLAGS[word] == meaning or plain(answer) == "unanswerable"
        if category in (_NO_ANSWER if answer else _NO_ANSWER_CATEGORIES):
            return True
        # Unlike "(no answer)" or "NO_ANSWER", these words may be a fact, such as a call's outcome.
        if (
            answer.casefold().strip(" .").split() == ["no", "answer"]
            and category not in _NO_ANSWER_CATEGORIES
        ):
            self._literal.append(f"{self._path.name}, {row.place}")
            return False
        return plain(answer) in _NO_ANSWER

    def _time(self, row: Row) -> datetime | None:
        return self._cell(row, "time").time() if self._text(row, "time") else None

    def _evidence(self, row: Row, history: History) -> tuple[list[str], list[str]]:
        """The ids of the turns, and of the whole sessions."""
        ids: list[str] = []
        for entry in self._cell(row, "evidence").texts():
            # The separators may also be part of a quote, so the entry is tried whole first.
            splits = ([entry], re.split(r"[;|\n]", entry), re.split(r"[;|\n,]", entry))
            traced = ([history.trace(part) for part in parts if part.strip()] for parts in splits)
            if (found := next(filter(all, traced), None)) is None:
                self._untraced.append(f"{self._path.name}, {row.place}: {entry}")
                return [], []
            ids += (key for keys in found for key in keys)
        sessions = {session.id for session in history.sessions}
        distinct = dict.fromkeys(ids)
        return [key for key in distinct if key not in sessions], [
            k for k in distinct if k in sessions
        ]


def _loose(owner: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", owner.casefold().removesuffix(".0"))
