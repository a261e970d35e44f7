"""Where each part of a plot stands, in the units of its SVG."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _LEAST_HEIGHT = 40, 432, 12, 220
_INSET = 14
_MOST_LABELS = 14  # The other points are named when pointed at.
_LINE, _LETTER, _GAP = 15, 8, 7  # A label's height, the width of a letter, and the gap to its dot.
_WIDE_RATIO = 20  # Past this, small values would crowd together on an even axis.


class Dot(NamedTuple):
    name: str
    title: str
    """The tooltip, with the whole name and the figures."""
    amount: float
    score: float
    ends: tuple[float, float]
    is_ranked: bool = True


class Box(NamedTuple):
    left: float
    middle: float
    width: float

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.left + other.width and other.left < self.left + self.width
        return across and abs(self.middle - other.middle) < _LINE


class Placed(NamedTuple):
    point: Dot
    x: float
    y: float
    label: Box | None


class Axis(NamedTuple):
    place: Callable[[float], float]
    ticks: Sequence[float]
    logarithmic: bool = False


class Plot:
    """Each point stands at its true place. It is the labels that make way for each other."""

    left, right, top = _LEFT, _RIGHT, _TOP

    def __init__(self, points: Sequence[Dot]) -> None:
        self.bottom = _TOP + max(_LEAST_HEIGHT, 2 * _LINE * min(len(points), _MOST_LABELS))
        low, high = min(p.ends[0] for p in points), max(p.ends[1] for p in points)
        self.scores = even_axis(low, high, self.bottom, _TOP)
        self.amounts = _amount_axis([point.amount for point in points])
        spots = [(self.amounts.place(p.amount), self.scores.place(p.score)) for p in points]
        boxes = [Box(x - _GAP / 2, y, _GAP) for x, y in spots]
        self.placed: list[Placed] = []
        for point, (x, y) in zip(points, spots, strict=True):
            label = (
                self._label(point.name, x, y, boxes) if len(self.placed) < _MOST_LABELS else None
            )
            self.placed.append(Placed(point, x, y, label))

    def _label(self, name: str, x: float, y: float, dots: Sequence[Box]) -> Box:
        """The nearest place that is free of other labels and, if it can be, of dots."""
        width = _LETTER * len(name)
        places = (
            Box(left, middle, width)
            for middle in sorted(range(_TOP, self.bottom + 1), key=lambda own: abs(own - y))
            for left in (x + _GAP, x - _GAP - width)
            if _LEFT <= left <= _RIGHT - width
        )

        def clashes(box: Box) -> tuple[bool, bool]:
            labels = (own.label for own in self.placed if own.label)
            return any(map(box.overlaps, labels)), any(map(box.overlaps, dots))

        return min(places, key=clashes)

    @staticmethod
    def tick(value: float) -> str:
        for size, letter in ((1e6, "M"), (1e3, "k")):
            if value >= size:
                return f"{value / size:g}{letter}"
        return f"{value:.8f}".rstrip("0").rstrip(".")


def even_axis(low: float, high: float, start: float, end: float) -> Axis:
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
    """Some amount must be above zero."""
    start, end = _LEFT + _INSET, _RIGHT - _INSET
    positive = [amount for amount in amounts if amount > 0]
    if max(positive) < _WIDE_RATIO * min(positive):
        return even_axis(0, max(amounts), start, end)
    lowest, last = math.floor(math.log10(min(positive))), math.ceil(math.log10(max(positive)))
    # Zero has no logarithm, so it gets a place of its own, one step before the rest.
    first = lowest - 1 if 0 in amounts else lowest

    def place(value: float) -> float:
        power = math.log10(value) if value else first
        return round(start + (end - start) * (power - first) / (last - first), 1)

    powers = range(lowest, last + 1, math.ceil((last - first) / 5))
    ticks = [10.0**power for power in powers]
    return Axis(place, [0.0, *ticks] if 0 in amounts else ticks, logarithmic=True)
