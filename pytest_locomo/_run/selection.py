"""The questions that pytest selected, and their division among workers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from .._model import Question

Group = tuple[str, ...]
"""Conversations that one backend holds together, so that a leak between them can show."""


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
