"""The file of questions that a team asks about its chat logs."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path

from .._errors import SetupError
from .._grading.forbidden import holds, words
from .._inputs.nodes import Node
from .._inputs.rows import FileRow, plain_name, read_rows
from .._model import Marking, Question, question_id
from .._notes import Note
from .._text import brief
from . import assistant
from .base import HALVES
from .chat_history import History, end_of
from .chat_layouts import OWNER_FIELDS
from .chat_logs import TIME_FIELDS, Logs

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
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_NO_ANSWER = ("unanswerable", "no_answer", "not_answerable", "n_a")
_NO_ANSWER_CATEGORIES = (*_NO_ANSWER, "abstention", "abstain", "adversarial")
_NO_CATEGORY = "general"
_FORMULA_ERROR = re.compile(r"#(?:N/A|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)")
_LIST = re.compile(r"[,|\u3001\uff0c]")
_DOUBTS = {
    "empty": "with an empty answer, so that declining is taken as right. If that is meant, "
    "write 'unanswerable' as the answer",
    "literal": "with the answer 'No answer', which is taken as the fact to recall. If the logs "
    "do not tell, write 'unanswerable' as the answer",
    "untraced": "left out of recall, for evidence that is no id or quote from just one of the "
    "owner's messages",
    "early": "with an 'asked_at' before a session that the backend is given all the same. "
    "To keep later sessions from it, put the date in the column 'after'",
    "listed": "with a forbidden text that looks like a list, but is taken as one text. "
    "Put ';' between several",
}
"""The warnings, each of which follows a count of questions."""
# A category is also a marker and a row of the table. As a marker, "skip" would skip its tests.
_TAKEN = {
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "tryfirst"),
    *("trylast", "timeout", "flaky", "asyncio", "anyio", "xdist_group", "and", "or", "not"),
    *("locomo", "overall", "undisputed", *HALVES),
}


class Sheet:
    def __init__(self, path: Path) -> None:
        self._warnings: list[Note] = []
        remedy = "Name a column 'question'."
        self._rows = read_rows(path, _COLUMNS["question"], remedy, self._warnings.append)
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
        # Other columns are ignored, but a slip in one of these would switch a check off unseen.
        for wanted in sorted({"after", "forbidden"} - present):
            for name in get_close_matches(wanted, present, n=1, cutoff=0.7):
                sentence = f"the column {brief(name)!r} is not read. Did you mean {wanted!r}?"
                self._warnings.append(Note.warning("column unread", sentence))
        self.histories: dict[str, History] = {}
        self._doubts: dict[str, list[str]] = defaultdict(list)

    @property
    def notes(self) -> list[Note]:
        return self._warnings + [
            note
            for kind, problem in _DOUBTS.items()
            for note in assistant.warning(self._doubts[kind], "question", problem)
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

    def _cell(self, row: FileRow, role: str) -> Node:
        cell = row.cell(self.columns.get(role, role))
        if isinstance(cell.value, str) and _FORMULA_ERROR.fullmatch(error := cell.value.strip()):
            raise cell.fail(f"{error} is a spreadsheet's error. Mend its formula")
        return cell

    def _doubt(self, kind: str, row: FileRow, text: str = "") -> None:
        self._doubts[kind].append(f"{row.path.name}, {row.place}{text and ': '}{text}")

    def _text(self, row: FileRow, role: str) -> str:
        return ", ".join(self._cell(row, role).texts())

    def _owner(self, row: FileRow, spellings: dict[str, list[str]]) -> str:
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
            f"{row.where}: {problem}. In the column "
            f"{self.columns.get('owner', 'user_id')!r}, give one of: {brief(', '.join(owners))}"
        )

    def _question(self, row: FileRow, owner: str, number: int) -> Question:
        category = plain_name(self._text(row, "category")) or _NO_CATEGORY
        if category in _TAKEN:
            category += "_questions"
        elif not category[0].isalpha():
            category = f"category_{category}"
        answer = self._text(row, "answer")
        history = self.histories[owner]
        cut = bool(self._text(row, "after"))
        last = history.last_seen(self._cell(row, "after")) if cut else len(history.sessions) - 1
        forbidden = self._forbidden(row, history)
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
            self._doubt("empty", row)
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
        # Unlike "(no answer)" or "NO_ANSWER", these words may be a fact, such as a call's outcome.
        if (
            answer.casefold().strip(" .").split() == ["no", "answer"]
            and category not in _NO_ANSWER_CATEGORIES
        ):
            self._doubt("literal", row)
            return False
        return plain_name(answer) in _NO_ANSWER

    def _time(self, row: FileRow, latest_session: datetime) -> datetime | None:
        if not self._text(row, "time"):
            return None
        time = self._cell(row, "time").time()
        if end_of(time) < latest_session:
            self._doubt("early", row)
        return time

    def _forbidden(self, row: FileRow, history: History) -> tuple[str, ...]:
        cell = self._cell(row, "forbidden")
        texts = cell.texts()
        if not isinstance(cell.value, list):
            texts = [part.strip() for text in texts for part in re.split(r"[;\uff1b\n]", text)]
        # pandas saves 7100 as 7100.0 in a column that has empty cells.
        texts = [re.sub(r"^(\d{3,})\.0$", r"\1", text.strip('"\u201c\u201d')) for text in texts]
        texts = [text for text in dict.fromkeys(texts) if text.strip("-\u2013\u2014")]
        for text in texts:
            if _LIST.search(text) and not any(words(text) in said for said in history.texts):
                self._doubt("listed", row, text)
                break
        return tuple(texts)

    def _evidence(self, row: FileRow, history: History, last: int) -> list[str]:
        """Our ids of the turns and sessions. ``last`` is the place of the last session seen."""
        ids: list[str] = []
        cell = self._cell(row, "evidence")
        for entry in cell.texts():
            # The separators may also be part of a quote, so the entry is tried whole first.
            splits = ([entry], re.split(r"[;|\n]", entry), re.split(r"[;|\n,]", entry))
            traced = ([history.trace(p, last) for p in parts if p.strip()] for parts in splits)
            if (found := next(filter(all, traced), None)) is None:
                self._doubt("untraced", row, entry)
                return []
            ids += (key for keys in found for key in keys)
        if (latest := max((history.places[key] for key in ids), default=0)) > last:
            raise cell.fail(
                f"it is in {history.sessions[latest].id}, but 'after' ends the history at "
                f"{history.sessions[last].id}. Correct one of the two"
            )
        return list(dict.fromkeys(ids))


def _loose(owner: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", owner.casefold().removesuffix(".0"))
