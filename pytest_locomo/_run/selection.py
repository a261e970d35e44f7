"""The questions that pytest selected, and their division among workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._model import Question


@dataclass(frozen=True, kw_only=True)
class Selection:
    questions: list[Question] = field(default_factory=list)
    """In the order of their tests."""
    tests: dict[str, str] = field(default_factory=dict)
    """The conversation of each test that has one, by node id."""
    shares: dict[str, int] = field(default_factory=dict)
    """A number for each conversation. Those with the same one go to the same worker."""
    sampled: bool = False
    last_failed: bool = False
    skipped: int = 0
    unavailable: int = 0
    """Questions left out because a file or a reused run has nothing for them."""
    tests_use_backend: bool = False
    """Whether the user's own tests may search a conversation after the run has."""


def share_out(questions: Sequence[Question], workers: int) -> dict[str, int]:
    """A share for each conversation, so that workers get about equal numbers of questions."""
    loads = [0] * workers
    shares = {}
    for conversation, size in Counter(q.conversation for q in questions).most_common():
        shares[conversation] = lightest = loads.index(min(loads))
        loads[lightest] += size
    return shares
