"""The order in which questions are asked, so that none sees a session that is still to come."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._model import Question
from .selection import Group, Selection


class Cut(NamedTuple):
    """A conversation up to and including one of its sessions. None stands for the last."""

    conversation: str
    after: str | None = None

    @classmethod
    def of(cls, dataset: Dataset, question: Question) -> Self:
        key, after = question.conversation, question.after
        is_whole = after is None or after == dataset.conversations[key].sessions[-1].id
        return cls(key, None if is_whole else after)


Round = dict[Cut, list[Question]]
"""How far each conversation of a group is ingested, and the questions that are asked then."""


def asked_in(each: Round) -> list[Question]:
    return [question for questions in each.values() for question in questions]


def rounds_by_group(dataset: Dataset, selection: Selection) -> dict[Group, list[Round]]:
    asked = map_reduce(selection.questions, lambda q: selection.groups[q.conversation])
    return {group: rounds(dataset, group, own) for group, own in asked.items()}


def rounds(dataset: Dataset, group: Sequence[str], questions: Sequence[Question]) -> list[Round]:
    """Shortest histories first. The last round has the last cut of every conversation.

    A conversation with fewer cuts than the others waits at its first, so it is in every round.
    """
    asked: dict[str, Round] = {key: defaultdict(list) for key in group}
    for question in questions:
        asked[question.conversation][Cut.of(dataset, question)].append(question)
    found: list[Round] = [{} for _ in range(max(1, *map(len, asked.values())))]
    for key, by_cut in asked.items():
        cuts = _in_order(dataset, list(by_cut) or [Cut(key)])
        waits = len(found) - len(cuts)
        for waiting in found[:waits]:
            waiting[cuts[0]] = []
        for asking, cut in zip(found[waits:], cuts, strict=True):
            asking[cut] = by_cut[cut]
    return found


def _in_order(dataset: Dataset, cuts: list[Cut]) -> list[Cut]:
    if len(cuts) == 1:
        return cuts  # This spares a large dataset from reading the conversation.
    sessions = dataset.conversations[cuts[0].conversation].sessions
    places = {after: place for place, after in enumerate([*(s.id for s in sessions), None])}
    return sorted(cuts, key=lambda cut: places[cut.after])
