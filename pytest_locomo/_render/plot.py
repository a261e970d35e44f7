"""Where each part of a plot stands, in the units of its SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

_LEFT, _RIGHT, _TOP, _LEAST_HEIGHT = 40, 250, 14, 220
_INSET = 14
_LABEL_HEIGHT = 30
_LONGEST_NAME = 22
_WIDE_RATIO = 20  # Past this, small values would crowd together on an even axis.
_APART = 7


@dataclass(frozen=True)
class Point:
    name: str
    colour: int
    amount: float
    amount_text: str
    score: float
    ends: tuple[float, float]


@dataclass(frozen=True)
class Placed:
    point: Point
    x: float
    y: float
    low: float
    high: float
    label_y: float

    @property
    def short_name(self) -> str:
        return elide(self.point.name, _LONGEST_NAME)


@dataclass(frozen=True)
class Axis:
    place: Callable[[float], float]
    ticks: Sequence[float]
    logarithmic: bool = False


class Plot:
    """Labels stand in a column of their own, each with a line to its point, so none overlap."""

    left, right, top = _LEFT, _RIGHT, _TOP

    def __init__(self, points: Sequence[Point]) -> None:
        self.bottom = _TOP + max(_LEAST_HEIGHT, _LABEL_HEIGHT * len(points))
        low, high = min(p.ends[0] for p in points), max(p.ends[1] for p in points)
        self.scores = _even_axis(low, high, self.bottom, _TOP)
        self.amounts = _amount_axis([point.amount for point in points])
        ordered = sorted(points, key=lambda point: -point.score)
        y = self.scores.place
        labels = _apart([y(p.score) for p in ordered], _LABEL_HEIGHT, _TOP, self.bottom)
        # Or the intervals of points with about the same amount would hide each other.
        across = _apart([self.amounts.place(p.amount) for p in ordered], _APART, _LEFT, _RIGHT)
        self.placed = [
            Placed(p, x, y(p.score), y(p.ends[0]), y(p.ends[1]), label_y)
            for p, x, label_y in zip(ordered, across, labels, strict=True)
        ]

    @staticmethod
    def tick(value: float) -> str:
        for size, letter in ((1e6, "M"), (1e3, "k")):
            if value >= size:
                return f"{value / size:g}{letter}"
        return f"{value:.8f}".rstrip("0").rstrip(".")


def elide(name: str, width: int) -> str:
    """In the middle, since the names of a sweep differ at their ends."""
    kept = width - 3
    return name if len(name) <= width else f"{name[: kept // 2]}...{name[kept // 2 - kept :]}"


def _even_axis(low: float, high: float, start: float, end: float) -> Axis:
    rough = (high - low) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis(
        lambda value: round(start + (end - start) * (value / step - first) / (last - first), 1),
        [step * count for count in range(first, last + 1)],
    )


def _amount_axis(amounts: Sequence[float]) -> Axis:
    start, end = _LEFT + _INSET, _RIGHT - _INSET
    positive = [amount for amount in amounts if amount > 0]
    if not positive:
        return Axis(lambda _: (start + end) / 2, [0])
    if max(positive) < _WIDE_RATIO * min(positive):
        return _even_axis(0, max(amounts), start, end)
    lowest, last = math.floor(math.log10(min(positive))), math.ceil(math.log10(max(positive)))
    # Zero has no logarithm, so it gets a place of its own, one step before the rest.
    first = lowest - (0 in amounts)

    def place(value: float) -> float:
        power = math.log10(value) if value else first
        return round(start + (end - start) * (power - first) / (last - first), 1)

    powers = range(lowest, last + 1, math.ceil((last - first) / 5))
    return Axis(place, [*[0.0] * (first < lowest), *(10.0**p for p in powers)], logarithmic=True)


def _apart(wanted: Sequence[float], gap: float, start: float, end: float) -> list[float]:
    """Near these places, in their order and within the bounds, with a gap between any two."""
    gap = min(gap, (end - start) / len(wanted))
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    # Once the gaps are taken out, the places need only never fall.
    packed = [wanted[n] - gap * step for step, n in enumerate(order)]
    raised, lowered = accumulate(packed, max), reversed(list(accumulate(reversed(packed), min)))
    places = [0.0] * len(wanted)
    for step, (n, high, low) in enumerate(zip(order, raised, lowered, strict=True)):
        within = min(max((high + low) / 2, start), end - gap * (len(wanted) - 1))
        places[n] = round(within + gap * step, 1)
    return places
