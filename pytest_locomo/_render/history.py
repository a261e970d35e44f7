"""Scores by commit, as tables and as a page."""

import math
from collections import defaultdict
from collections.abc import Sequence

from .._analysis.history import Scorecard
from . import html
from .figures import interval, percent, short_commit
from .outline import Block
from .plot import even_axis
from .terms import label

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 432, 12, 200
_MOST_NAMED = 6  # Points whose commit is written under the axis.


def page(series: Sequence[Sequence[Scorecard]], gaps: Sequence[str]) -> bytes:
    sections = [(table(points), _Trend(points)) for points in series]
    return html.render("history", title="Scores by commit", labels=(), sections=sections, gaps=gaps)


def _headline(points: Sequence[Scorecard]) -> str:
    """The latest run's headline metric, since the points before it may hold fewer."""
    return next((metric for point in reversed(points) for metric in point.scores), "judge")


def table(points: Sequence[Scorecard]) -> Block:
    metric, last = _headline(points), points[-1]
    levels = {point.scores[metric].level for point in points if metric in point.scores}
    one_file = len({point.name for point in points}) == 1
    rows = [["commit" if one_file else "commit, run", "date", label(metric)]]
    has_floor = any(point.overall.longest_option is not None for point in points)
    floor = [label("longest_option")] if has_floor else []
    rows[0] += ["95% interval", *floor, "questions"]
    asides = {}
    for point in points:
        commit = short_commit(point.commit)
        name = commit if one_file else f"{commit:8} {point.name}"
        score = point.scores.get(metric)
        figures = [percent(score.mean), interval(score.interval)] if score else ["-", "-"]
        if has_floor:
            figures.append(percent(point.overall.longest_option))
        rows.append(
            [
                name,
                f"{point.date.astimezone():%Y-%m-%d}",
                *figures,
                f"{score.count if score else 0:,}",
            ]
        )
        level = [score.level or ""] if score and len(levels) > 1 else []
        asides[name] = ", ".join([*point.labels, *level])
    title = f"{last.settings.dataset}, {last.judge} judge"
    is_dirty = any((point.commit or "").endswith("-dirty") for point in points)
    lines = ["A + marks a run with changes that were not committed."] if is_dirty else []
    return Block(f"{last.name}: {title}" if one_file else title, lines, rows, asides=asides)


class _Trend:
    """Where each part of the plot stands. Commits are evenly spaced, whatever their dates."""

    left, right, bottom = _LEFT, _RIGHT, _BOTTOM

    def __init__(self, points: Sequence[Scorecard]) -> None:
        metric = _headline(points)
        self.label = label(metric)
        scored = [(point, point.scores[metric]) for point in points if metric in point.scores]
        ends = [end for _, score in scored for end in score.interval] or [0, 1]
        self.axis = even_axis(min(ends), max(ends), _BOTTOM, _TOP)
        step, every = (_RIGHT - _LEFT) / max(len(scored), 1), math.ceil(len(scored) / _MOST_NAMED)
        self.dots = []
        self.lines: dict[object, list[str]] = defaultdict(list)
        """Each joins the whole runs of one backend, at one level of retrieval."""
        for place, (point, score) in enumerate(scored):
            x = round(_LEFT + step * (place + 0.5), 1)
            is_named = (len(scored) - 1 - place) % every == 0
            commit = short_commit(point.commit) if is_named else ""
            self.dots.append({"x": x, "point": point, "score": score, "commit": commit})
            if point.whole:
                self.lines[point.settings.backend, score.level].append(
                    f"{x},{self.axis.place(score.mean)}"
                )
