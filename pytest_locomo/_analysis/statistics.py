"""Intervals and tests. All are exact or seeded, so the same input gives the same output."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
_RESAMPLES = 10_000
_FEWEST_CLUSTERS = 5  # With fewer, resampling gives an interval that is far too narrow.


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def percentile(ordered: Sequence[float], fraction: float) -> float:
    place = (len(ordered) - 1) * fraction
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def wilson(correct: int, count: int) -> tuple[float, float]:
    centre = (correct + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(correct * (count - correct) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - spread if correct else 0.0, centre + spread if correct < count else 1.0)


def drop_p_value(wins: int, losses: int) -> float:
    """The chance of so few wins, if each flip went either way at random. One-sided."""
    flips, ways, total = wins + losses, 1, 1
    for taken in range(wins):
        ways = ways * (flips - taken) // (taken + 1)
        total += ways
    return total / (1 << flips)


def mcnemar(wins: int, losses: int) -> float:
    """Exact and two-sided."""
    return min(1.0, 2 * drop_p_value(min(wins, losses), max(wins, losses)))


def resampled_interval(clusters: Sequence[tuple[int, int]]) -> tuple[float, float] | None:
    """For a difference, from each conversation's net wins and count.

    Questions about one conversation succeed and fail together, so whole ones are drawn.
    """
    if len(clusters) < _FEWEST_CLUSTERS:
        return None
    generator = random.Random(0)
    draws = (generator.choices(clusters, k=len(clusters)) for _ in range(_RESAMPLES))
    differences = sorted(sum(net for net, _ in d) / sum(count for _, count in d) for d in draws)
    return percentile(differences, SIGNIFICANCE / 2), percentile(differences, 1 - SIGNIFICANCE / 2)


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
