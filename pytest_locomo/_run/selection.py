"""The questions that pytest selected: which worker gets each, and in what order they are asked.

A group is the conversations that one backend holds together, so that a leak between them can show.
A share is the groups of one worker. A cut is a conversation up to one of its sessions. A group is
asked in rounds, shortest cuts first, so that no question sees a session that is still to come.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

from .._model import Question

if TYPE_CHECKING:  # Workers import this module, and need no benchmark.
    from .._benchmarks.base import Dataset

Group = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Selection:
    questions: list[Question] = field(default_factory=list)
    """In the order of their tests."""
    tests: dict[str, str] = field(default_factory=dict)
    """The conversation of each test that has one, by node id."""
    groups: dict[str, Group] = field(default_factory=dict)
    """By conversation, for all that are ingested."""
    shares: dict[str, int] = field(default_factory=dict)
    """A number for each conversation. Those with the same one go to the same worker."""
    sampled: bool = False
    last_failed: bool = False
    skipped: int = 0
    unavailable: int = 0
    """Questions left out because a file or a reused run has nothing for them."""
    tests_use_backend: bool = False
    """Whether the user's own tests may search a conversation after the run has."""


def group_up(
    questions: Sequence[Question],
    partners: Mapping[str, Sequence[str]],
    owners: Collection[str] = (),
) -> dict[str, Group]:
    """Each conversation is with its partners. ``owners`` are paired, where possible with one
    that is asked about too, so that a slice of the questions pays for few other ingestions.
    """
    groups: dict[str, Group] = {q.conversation: (q.conversation,) for q in questions}
    links = [(key, *partners[key]) for key in groups if key in partners]
    selected = [owner for owner in owners if owner in groups]
    if len(selected) == 1 and not links:
        others = (owner for owner in owners if owner not in groups)
        pair = {*selected, *islice(others, 1)}
        selected = [owner for owner in owners if owner in pair]
    links += zip(selected[::2], selected[1::2], strict=False)
    if len(selected) > 1 and len(selected) % 2:
        links.append((selected[-2], selected[-1]))
    for link in links:
        linked = dict.fromkeys(groups.get(key, (key,)) for key in link)
        joined = tuple(key for group in linked for key in group)
        groups |= dict.fromkeys(joined, joined)
    return groups


def share_out(
    questions: Sequence[Question], groups: Mapping[str, Group], workers: int
) -> dict[str, int]:
    """A share for each conversation, so that workers get about equal numbers of questions."""
    loads = [0] * workers
    shares: dict[str, int] = {}
    for group, size in Counter(groups[q.conversation] for q in questions).most_common():
        lightest = loads.index(min(loads))
        shares |= dict.fromkeys(group, lightest)
        loads[lightest] += size
    return shares


class Cut(NamedTuple):
    """A conversation up to and including one of its sessions. None stands for the last."""

    conversation: str
    after: str | None = None

    @classmethod
    def of(cls, dataset: "Dataset", question: Question) -> Self:
        key, after = question.conversation, question.after
        is_whole = after is None or after == dataset.conversations[key].sessions[-1].id
        return cls(key, None if is_whole else after)


Round = dict[Cut, list[Question]]
"""How far each conversation of a group is ingested, and the questions that are asked then."""


def asked_in(each: Round) -> list[Question]:
    return [question for questions in each.values() for question in questions]


def rounds_by_group(dataset: "Dataset", selection: Selection) -> dict[Group, list[Round]]:
    asked: dict[Group, list[Question]] = defaultdict(list)
    for question in selection.questions:
        asked[selection.groups[question.conversation]].append(question)
    return {group: rounds(dataset, group, own) for group, own in asked.items()}


def rounds(dataset: "Dataset", group: Sequence[str], questions: Sequence[Question]) -> list[Round]:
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


def _in_order(dataset: "Dataset", cuts: list[Cut]) -> list[Cut]:
    if len(cuts) == 1:
        return cuts  # This spares a large dataset from reading the conversation.
    sessions = dataset.conversations[cuts[0].conversation].sessions
    places = {after: place for place, after in enumerate([*(s.id for s in sessions), None])}
    return sorted(cuts, key=lambda cut: places[cut.after])
