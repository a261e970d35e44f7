"""The file of questions that a team asks about its chat logs.

A cell or a heading that is not understood is refused, since it could switch a check off unseen.
"""

import re
import unicodedata
from collections import Counter
from datetime import datetime
from difflib import get_close_matches
from itertools import product
from pathlib import Path

from more_itertools import map_reduce

from .._errors import SetupError
from .._grading.forbidden import holds, words
from .._inputs.dates import date_order
from .._inputs.nodes import Node
from .._inputs.rows import FileRow, plain_name, read_rows
from .._model import Marking, Question, question_id
from .._notes import Note
from .._text import brief
from . import assistant
from .base import HALVES
from .chat_history import History, end_of
from .chat_layouts import OWNER_FIELDS, PLACEHOLDERS, TIME_FIELDS
from .chat_logs import Logs

_COLUMNS = {
    "question": ("question", "query", "user_input"),
    "answer": (
        *("answer", "gold", "gold_answer", "golden_answer", "expected", "expected_answer"),
        *("correct_answer", "ground_truth", "reference", "reference_answer"),
    ),
    "category": ("category", "question_type", "type", "topic"),
    "evidence": ("evidence", "evidence_ids", "source", "sources"),
    "time": ("asked_at", "question_date", "question_time", *TIME_FIELDS),
    "after": ("after",),
    "forbidden": ("forbidden",),
    "unanswerable": ("unanswerable", "no_answer", "abstain", "abstention"),
    "answerable": ("answerable", "has_answer"),
    "id": ("question_id", "id"),
    "owner": OWNER_FIELDS,
}
_NEAR = {
    "forbidden": (
        "forbidden",
        "forbid",
        "banned",
        "prohibited",
        "must_not",
        "should_not",
        "do_not",
    ),
    "after": ("after", "until", "as_of", "cutoff"),
    "evidence": ("evidence",),
    "category": ("category",),
    "unanswerable": ("unanswerable",),
    "asked_at": ("asked_at", "asked_on", "date_asked"),
}
"""A column that is not ours, but has one of these or nearly so in its name, is meant as ours."""
_OPTIONAL = ("evidence", "time", "after", "forbidden", "unanswerable", "answerable")
"""In these columns a placeholder such as "N/A" or "none" is an empty cell."""
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_NO_ANSWER = ("unanswerable", "no_answer", "not_answerable")
_NO_ANSWER_CATEGORIES = (*_NO_ANSWER, "abstention", "abstain", "adversarial")
_NO_CATEGORY = "general"
_FORMULA_ERROR = re.compile(r"#(?:N/A|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)")
_COMMA = re.compile(r"[,|\u3001\uff0c]")
_OTHER_SEPARATOR = re.compile(r"[/&\t]| (?:and|or|\+|-) |(?<=\d) +(?=\d)", re.I)
# A category is also a marker and a row of the table. As a marker, "skip" would skip its tests.
_TAKEN = {
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "tryfirst"),
    *("trylast", "timeout", "flaky", "asyncio", "anyio", "xdist_group", "and", "or", "not"),
    *("locomo", "overall", "undisputed", *HALVES),
}


class Sheet:
    def __init__(self, path: Path) -> None:
        self._notes: list[Note] = []
        remedy = "Name a column 'question'."
        # A sheet with answers is meant to be read, even if its questions are under another name.
        marks = (*_COLUMNS["question"], "answer", "forbidden")
        self._rows = read_rows(path, marks, remedy, self._notes.append)
        present = {name for row in self._rows for name in row.fields}
        self.columns = {
            role: found[0]
            for role, names in _COLUMNS.items()
            if (found := [name for name in names if name in present])
        }
        answers = [name for name in _COLUMNS["answer"] if name in present]
        if len(answers) > 1 or not (answers or "forbidden" in present):
            problem = (
                f"both {' and '.join(map(repr, answers))}" if answers else "no column 'answer'"
            )
            raise SetupError(
                f"{path} has {problem}. Put the right answers in one column, 'answer'."
            )
        self._check_other_columns(path)
        self.histories: dict[str, History] = {}
        self._orders = {
            role: date_order(self._cell(row, role).value for row in self._rows)
            for role in ("after", "time")
        }
        self._early: list[str] = []

    @property
    def notes(self) -> list[Note]:
        problem = (
            "with an 'asked_at' before a session that the backend is given all the same. "
            "To keep later sessions from it, put the date in the column 'after'"
        )
        return self._notes + assistant.warning(self._early, "question", problem)

    def _check_other_columns(self, path: Path) -> None:
        filled = {name for row in self._rows for name, value in row.fields.items() if value}
        unread = sorted(filled - set(self.columns.values()))
        for name, (ours, spellings) in product(unread, _NEAR.items()):
            # Beside "evidence", a column "evidence notes" is something else. But a second column
            # of forbidden texts is more of them.
            is_open = ours == "forbidden" or ours not in self.columns
            near = get_close_matches(name, spellings, cutoff=0.8)
            if is_open and (near or any(spelling in name for spelling in spellings)):
                raise SetupError(
                    f"{path}: the column {brief(name, 60)!r} is not read. If it means {ours!r}, "
                    f"put its cells in one column of that name. If not, rename it."
                )
        if unread:
            names = brief(", ".join(map(repr, unread)), 200)
            self._notes.append(Note.remark(f"Columns of {path.name} that are not read: {names}."))

    def questions(self, logs: Logs) -> list[Question]:
        spellings = map_reduce(logs.owners, _loose)
        numbers: Counter[str] = Counter()
        questions = []
        for row in self._rows:
            owner = self._owner(row, spellings)
            if owner not in self.histories:
                self.histories[owner] = logs.history(owner)
            questions.append(self._question(row, owner, numbers[owner], logs))
            numbers[owner] += 1
        return questions

    def _cell(self, row: FileRow, role: str) -> Node:
        cell = row.cell(self.columns.get(role, role))
        if isinstance(cell.value, str) and _FORMULA_ERROR.fullmatch(error := cell.value.strip()):
            raise cell.fail(f"{error} is a spreadsheet's error. Mend its formula")
        if role in _OPTIONAL and str(cell.value).strip().lower() in (*PLACEHOLDERS, "na"):
            return Node("", cell.place)
        return cell

    def _text(self, row: FileRow, role: str) -> str:
        return ", ".join(self._cell(row, role).texts())

    def _owner(self, row: FileRow, spellings: dict[str, list[str]]) -> str:
        outer = (*(row.around[name] for name in OWNER_FIELDS if name in row.around), *row.keys[-1:])
        given = self._text(row, "owner") or str(next(iter(outer), ""))
        found = spellings.get(_loose(given), [])
        if len(spellings) == 1 and not self._text(row, "owner"):
            (found,) = spellings.values()
        if len(found) > 1:
            raise SetupError(
                f"{row.where}: the logs have both {found[0]!r} and {found[1]!r}. If they are one "
                "owner, spell them alike. If not, give them ids that differ more."
            )
        if found:
            return found[0]
        owners = (same[0] for same in spellings.values())
        problem = f"the logs have no owner {brief(given, 60)!r}" if given else "it names no owner"
        raise SetupError(
            f"{row.where}: {problem}. In the column "
            f"{self.columns.get('owner', 'user_id')!r}, give one of: {brief(', '.join(owners))}"
        )

    def _question(self, row: FileRow, owner: str, number: int, logs: Logs) -> Question:
        if self.columns.get("question") not in row.fields:
            raise SetupError(f"{row.where}: it has no column 'question'. Give it one.")
        category = plain_name(self._text(row, "category"))
        if category in ("", "n_a"):
            category = _NO_CATEGORY
        elif category in _TAKEN:
            category += "_questions"
        elif not category[0].isalpha():
            category = f"category_{category}"
        answer = self._text(row, "answer")
        if answer.lower() in PLACEHOLDERS and answer.lower() != "none":  # "None" can be a fact.
            answer = ""
        history = self.histories[owner]
        cut, last = bool(self._text(row, "after")), len(history.sessions) - 1
        if cut:
            last = history.last_seen(self._cell(row, "after"), self._orders["after"])
        forbidden = self._forbidden(row, logs)
        evidence: list[str] = []
        gold = explanation = None
        if self._marked(row, category, answer):
            explanation = None if plain_name(answer) in ("", *_NO_ANSWER) else answer
        elif answer:
            gold, evidence = answer, self._evidence(row, history, last)
            if clash := next((text for text in forbidden if holds(answer, text)), None):
                raise self._cell(row, "forbidden").fail(
                    f"the right answer holds {brief(clash, 60)!r}, so nothing could pass. "
                    "Correct one of the two"
                )
        elif not forbidden:
            raise self._cell(row, "answer").fail(
                "it gives no answer. Fill it in, or write 'unanswerable' if the logs do not tell"
            )
        return Question(
            id=question_id(owner, category, number),
            conversation=owner,
            category=category,
            text=self._cell(row, "question").text(),
            gold=gold,
            evidence=tuple(key for key in evidence if not history.is_session(key)),
            time=self._time(row, history.sessions[last].time),
            after=history.sessions[last].id if cut else None,
            forbidden=forbidden,
            _marking=Marking(
                style="fact" if gold else "abstain",
                explanation=explanation,
                sessions=tuple(filter(history.is_session, evidence)),
                source_id=self._text(row, "id") or None,
            ),
        )

    def _marked(self, row: FileRow, category: str, answer: str) -> bool:
        """Whether a column, the category or the answer says that the question has no answer."""
        for role, meaning in (("unanswerable", True), ("answerable", False)):
            if word := self._text(row, role).lower():
                if word not in _FLAGS:
                    raise self._cell(row, role).fail(f"{brief(word, 40)!r} is neither yes nor no")
                if _FLAGS[word] != meaning and not answer:
                    raise self._cell(row, "answer").fail("is empty. Fill it in")
                return _FLAGS[word] == meaning or plain_name(answer) == "unanswerable"
        if category in (_NO_ANSWER if answer else _NO_ANSWER_CATEGORIES):
            return True
        is_plain = answer.casefold().strip(" .").split() == ["no", "answer"]
        if is_plain and category not in _NO_ANSWER_CATEGORIES:
            raise self._cell(row, "answer").fail(
                f"{answer!r} may be a fact, such as a call's outcome. If it is, add a column "
                "'unanswerable' that says no. If the logs do not tell, write 'unanswerable' here"
            )
        return plain_name(answer) in _NO_ANSWER

    def _time(self, row: FileRow, latest_session: datetime) -> datetime | None:
        if not self._text(row, "time"):
            return None
        time = self._cell(row, "time").time(self._orders["time"])
        if end_of(time) < latest_session:
            self._early.append(f"{row.path.name}, {row.place}")
        return time

    def _forbidden(self, row: FileRow, logs: Logs) -> tuple[str, ...]:
        cell = self._cell(row, "forbidden")
        texts = cell.texts()
        if not isinstance(cell.value, list):
            texts = [part.strip() for text in texts for part in re.split(r"[;\uff1b\n]", text)]
            if listed := next((text for text in texts if _is_a_list(text, logs)), None):
                raise cell.fail(
                    f"{brief(listed, 60)!r} may be several texts. If so, put ';' between them. "
                    "If it is one, put only hyphens between its words"
                )
        # pandas saves 7100 as 7100.0 in a column that has empty cells.
        texts = [re.sub(r"^(\d{3,})\.0$", r"\1", text.strip('"\u201c\u201d')) for text in texts]
        if number := next((text for text in texts if _has_lost_digits(text, logs)), None):
            raise cell.fail(f"a spreadsheet seems to have cut {number!r} short. Type it as text")
        return tuple(text for text in dict.fromkeys(texts) if text.strip("-\u2013\u2014"))

    def _evidence(self, row: FileRow, history: History, last: int) -> list[str]:
        """Our ids of the turns and sessions. ``last`` is the place of the last session seen."""
        ids: list[str] = []
        cell = self._cell(row, "evidence")
        for entry in cell.texts():
            # The separators may also be part of a quote, so the entry is tried whole first.
            splits = ([entry], re.split(r"[;|\n]", entry), re.split(r"[;|\n,]", entry))
            traced = ([history.trace(p, last) for p in parts if p.strip()] for parts in splits)
            if (found := next(filter(all, traced), None)) is None:
                raise cell.fail(
                    f"{brief(entry, 60)!r} is no id from this owner's logs, and no quotation that "
                    "just one of their messages holds. Correct it, or empty the cell"
                )
            ids += (key for keys in found for key in keys)
        if (latest := max((history.places[key] for key in ids), default=0)) > last:
            raise cell.fail(
                f"it is in {history.sessions[latest].id}, but 'after' ends the history at "
                f"{history.sessions[last].id}. Correct one of the two"
            )
        return list(dict.fromkeys(ids))


def _is_a_list(text: str, logs: Logs) -> bool:
    """Whether a forbidden text that nobody said as a whole seems to be several."""
    parts = [part for part in _OTHER_SEPARATOR.split(text) if words(part).strip()]
    has_comma = _COMMA.search(text)
    if not (has_comma or len(parts) > 1) or logs.has_said(text):
        return False
    return bool(has_comma) or any(map(logs.has_said, parts))


def _has_lost_digits(text: str, logs: Logs) -> bool:
    """A spreadsheet saves 0451 as 451, and a card's number as 4.11111E+15."""
    if text.isdecimal() and not logs.has_said(text):
        return any(logs.has_said("0" * zeros + text) for zeros in (1, 2, 3))
    return bool(re.fullmatch(r"\d(\.\d+)?E\+\d\d", text, re.I))


def _loose(owner: str) -> str:
    """Spreadsheets drop the zeros of "007", and people type "Ana" for "ana"."""
    plain = unicodedata.normalize("NFKC", owner).casefold().removesuffix(".0").rstrip(".")
    return re.sub(r"^0+(?=\d+$)", "", plain)
