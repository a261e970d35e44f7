"""Holding calls back until a rate limit will admit them.

Retrying after each 429 is not enough: calls that were refused together come back together, and
the allowance goes unused while they wait.
"""

import asyncio
from collections import deque
from contextlib import suppress

from . import rates
from .protocol import Response
from .rates import Bucket, MeasuredRate, Ticket

_LONGEST_UNCHECKED_WAIT = 120.0
_SECONDS_A_HOLD_IS_SHOWN = 2.0
_SHORTEST_WAIT = 0.001
# A busy server refuses some calls at any pace, while a limit refuses nearly all once it is reached.
_REFUSALS_OF_A_LIMIT = 12
_AMONG_CALLS = 15


class Pacer:
    """Admits one model's calls in the order they came, as fast as its limits allow."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self.refusals_in_a_row = 0
        """Refusals since the last success. Calls that were sent together count as one."""
        self.refused_since = 0.0
        self.in_flight = 0
        self._shown_until = 0.0
        self._slots = slots
        self._now = asyncio.get_running_loop().time
        self._turn = asyncio.Lock()
        self._news = asyncio.Event()
        self._buckets = [Bucket("tokens"), Bucket("requests")]
        self._measured = MeasuredRate()
        self._has_limit = False
        self._last_refused: deque[int] = deque(maxlen=_REFUSALS_OF_A_LIMIT)
        self._issued = self._issued_at_refusal = self._refused_back_to_back = 0
        self._resume_at = self._admitted_at = 0.0

    @property
    def is_limited(self) -> bool:
        """Whether a call is held or just was. The delay keeps a progress line from flickering."""
        return self._now() < self._shown_until

    async def admit(self, tokens: int) -> Ticket:
        """Takes one of the pool's slots, until ``release``.

        A call that is held takes none, so one model's limit never holds up another's calls.
        """
        # Taking turns admits one call in each round of the event loop, which is too few for a
        # wide pool. So calls take turns only while one of them is held.
        if not self._turn.locked():
            await self._slots.acquire()
            if not self._turn.locked() and self._delay(tokens) <= _SHORTEST_WAIT:
                return self._issue(tokens)
            self._slots.release()
        async with self._turn:
            while True:
                while (delay := self._delay(tokens)) > _SHORTEST_WAIT:
                    self._news.clear()
                    self._shown_until = self._now() + delay + _SECONDS_A_HOLD_IS_SHOWN
                    with suppress(TimeoutError):
                        async with asyncio.timeout(delay):
                            await self._news.wait()
                await self._slots.acquire()
                if self._delay(tokens) <= _SHORTEST_WAIT:
                    break
                self._slots.release()  # A refusal came in while it waited for the slot.
            return self._issue(tokens)

    def release(self) -> None:
        self.in_flight -= 1
        self._slots.release()

    def _issue(self, tokens: int) -> Ticket:
        self.in_flight += 1
        self._shown_until = min(self._shown_until, self._now() + _SECONDS_A_HOLD_IS_SHOWN)
        self._issued += 1
        self._admitted_at = self._now()
        ticket = Ticket(self._issued, self._admitted_at, tokens)
        self._measured.take(ticket)
        for bucket in self._buckets:
            bucket.take(ticket)
        return ticket

    def passed(self, ticket: Ticket, response: Response) -> None:
        """The call met no rate limit."""
        if response.ok:
            self.refusals_in_a_row = 0
            self._measured.admitted(ticket)
        self._observe(ticket, response)

    def refused(self, ticket: Ticket, response: Response) -> None:
        """The call got a 429. Others are held back only once that has proved to be a limit."""
        now, asked = self._now(), rates.retry_after(response)
        ticket.refused = True
        seen = self._observe(ticket, response)
        empty = {bucket: state for bucket, state in seen.items() if bucket.explains(state, ticket)}
        self._last_refused.append(ticket.number)
        self._has_limit |= asked is not None or bool(empty) or self._refuses_nearly_all()
        if not self._has_limit:
            self._measured.begin_span(ticket, now)
            return
        if asked is not None:
            self._resume_at = max(self._resume_at, now + asked)
        if ticket.number <= self._issued_at_refusal:
            return  # It was sent before the pace last changed, so it says nothing of the new one.
        # A refusal comes back sooner than a reply. So if other calls were sent since the last
        # refusal and none has been refused by now, they got through, and the count starts again.
        is_next = ticket.number == self._issued_at_refusal + 1
        self._refused_back_to_back = self._refused_back_to_back + 1 if is_next else 1
        self._issued_at_refusal = self._issued
        if not self.refusals_in_a_row:
            self.refused_since = now
        self.refusals_in_a_row += 1
        for bucket, state in empty.items():
            bucket.keep_more_in_reserve()
            if asked is None and self.refusals_in_a_row > 1:
                # The allowance has not been refilling, so it must come back all at once.
                self._resume_at = now + min(state.reset, _LONGEST_UNCHECKED_WAIT)
        if not empty or self._delay(ticket.tokens) <= _SHORTEST_WAIT:
            self._measured.slow_down(ticket, self._refused_back_to_back, now)

    def _refuses_nearly_all(self) -> bool:
        numbers = self._last_refused
        return len(numbers) == numbers.maxlen and max(numbers) - min(numbers) < _AMONG_CALLS

    def _observe(self, ticket: Ticket, response: Response) -> dict[Bucket, rates.Allowance]:
        seen = {}
        for bucket in self._buckets:
            if allowance := rates.allowance(response.headers, bucket.unit):
                bucket.observe(allowance, ticket)
                seen[bucket] = allowance
                self._news.set()
        return seen

    def _delay(self, tokens: int) -> float:
        now = self._now()
        refill = max(bucket.delay(tokens, now) for bucket in self._buckets)
        # Our model of the server's bucket can be wrong, and only another call will show that.
        refill = min(refill, self._admitted_at + _LONGEST_UNCHECKED_WAIT - now)
        return max(refill, self._measured.delay(now), self._resume_at - now)
