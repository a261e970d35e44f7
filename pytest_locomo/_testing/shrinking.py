"""Makes a failing history as short and plain as it can be while it still fails."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from .steps import History, Restart, Say, SayMany, Search, Step, Together, users_in

_PLAIN_NAMES = ("ana", "ben", "cy", "dee")


def shrink(
    steps: History, fails: Callable[[History], bool], tries: int = 150, seconds: float = 120
) -> History:
    """Each try may cost money, so it settles for what it has after so many, or so long."""
    deadline = time.monotonic() + seconds

    @cache
    def still_fails(candidate: History) -> bool:
        is_spent = still_fails.cache_info().currsize >= tries or time.monotonic() > deadline
        return not is_spent and fails(candidate)

    if (merged := tuple(_merged(steps))) != steps and still_fails(merged):
        steps = merged
    while True:
        steps = shortest = _delete(steps, still_fails)
        while simpler := next(filter(still_fails, _simpler(steps)), None):
            steps = simpler
        if steps == shortest:
            return steps


def _merged(steps: History) -> Iterator[Step]:
    """Where only their number matters, messages that no check names can join a loop."""
    values = [step.check.value for step in steps if isinstance(step, Search) and step.check]

    def idle_speaker(step: Step) -> str | None:
        if isinstance(step, Say) and not any(value in step.text for value in values):
            return step.user
        return step.user if isinstance(step, SayMany) else None

    start = 0
    for _, group in groupby(steps, idle_speaker):
        run = list(group)
        if loop := next((step for step in run if isinstance(step, SayMany)), None):
            count = sum(step.count if isinstance(step, SayMany) else 1 for step in run)
            run, start = [replace(loop, count=count, start=start)], start + count
        yield from run


def _delete(steps: History, fails: Callable[[History], bool]) -> History:
    """Try to do without each half, then each quarter, and so on down to single steps."""
    size = len(steps)
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(steps):
            if (rest := steps[:start] + steps[start + size :]) and fails(rest):
                steps = rest
            else:
                start += size
    return steps


def _simpler(steps: History) -> Iterator[History]:
    """What is left in the end matters: a test with odd ids or with dates fails because of them."""
    users = users_in(steps)
    if len(users) <= len(_PLAIN_NAMES) and not set(users) <= set(_PLAIN_NAMES):
        names = dict(zip(users, _PLAIN_NAMES, strict=False))
        yield tuple(_changed(step, lambda s: replace(s, user=names[s.user])) for step in steps)
    if (undated := tuple(_changed(step, _undated) for step in steps)) != steps:
        yield undated
    for place, step in enumerate(steps):
        for smaller in _smaller(step):
            yield (*steps[:place], smaller, *steps[place + 1 :])


def _changed(step: Step, change: Callable[[Any], Any]) -> Step:
    if isinstance(step, Together):
        return Together(tuple(map(change, step.says)))
    return step if isinstance(step, Restart) else change(step)


def _undated(step: Step) -> Step:
    return replace(step, on=None) if isinstance(step, Say | SayMany) else step


def _smaller(step: Step) -> Iterator[Step]:
    match step:
        case Together(says) if len(says) > 2:
            yield from (Together(says[:n] + says[n + 1 :]) for n in range(len(says)))
        case SayMany():
            yield from (replace(step, count=count) for count in _less(step.count) if count)
        case Say():
            yield from (replace(step, after=after) for after in _less(step.after))
            yield from (replace(step, before=before) for before in _less(step.before))
            sentences = re.split(r"(?<=[.!?]) ", step.text)
            for kept in filter(None, _less(len(sentences))):
                yield replace(step, text=" ".join(sentences[:kept]))
                yield replace(step, text=" ".join(sentences[-kept:]))


def _less(number: int) -> list[int]:
    return sorted({0, number // 2, number * 7 // 8} - {number})
