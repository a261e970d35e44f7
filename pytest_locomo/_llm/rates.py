"""When a rate limit will admit the next call.

If the server's headers describe the limit, ``Bucket`` follows them. If not, ``MeasuredRate``
learns the rate from the calls that got through.
"""

import math
import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime

from .protocol import Response

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)"
_WAIT_IN_TEXT = re.compile(rf'(?:(?:try again|retry) (?:in|after) |retryDelay": ?")((?:{_PART})+)')
_REMEMBERED_CALLS = 1024
_REMEMBERED_REFUSALS = 128
_FIRST_GAP = 0.05
_LONGEST_GAP = 60.0
_LONGEST_BACKOFF = 4.0
_REFUSALS_BEFORE_BACKOFF = 3
_SECONDS_OF_A_LONG_ROW = 20.0
_SPEED_UP = 0.01
_TRIAL_SPEED = 16


@dataclass(frozen=True, slots=True)
class Allowance:
    """The state of one limit, on tokens or on requests, when a request arrived."""

    limit: float
    remaining: float
    reset: float
    """The seconds until ``remaining`` is back at ``limit``."""


def allowance(headers: Mapping[str, str], unit: str) -> Allowance | None:
    try:
        limit = float(headers[f"x-ratelimit-limit-{unit}"])
        remaining = float(headers[f"x-ratelimit-remaining-{unit}"])
        reset = _seconds(headers[f"x-ratelimit-reset-{unit}"])
    except (KeyError, ValueError):
        return None
    # Azure sends -1 where it has no figure.
    if reset is None or not (0 <= remaining <= limit < math.inf and limit):
        return None
    return Allowance(limit, remaining, reset)


def retry_after(response: Response) -> float | None:
    """The pause that the server asks for. Gemini names it only in the body."""
    headers = response.headers
    if (milliseconds := _seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := _seconds(headers.get("retry-after", ""))) is not None:
        return seconds
    said = _WAIT_IN_TEXT.search(response.text)
    return _seconds(said[1]) if said else None


def _seconds(text: str) -> float | None:
    """The seconds that a header stands for: a number, a span like "6m0s", or a time to come."""
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    with suppress(ValueError):
        seconds = float(text)
        if seconds > 1e9:  # No wait is 30 years long, so this is a Unix time.
            seconds -= time.time()
        return max(seconds, 0.0) if math.isfinite(seconds) else None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(parse(text).timestamp() - time.time(), 0.0)
    return None


@dataclass(slots=True)
class Ticket:
    """One admitted call."""

    number: int
    time: float
    tokens: int
    refused: bool = False


class Bucket:
    """A copy of the server's own bucket of tokens or requests, kept true by its headers."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self._limit = self._level = self._rate = self._at = 0.0
        self._reserve = 0.02
        self._newest_seen = -1
        self._tickets: deque[Ticket] = deque(maxlen=_REMEMBERED_CALLS)

    def delay(self, tokens: int, now: float) -> float:
        if not self._rate:
            return 0.0
        return (self._needed(tokens) - self._level_at(now)) / self._rate

    def take(self, ticket: Ticket) -> None:
        self._tickets.append(ticket)
        self._level = self._level_at(ticket.time) - self._size(ticket.tokens)
        self._at = ticket.time

    def observe(self, allowance: Allowance, ticket: Ticket) -> None:
        if ticket.number < self._newest_seen and not ticket.refused:
            return
        self._newest_seen = max(self._newest_seen, ticket.number)
        self._limit = allowance.limit
        used = allowance.limit - allowance.remaining
        if used and allowance.reset:
            self._rate = used / allowance.reset  # The limit may be for a minute, or for a day.
        # The headers tell of the moment when that call arrived, so later calls are added.
        while self._tickets and self._tickets[0].number <= ticket.number:
            self._tickets.popleft()
        self._level, self._at = allowance.remaining, ticket.time
        for later in self._tickets:
            if not later.refused:
                self._level = max(self._level_at(later.time) - self._size(later.tokens), 0)
                self._at = later.time

    def explains(self, allowance: Allowance, ticket: Ticket) -> bool:
        """Whether it is this limit that refused the call."""
        return allowance.remaining < 2 * self._size(ticket.tokens)

    def keep_more_in_reserve(self) -> None:
        """For when the server counts more tokens than we do, or others use the same key."""
        self._reserve = min(self._reserve + 0.04, 0.5)

    def _size(self, tokens: int) -> int:
        return tokens if self.unit == "tokens" else 1

    def _needed(self, tokens: int) -> float:
        size = self._size(tokens)
        # A full bucket stops refilling, which wastes allowance, so the reserve stops short of it.
        with_reserve = min(size + self._reserve * self._limit, 0.9 * self._limit)
        return min(max(size, with_reserve), self._limit)

    def _level_at(self, moment: float) -> float:
        return min(self._level + self._rate * (moment - self._at), self._limit)


@dataclass(slots=True)
class _SinceRefusal:
    """What has got through since one refusal."""

    refused: Ticket
    known_at: float
    end: float = 0.0
    calls: int = 0
    tokens: int = 0

    def add(self, ticket: Ticket) -> None:
        # A call that was sent before the refusal came back may have overtaken the refused one.
        if ticket.time > self.known_at:
            self.end = max(self.end, ticket.time)
            self.calls += 1
            self.tokens += ticket.tokens

    def rates(self) -> tuple[float, float]:
        """Calls and tokens a second.

        One call is left out, since the allowance may have been almost enough for the refused one.
        """
        if self.calls < 2:
            return 0.0, 0.0
        seconds, tokens = self.end - self.refused.time, self.tokens - self.refused.tokens
        enough = tokens >= self.refused.tokens  # Fewer would give far too low a rate.
        return (self.calls - 1) / seconds, tokens / seconds if enough else 0.0


class MeasuredRate:
    """For a limit that headers do not describe.

    The allowance is used up at every refusal, so what gets through after one proves a rate. Calls
    are spaced to the best rate proved, and then ever closer until the next refusal.

    Some refusals come from a busy server, at any pace. So the rate never falls, and only a long
    row of refusals lengthens the wait.
    """

    def __init__(self) -> None:
        self._spans: deque[_SinceRefusal] = deque(maxlen=_REMEMBERED_REFUSALS)
        self._calls_a_second = self._tokens_a_second = 0.0
        self._next_at = self._widest_gap = self._seconds_to_refuse = 0.0
        self._streak = self._refusals_in_a_row = 0
        self._row_began = self._seconds_of_row = 0.0

    def delay(self, now: float) -> float:
        return self._next_at - now

    def take(self, ticket: Ticket) -> None:
        self._streak += 1  # The gap shrinks with each call since the last refusal.
        gap = self._gap(ticket.tokens) * 0.5 ** (_SPEED_UP * self._streak**2)
        if self._refusals_in_a_row > 1:
            # The known rate did not admit a call, so this may be no steady limit at all. Once a
            # call is not refused, the next ones find out by following it closely.
            if self._streak == 1:
                gap = self._seconds_to_refuse
            elif self._calls_a_second:
                gap /= _TRIAL_SPEED
        self._next_at = ticket.time + gap

    def admitted(self, ticket: Ticket) -> None:
        for span in self._spans:
            span.add(ticket)
            calls, tokens = span.rates()
            self._calls_a_second = max(self._calls_a_second, calls)
            self._tokens_a_second = max(self._tokens_a_second, tokens)

    def begin_span(self, refused: Ticket, now: float) -> None:
        self._spans.append(_SinceRefusal(refused, now))

    def slow_down(self, ticket: Ticket, refusals_in_a_row: int, now: float) -> None:
        self.begin_span(ticket, now)
        # A run that was idle has proved little, so one stray refusal must not set a slow pace.
        self._widest_gap = min(max(2 * self._widest_gap, _FIRST_GAP), _LONGEST_GAP)
        self._streak, self._refusals_in_a_row = 0, refusals_in_a_row
        self._seconds_to_refuse = 1.5 * (now - ticket.time)
        wait = self._gap(ticket.tokens)
        if refusals_in_a_row == 1:
            # An allowance that comes back all at once is gone for about as long each time.
            if self._seconds_of_row > _SECONDS_OF_A_LONG_ROW:
                wait = max(wait, min(0.6 * self._seconds_of_row, _LONGEST_GAP))
            self._row_began = now
        elif (doublings := min(refusals_in_a_row - _REFUSALS_BEFORE_BACKOFF, 20)) > 0:
            wait = max(wait, min(max(wait, _FIRST_GAP) * 2.0**doublings, _LONGEST_BACKOFF))
        self._seconds_of_row = now - self._row_began
        self._next_at = now + wait

    def _gap(self, tokens: int) -> float:
        if not self._calls_a_second:
            return min(_FIRST_GAP, self._widest_gap)
        by_tokens = tokens / self._tokens_a_second if self._tokens_a_second else 0.0
        return min(max(1 / self._calls_a_second, by_tokens), self._widest_gap)
