"""The questions that pytest selected, and their division among workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._model import Question


@dataclass(frozen=True)
class Selection:
    questions: list[Question]
    """In the order of their tests."""
    tests: dict[str, str] = field(default_factory=dict)
    """The conversation of each test that has one, by node id."""
    sampled: bool = False
    last_failed: bool = False
    unavailable: int = 0
    """Questions left out because a file or a reused run has nothing for them."""


def share_out(questions: Sequence[Question], workers: int) -> dict[str, int]:
    """A share for each conversation, so that workers get about equal numbers of questions."""
    loads = [0] * workers
    shares = {}
    for conversation, size in Counter(q.conversation for q in questions).most_common():
        shares[conversation] = lightest = loads.index(min(loads))
        loads[lightest] += size
    return shares
