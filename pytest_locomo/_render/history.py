"""What changed and when: a sentence, then the scores by commit as tables and plots."""

import math
from collections.abc import Iterator, Sequence

from .._analysis.comparison import recorded_by_both
from .._analysis.history import HistoryRow, Scorecard
from .._provenance import SHAPING
from .._text import brief, counted
from . import html
from .figures import percent, sentence, short_commit
from .outline import Block
from .plot import even_axis
from .terms import heading, label

KEY = (
    "A commit is the one at which the run was made, with a + for uncommitted changes. A change is "
    "since the last run of the same backend and questions, and a baseline's gate gives the verdict."
)
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 432, 12, 200
_MOST_NAMED = 6  # Points whose commit is written under the axis.
_MOST_SETTINGS = 3
_LEAST_RANGE = 0.02  # Or the axis would blow noise up to the height of the plot.
_HASHES = {"backend_code": "the backend's code", "answer_prompt": "the answer prompt"}
_UNTOLD = {*_HASHES, "reuses", "dataset_fingerprint", "answers_hash"}


def finding(step: HistoryRow, subject: str) -> str:
    """``subject`` is the first line of the message of the run's commit, if git has it."""
    assert step.before
    card, commit = step.card, short_commit(step.card.commit)
    quoted = f' ("{brief(subject)}")' if subject else ""
    if not card.commit or (card.commit == step.before.commit and not commit.endswith("+")):
        where = f"in {card.name}"
    elif commit.endswith("+"):
        where = f"in uncommitted changes after {commit.removesuffix('+')}{quoted}"
    else:
        where = f"at {commit}{quoted}"
    if step.began_leaking:
        what = f"Leaks began {where}."
    else:
        moves = [(step.worse, "worse"), (step.better, "better")]
        (most, way), (rest, other_way) = moves if step.difference < 0 else reversed(moves)
        size = f"{heading(_label(step))} {step.verdict} {percent(abs(step.difference))} points"
        others = f"{rest:,}" if rest else "none"
        what = f"{size} {where}: {counted(most, 'question')} got {way}, {others} {other_way}."
    return " ".join([what, *list(_changed_settings(step.before, card))[:_MOST_SETTINGS]])


def _label(step: HistoryRow) -> str:
    return step.card.judge_label if step.metric == "judge" else label(step.metric)


def _changed_settings(earlier: Scorecard, later: Scorecard) -> Iterator[str]:
    before, now = recorded_by_both(earlier.settings, later.settings)
    known = [name for name in SHAPING if name in before.model_fields_set & now.model_fields_set]
    names = ["backend"] if before.backend != now.backend else known
    for name, was, is_now in before.changes(now, [n for n in names if n not in _UNTOLD]):
        option = name.removeprefix("backend_options.")
        called = name.replace("_", " ") if option == name else f"the option {option}"
        yield sentence(f"{called} was {was}, and is {is_now}")
    for name, called in _HASHES.items():
        if name in names and before.changes(now, [name]):
            yield sentence(f"{called} changed")


def table(steps: Sequence[HistoryRow]) -> Block:
    metric, last = steps[-1].metric, steps[-1].card
    cards = [step.card for step in steps]
    is_one_file = len({card.name for card in cards}) == 1
    levels = {card.scores[metric].level for card in cards if metric in card.scores}
    floors = ["longest_option"] if last.overall.longest_option is not None else []
    header = [
        "commit" if is_one_file else "commit, run",
        "date",
        _label(steps[-1]),
        *map(label, floors),
    ]
    rows, asides = [[*header, "change", "worse", "better", "verdict"]], {}
    for place, step in enumerate(steps, 1):
        card, score = step.card, step.card.scores.get(metric)
        name = short_commit(card.commit) + ("" if is_one_file else f" {card.name}")
        name = name.removeprefix("- ")  # A run that was made outside git.
        name += f" ({place})" if name in asides else ""
        figures = [percent(getattr(card.overall, own)) for own in [metric, *floors]]
        change = ["-"] * 4
        if step.before:
            points = percent(step.difference, sign="+")
            change = [points, f"{step.worse:,}", f"{step.better:,}", step.verdict]
        rows.append([name, f"{card.date.astimezone():%Y-%m-%d}", *figures, *change])
        level = [score.level or ""] if score and len(levels) > 1 else []
        asides[name] = ", ".join([*card.labels, *level])
    title = f"{last.settings.dataset}, {last.judge} judge"
    return Block(f"{last.name}: {title}" if is_one_file else title, table=rows, asides=asides)


def page(
    series: Sequence[Sequence[HistoryRow]], answer: Sequence[str], link: str, gaps: Sequence[str]
) -> bytes:
    sections = [(table(steps), _Trend(steps)) for steps in series]
    content = {"answer": answer, "link": link, "sections": sections, "gaps": gaps, "key": KEY}
    return html.render("history", None, title="Scores by commit", labels=(), **content)


class _Trend:
    """Where each part of the plot stands. Commits are evenly spaced, whatever their dates."""

    left, right, bottom = _LEFT, _RIGHT, _BOTTOM

    def __init__(self, steps: Sequence[HistoryRow]) -> None:
        metric = steps[-1].metric
        self.label = _label(steps[-1])
        scored = [step for step in steps if metric in step.card.scores]
        means = [step.card.scores[metric].mean for step in scored] or [0, 1]
        low, high = max(min(means) - _LEAST_RANGE / 2, 0), min(max(means) + _LEAST_RANGE / 2, 1)
        self.axis = even_axis(low, high, _BOTTOM, _TOP)
        width, every = (_RIGHT - _LEFT) / len(means), math.ceil(len(means) / _MOST_NAMED)
        self.dots = []
        spots = {}
        for place, (step, mean) in enumerate(zip(scored, means, strict=False)):
            spot = round(_LEFT + width * (place + 0.5), 1), self.axis.place(mean)
            spots[id(step.card)] = spot
            is_named = (len(scored) - 1 - place) % every == 0
            commit = short_commit(step.card.commit) if is_named and step.card.commit else ""
            start = spots.get(id(step.before)) if step.card.whole else None
            self.dots.append((step, mean, spot, start, commit))
