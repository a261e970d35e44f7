"""Intervals, tests and samples. All are exact or seeded, so one input gives one output."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from more_itertools import map_reduce

from .._model import Question
from .._text import digest

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
_RESAMPLES = 10_000
_AT_ONCE = 500
_STEPS = 120  # A test rounds differences to 1/120, which keeps halves to sixths exact.
_FEWEST_CLUSTERS = 5  # With fewer, resampling gives an interval that is far too narrow.


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def percentile(ordered: Sequence[float], fraction: float) -> float:
    place = (len(ordered) - 1) * fraction
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def wilson(correct: float, count: float) -> tuple[float, float]:
    centre = (correct + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(correct * (count - correct) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - spread if correct else 0.0, centre + spread if correct < count else 1.0)


def score_interval(marks: Sequence[float]) -> tuple[float, float]:
    """Wilson's interval for a mean of marks from 0 to 1.

    Part marks vary less than verdicts with the same mean, so they count as more questions.
    """
    count, score = len(marks), fmean(marks)
    if all(mark in (0, 1) for mark in marks):
        return wilson(sum(marks), count)
    as_verdicts = score * (1 - score)
    # A few equal marks may be luck, so the variance is drawn towards that of plain verdicts.
    variance = (sum((mark - score) ** 2 for mark in marks) + _Z**2 * as_verdicts) / (count + _Z**2)
    worth = count * as_verdicts / variance
    return wilson(score * worth, worth)


def drop_p_value(differences: Iterable[float]) -> float:
    """The chance of a sum this low or lower, if each difference's sign were a coin toss.

    It is exact and one-sided. For verdicts, whose differences are 1 or -1, it is McNemar's test.
    """
    steps = [step for difference in differences if (step := round(difference * _STEPS))]
    sizes = list(map(abs, steps))
    if len(set(sizes)) <= 1:
        return _binomial_tail(sum(step > 0 for step in steps), len(steps))
    gained = sum(step for step in steps if step > 0)
    return _sum_tail(gained, sizes)


def difference_p_value(differences: Sequence[float]) -> float:
    """The two-sided form of ``drop_p_value``."""
    sign = -1 if sum(differences) > 0 else 1
    return min(1.0, 2 * drop_p_value(sign * difference for difference in differences))


def _binomial_tail(wins: int, flips: int) -> float:
    ways = total = 1
    for taken in range(wins):
        ways = ways * (flips - taken) // (taken + 1)
        total += ways
    return total / (1 << flips)


def _sum_tail(most: int, sizes: Sequence[int]) -> float:
    """The chance of a sum of ``most`` or less, if a coin toss includes each size or not."""
    import numpy as np

    chances, reach = np.zeros(most + 1), 1
    chances[0] = 1
    for size in sorted(sizes):
        reach = min(reach + size, most + 1)
        if size < reach:
            chances[size:reach] += chances[: reach - size]
        chances[:reach] /= 2
    return min(float(chances.sum()), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false alarm among all tests is that of one test."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(p_values[place] * (len(p_values) - rank), 1.0))
        adjusted[place] = highest
    return adjusted


def resampled_interval(clusters: Sequence[tuple[float, int]]) -> tuple[float, float] | None:
    """The 95% interval of a difference, from each conversation's sum of differences and count.

    Questions about one conversation succeed and fail together, so whole ones are drawn.
    """
    if len(clusters) < _FEWEST_CLUSTERS:
        return None
    import numpy as np

    sums, counts = np.array(clusters, dtype=float).T
    generator = np.random.RandomState([0])  # Unlike numpy's newer ones, its stream never changes.
    differences: list[float] = []
    for _ in range(_RESAMPLES // _AT_ONCE):
        drawn = (generator.random_sample((_AT_ONCE, len(sums))) * len(sums)).astype(int)
        differences += (sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1)).tolist()
    differences.sort()
    return percentile(differences, SIGNIFICANCE / 2), percentile(differences, 1 - SIGNIFICANCE / 2)


def margin_of_chance(difference: float, p_value: float) -> float:
    """Half the width of the 95% interval that a difference with this two-sided p-value implies."""
    deviations = NormalDist().inv_cdf(1 - min(p_value, 0.5) / 2)
    return abs(difference) * _Z / deviations


@dataclass(frozen=True)
class Agreement:
    """How a judge's verdicts compare with labels."""

    count: int
    agreement: float
    kappa: float | None
    wrong_accepted: float | None
    right_rejected: float | None

    @classmethod
    def of(cls, labels_and_verdicts: Sequence[tuple[bool, bool]]) -> "Agreement":
        cells, count = Counter(labels_and_verdicts), len(labels_and_verdicts)
        right = cells[True, True] + cells[True, False]
        accepted = cells[True, True] + cells[False, True]
        agreement = (cells[True, True] + cells[False, False]) / count
        by_chance = (right * accepted + (count - right) * (count - accepted)) / count**2
        return cls(
            count=count,
            agreement=agreement,
            kappa=(agreement - by_chance) / (1 - by_chance) if 0 < right < count else None,
            wrong_accepted=cells[False, True] / (count - right) if right < count else None,
            right_rejected=cells[True, False] / right if right else None,
        )


def stratified_sample(questions: Sequence[Question], size: int, seed: int) -> set[str]:
    """The ids of a sample that is proportional by category, and by conversation within each.

    It rests on hashes, since ``random`` may change between versions of Python.
    """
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
