"""Repeatable samples. They rest on hashes, since ``random`` may change between Pythons."""

from collections.abc import Sequence

from more_itertools import map_reduce

from .._model import Question
from .._text import digest


def stratified_sample(questions: Sequence[Question], size: int, seed: int) -> set[str]:
    """The ids of a sample that is proportional by category, and by conversation within each."""
    strata = map_reduce(questions, lambda question: question.category)
    chosen: set[str] = set()
    for category, quota in _quotas({name: len(qs) for name, qs in strata.items()}, size).items():
        line = sorted(
            strata[category],
            key=lambda q: (digest([seed, q.category, q.conversation]), digest([seed, q.id])),
        )
        start = int(digest([seed, category]), 16) % len(line)
        chosen.update(line[(start + step * len(line)) // quota].id for step in range(quota))
    return chosen


def _quotas(sizes: dict[str, int], total: int) -> dict[str, int]:
    """One place for each category, and the rest in proportion (the Sainte-Laguë method)."""
    quotas = dict.fromkeys(sorted(sizes), 0)
    for _ in range(min(total, sum(sizes.values()))):
        unfilled = [name for name in quotas if quotas[name] < sizes[name]]
        neediest = max(unfilled, key=lambda c: (not quotas[c], sizes[c] / (2 * quotas[c] + 1)))
        quotas[neediest] += 1
    return quotas
