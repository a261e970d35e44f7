"""Finding the dataset's question that each row of results, or of errata, is about.

A row is matched by an id or by its wording. Failing those, its index is used, if the rows that
did match show how the file numbers its questions.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from .._benchmarks.base import Dataset
from .._errors import SetupError
from .._inputs.nodes import require_short
from .._inputs.rows import FileRow, field_name, read_rows
from .._model import Question, marking, question_number
from .._text import counted
from .grades import as_text

ID_FIELDS = ("question_id", "qid", "qa_id", "query_id")
_PLACES = tuple(f"{a}_{b}" for a in ("conversation", "conv", "sample") for b in ("idx", "index"))
_CONVERSATION_FIELDS = (
    *("conversation", "conversation_id", "conv_id", "conv", "sample_id", "user_id", "owner"),
    *(*_PLACES, "sample", "chat_id", "case_id"),
)
_CATEGORY_FIELDS = ("category", "category_id", "question_type", "ability")
_INDEX_FIELD = re.compile(r"(?:(?:qa|q|question)_)?(?:index|idx|number|num|no|id)|qid|qidx")
_NUMBERED = re.compile(r"(.*\d)[\s_:#/-]*(?:qa?|question|[_:#/-])[_-]?(\d{1,9})", re.I)
"""An id such as locomo_0_qa3 or conv-26:3."""
_POSITION = "the row's position"
_NEARLY_ALL = 0.9  # The share of known rows that a way of numbering must fit to be trusted.
_ALIKE = 0.7  # The least similarity of wording, where an index alone could mean several.

_Count = tuple[str, str, int]
"""A way of numbering questions: the field, what it counts, and the number it starts at."""


@dataclass(frozen=True, slots=True)
class RowMatch:
    candidates: list[Question]
    """Likeliest first. There are several where the dataset repeats a question."""
    reworded: bool = False


def first_free(candidates: list[Question], taken: Container[str]) -> Question | None:
    """A question that the dataset repeats takes its rows in order."""
    return next((question for question in candidates if question.id not in taken), None)


class QuestionIndex:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._conversations = list(dataset.conversations)
        self._by_id: dict[str, list[Question]] = defaultdict(list)
        self._by_text: dict[str, list[Question]] = defaultdict(list)
        self._numbers: dict[str, dict[str, int]] = {}
        """Each question's number in every way that a file may count, such as by category."""
        self._by_number: dict[tuple[str, int], list[Question]] = defaultdict(list)
        seen: Counter[tuple[str, ...]] = Counter()
        for question in dataset.questions.values():
            for key in {question.id, marking(question).source_id or question.id}:
                self._by_id[key].append(question)
            self._by_text[_plain(question.text)].append(question)
            numbers = self._numbers[question.id] = {"conversation": question_number(question.id)}
            scopes = {"dataset": ("",), "category": (question.conversation, question.category)}
            if dataset.benchmark.counts(question):
                scopes |= {"counted": (question.conversation,), "all counted": ("",)}
            for name, scope in scopes.items():
                numbers[name] = seen[(name, *scope)]
                seen[(name, *scope)] += 1
            for name, number in numbers.items():
                self._by_number[name, number].append(question)

    def join(self, rows: Sequence[FileRow], texts: Sequence[str]) -> list[RowMatch]:
        found = [self._by_id_or_text(row, text) for row, text in zip(rows, texts, strict=True)]
        counts = self._counts(rows, found) if any(texts) else self._assumed_counts(rows)
        homes = _homes(rows, found)
        matches = []
        for row, text, candidates in zip(rows, texts, found, strict=True):
            if candidates:
                exact = [q for q in self._indexed(row, counts, explicit=True) if q in candidates]
                matches.append(RowMatch(exact[:1] if len(set(exact)) == 1 else candidates))
            else:
                home = self._home(row, None if text else row.path) or homes.get(row.collection)
                matches.append(self._by_index(row, text, counts, home))
        return matches

    def _by_id_or_text(self, row: FileRow, text: str) -> list[Question]:
        same_text = self._by_text.get(_plain(text), []) if text else []
        labels = (
            *(row.fields.get(name) for name in (*ID_FIELDS, "id", "source_id")),
            *row.keys[-1:],
        )
        for label in (text, *map(as_text, labels)):
            # A label may equal an id by chance, so wording that fits another question wins.
            named = self._by_id.get(label, [])
            if len(named) == 1 and (named[0] in same_text or not same_text):
                return named
        home = self._home(row, None)
        matches = [question for question in same_text if question.conversation == home]
        if not matches and not self._names_another(row, same_text):
            matches = same_text
        stated = self._categories(row)
        matches = [question for question in matches if question.category in stated] or matches
        # Most files leave out the questions that do not count, so those come last among equals.
        return sorted(matches, key=lambda question: not self.dataset.benchmark.counts(question))

    def _names_another(self, row: FileRow, same_text: Sequence[Question]) -> bool:
        """Whether the row names a conversation, which rules out a match by wording alone."""
        labels = [label for label in _labels(row) if label]
        shared = len({question.conversation for question in same_text}) > 1
        return any(shared or label in self.dataset.conversations for label in labels)

    def _categories(self, row: FileRow) -> set[str]:
        labels = (*(as_text(row.fields.get(name)) for name in _CATEGORY_FIELDS), *row.keys[-1:])
        stated = {field_name(label).removesuffix(".0") for label in labels}
        stated -= {key for key in row.keys if key.isdigit()} - set(labels[: len(_CATEGORY_FIELDS)])
        benchmark = self.dataset.benchmark
        numbered = {name for name, n in benchmark.category_ids.items() if str(n) in stated}
        return stated.intersection(benchmark.categories) | numbered

    def _home(self, row: FileRow, path: Path | None) -> str | None:
        """The row's conversation, from its id or its number, as in "3" or "locomo_exp_user_3"."""
        numbered = _numbered_id(row)
        labels = (*_labels(row), numbered[1] if numbered else "", *reversed(row.keys))
        for label in filter(None, labels):
            if label in self.dataset.conversations:
                return label
            if number := re.fullmatch(r"(?:.*_|conv)?(\d{1,9})(?:\.0)?", label):
                own = self._with_number(number[1])
                by_place = self._conversations[int(number[1]) :][:1]
                # A number is a place from 0, except in BEAM, whose chats are numbered from 1.
                by_own = self.dataset.benchmark.part_marks and label not in _labels(row, _PLACES)
                choices = own + by_place if by_own else by_place + own
                if choices:
                    return choices[0]
        if path:  # As in results/100K/7/evaluation.json and evaluation_100K_7.json.
            numbers = [path.absolute().parent.name, *re.split(r"[_ ]", path.name.split(".")[0])]
            if len(found := {key for n in numbers for key in self._with_number(n)}) == 1:
                return found.pop()
        return self._conversations[0] if len(self._conversations) == 1 and path else None

    def _with_number(self, number: str) -> list[str]:
        return [
            key for key in self._conversations if number.isdigit() and key.endswith(f"-{number}")
        ]

    def _counts(self, rows: Sequence[FileRow], found: Sequence[list[Question]]) -> list[_Count]:
        """The ways of numbering that fit nearly all the rows whose question is known."""
        fits: Counter[_Count] = Counter()
        tried: Counter[str] = Counter()
        for row, candidates in zip(rows, found, strict=True):
            for name, index in _indexes(row) if len(candidates) == 1 else ():
                tried[name] += 1
                for scope, number in self._numbers[candidates[0].id].items():
                    fits[name, scope, index - number] += 1
        return [
            (name, scope, start)
            for (name, scope, start), count in fits.items()
            if start in (0, 1) and count >= _NEARLY_ALL * tried[name]
        ]

    def _assumed_counts(self, rows: Sequence[FileRow]) -> list[_Count]:
        """With no wording to check against, an index is trusted only if some row has it as 0."""
        zeros = {name for row in rows for name, index in _indexes(row) if index == 0} - {_POSITION}
        return [(name, "conversation", 0) for name in zeros] or [(_POSITION, "category", 0)]

    def _indexed(self, row: FileRow, counts: Sequence[_Count], *, explicit: bool) -> list[Question]:
        """The questions at the row's index: from its fields if ``explicit``, else its position."""
        indexes = dict(_indexes(row))
        stated = self._categories(row) if counts else set()
        return [
            question
            for name, scope, start in counts
            if name in indexes and (name != _POSITION) == explicit
            for question in self._by_number.get((scope, indexes[name] - start), ())
            if scope != "category" or question.category in stated
        ]

    def _by_index(
        self, row: FileRow, text: str, counts: Sequence[_Count], home: str | None
    ) -> RowMatch:
        for explicit in (True, False):
            indexed = self._indexed(row, counts, explicit=explicit)
            options = [q for q in dict.fromkeys(indexed) if home in (None, q.conversation)]
            # A position is weak evidence, and so is an index that several conversations have.
            if text and (len(options) > 1 or not explicit):
                options = [q for q in options if _likeness(q.text, text) >= _ALIKE]
            elif not explicit and not _under_its_category(row, options):
                options = []
            if len(options) == 1:
                return RowMatch(options, reworded=bool(text))
        return RowMatch([])


def read_errata(path: Path, dataset: Dataset) -> frozenset[str]:
    """The ids of the questions whose gold answer a file of errata disputes."""
    rows = read_rows(path, ["question", *ID_FIELDS], "Name a field 'question' or 'question_id'.")
    asked = [require_short(as_text(row.fields.get("question")), row.where) for row in rows]
    matches = QuestionIndex(dataset).join(rows, asked)
    disputed: set[str] = set()
    unmatched = []
    for row, match in zip(rows, matches, strict=True):
        candidates = match.candidates
        if not candidates:
            unmatched.append(row.place)
        # A wrong citation leaves the gold answer standing.
        elif field_name(str(row.fields.get("error_type"))) != "wrong_citation":
            disputed.add((first_free(candidates, disputed) or candidates[0]).id)
    if unmatched:
        raise SetupError(
            f"{path} has {counted(len(unmatched), 'question')} that the dataset {dataset.name!r} "
            f"lacks, first at {unmatched[0]}. Use the errata made for this dataset."
        )
    return frozenset(disputed)


def _under_its_category(row: FileRow, options: Sequence[Question]) -> bool:
    """BEAM's files of scores name no question. They only list the rows under each category."""
    return any(field_name(key) == q.category for key in row.keys[-1:] for q in options)


def _homes(rows: Sequence[FileRow], found: Sequence[list[Question]]) -> dict[str, str]:
    """For each list in the file, its conversation, if all its matched rows have the same one."""
    seen: dict[str, set[str]] = defaultdict(set)
    for row, candidates in zip(rows, found, strict=True):
        seen[row.collection].update(question.conversation for question in candidates)
    return {collection: keys.pop() for collection, keys in seen.items() if len(keys) == 1}


def _labels(row: FileRow, names: Sequence[str] = _CONVERSATION_FIELDS) -> list[str]:
    values = (row.fields.get(name, row.around.get(name)) for name in names)
    return [str(value).strip() for value in values if isinstance(value, str | int)]


def _numbered_id(row: FileRow) -> re.Match[str] | None:
    labels = (*(row.fields.get(name) for name in (*ID_FIELDS, "id")), *row.keys[-1:])
    found = (_NUMBERED.fullmatch(x) for x in labels if isinstance(x, str) and len(x) < 200)
    return next(filter(None, found), None)


def _indexes(row: FileRow) -> Iterator[tuple[str, int]]:
    yield _POSITION, row.position
    if numbered := _numbered_id(row):
        yield "the id's number", int(numbered[2])
    for name, value in row.fields.items():
        if _INDEX_FIELD.fullmatch(name) and (n := re.fullmatch(r"q?(\d{1,9})(\.0)?", str(value))):
            yield name, int(n[1])


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, _plain(one)[:400], _plain(other)[:400], autojunk=False).ratio()


def _plain(text: str) -> str:
    """Without the case, spacing and typography that editors and spreadsheets change."""
    return re.sub(r"[^\w+#]+", "", unicodedata.normalize("NFKC", text).casefold())
