"""Finding the dataset's question that a row is about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container

from .._benchmarks.base import Dataset
from .._model import ADVERSARIAL, CATEGORY_IDS, Question, question_number
from .rows import Row

_CONVERSATION_FIELDS = ("conversation", "conversation_id", "conv_id", "conv", "sample_id")
_NUMBERED = re.compile(r"locomo_(\d{1,9})_qa(\d{1,9})")


class QuestionIndex:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._conversations = list(dataset.conversations)
        self._by_text: dict[str, list[Question]] = defaultdict(list)
        # Most files leave adversarial questions out, so those come last among equals.
        for question in sorted(dataset.questions.values(), key=lambda q: q.category == ADVERSARIAL):
            self._by_text[_plain(question.text)].append(question)

    def candidates(self, row: Row, text: str) -> list[Question]:
        """The questions that the row may be about, likeliest first."""
        if text in self._dataset.questions:
            return [self._dataset.questions[text]]
        identifier = str(row.get("question_id") or row.get("id") or "")
        numbered = _NUMBERED.fullmatch(identifier)
        named = (row.get(name) for name in _CONVERSATION_FIELDS)
        labels = (*named, numbered and numbered[1], *row.keys[-1:])
        conversation = next(filter(None, map(self._conversation, labels)), None)

        def likelihood(question: Question) -> tuple[bool, bool, bool]:
            return (
                question.id == identifier,
                bool(numbered and int(numbered[2]) == question_number(question.id)),
                str(row.get("category")) == str(CATEGORY_IDS[question.category]),
            )

        same_text = self._by_text.get(_plain(text), [])
        matches = [q for q in same_text if conversation in (None, q.conversation)]
        return sorted(matches, key=likelihood, reverse=True)

    def _conversation(self, label: object) -> str | None:
        """An id, or a place in the dataset as in ``3`` and ``locomo_exp_user_3``."""
        if not isinstance(label, str | int):
            return None
        name = str(label).strip()
        if name in self._dataset.conversations:
            return name
        number = re.fullmatch(r"(?:.*_)?(\d{1,9})(?:\.0)?", name)
        if number and int(number[1]) < len(self._conversations):
            return self._conversations[int(number[1])]
        return None


def first_free(candidates: list[Question], taken: Container[str]) -> Question | None:
    """A question that the dataset repeats takes its rows in order."""
    return next((question for question in candidates if question.id not in taken), None)


def _plain(text: str) -> str:
    """Without the case, spacing and typography that editors and spreadsheets change."""
    return re.sub(r"[^\w+#]+", "", unicodedata.normalize("NFKC", text).casefold())
