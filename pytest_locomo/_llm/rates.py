"""Two ways to tell when a rate limit will admit the next call."""

from collections import deque
from dataclasses import dataclass

from .headers import Allowance

_REMEMBERED_CALLS = 1024
_FIRST_GAP = 0.05
_LONGEST_GAP = 60.0
_LONGEST_BACKOFF = 4.0
_CALLS_A_MEASUREMENT = 8
_SECONDS_A_MEASUREMENT_HOLDS = 600
_SPEED_UP = 0.01
_REFUSALS_A_CALL_THAT_START_A_TRIAL = 0.3
_REFUSALS_THAT_END_A_TRIAL = 6
_TRIAL_SPEED = 16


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
        # Never wait for a full bucket without need, since what it cannot hold is lost.
        with_reserve = min(size + self._reserve * self._limit, 0.9 * self._limit)
        return min(max(size, with_reserve), self._limit)

    def _level_at(self, time: float) -> float:
        return min(self._level + self._rate * (time - self._at), self._limit)


@dataclass(frozen=True, slots=True)
class _Span:
    """What got through between two refusals."""

    end: float
    seconds: float
    calls: int
    tokens: int


class MeasuredRate:
    """For a limit that headers do not describe.

    The allowance is used up at every refusal, so what got through between two of them shows the
    rate. Calls are spaced to that rate, and then ever closer until the next refusal.

    A busy server refuses calls at any pace. So when refusals stay frequent, a few calls are tried
    much faster. If more get through, that is the new rate. If not, the limit is real.
    """

    def __init__(self) -> None:
        self._since: float | None = None
        self._calls = self._tokens = self._streak = 0
        self._spans: deque[_Span] = deque()
        self._seconds_a_call = self._seconds_a_token = 0.0
        self._next_at = 0.0
        self._refusals = 0
        self._on_trial = False
        self._spans_to_trial = self._spans_between_trials = 2

    def delay(self, now: float) -> float:
        return self._next_at - now

    def gap(self, tokens: int) -> float:
        gap = min(max(self._seconds_a_call, tokens * self._seconds_a_token), _LONGEST_GAP)
        return gap / _TRIAL_SPEED if self._on_trial else gap

    def take(self, ticket: Ticket) -> None:
        self._calls += 1
        self._tokens += ticket.tokens
        self._streak += 1
        self._next_at = ticket.time + self.gap(ticket.tokens) * 0.5 ** (_SPEED_UP * self._streak**2)

    def give_back(self, ticket: Ticket) -> None:
        if self._since is None or ticket.time > self._since:
            self._calls -= 1
            self._tokens -= ticket.tokens

    def slow_down(self, ticket: Ticket, refusals_in_a_row: int, now: float) -> None:
        self._refusals += 1
        if self._on_trial and refusals_in_a_row >= _REFUSALS_THAT_END_A_TRIAL:
            self._end_trial()
        self._measure(now)
        self._streak = 0
        gap = self.gap(ticket.tokens)
        backoff = min(gap * 2.0 ** min(refusals_in_a_row - 1, 20), _LONGEST_BACKOFF)
        self._next_at = now + max(gap, backoff)

    def _measure(self, now: float) -> None:
        if self._since is None:
            self._seconds_a_call = _FIRST_GAP
            self._since, self._calls, self._tokens = now, 0, 0
        if self._calls <= 0:
            return
        span = _Span(now, now - self._since, self._calls, self._tokens)
        if span.calls >= _CALLS_A_MEASUREMENT:
            self._plan_trial(span)
            self._spans.append(span)
            self._since, self._calls, self._tokens = now, 0, 0
        while self._spans and self._spans[0].end < now - _SECONDS_A_MEASUREMENT_HOLDS:
            self._spans.popleft()
        # The best span counts. An idle one, or a server that refuses calls at random, would
        # otherwise slow the run more and more.
        spans = self._spans or [span]
        self._seconds_a_call = min(each.seconds / each.calls for each in spans)
        self._seconds_a_token = min(each.seconds / max(each.tokens, 1) for each in spans)

    def _plan_trial(self, span: _Span) -> None:
        refusals, self._refusals = self._refusals, 0
        if self._on_trial and span.seconds / span.calls > 0.7 * self._seconds_a_call:
            self._end_trial()
        elif refusals >= _REFUSALS_A_CALL_THAT_START_A_TRIAL * span.calls:
            self._spans_to_trial -= 1
            self._on_trial = self._spans_to_trial <= 0

    def _end_trial(self) -> None:
        self._on_trial = False
        self._spans_to_trial = self._spans_between_trials
        self._spans_between_trials += 1
