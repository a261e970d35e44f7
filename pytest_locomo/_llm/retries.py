"""How long a request keeps trying, and when a server counts as down."""

import asyncio
from dataclasses import dataclass

from .._errors import Outage, SetupError
from . import faults, rates
from .pacing import Pacer
from .protocol import Connection, Request, Response

_TRIES_WHILE_OTHERS_SUCCEED = 8
_FAILURES_OF_AN_OUTAGE = 8
_FAULTS_OF_ONE_CALL = {500, 502, 504}  # A Retry-After with these pauses only that call.
_TIME_OUTS = 3
_REFUSALS_OF_AN_OUTAGE = 6
_LONGEST_RETRY_AFTER = 120  # As in openai's own client.
_CONNECT_PATIENCE = 3.0


@dataclass
class ServerState:
    """The connection to one server, and how it has been doing over all its calls."""

    connection: Connection
    patience: float
    """For how many seconds failed calls are retried."""
    resume_at: float = 0.0
    successes: int = 0
    failures_in_a_row: int = 0


class Retries:
    """Decides when one request has failed for long enough."""

    def __init__(self, server: ServerState, request: Request) -> None:
        self._server = server
        self._request = request
        self._patience = server.patience
        self._now = asyncio.get_running_loop().time
        self._failures = self._own_failures = self._time_outs = 0
        self._successes_seen = server.successes
        self._failing_since: float | None = None

    def wait_after(self, response: Response) -> float:
        """The pause before the next try, after a fault that is no rate limit."""
        server, now = self._server, self._now()
        self._failures += 1
        server.failures_in_a_row += 1
        if server.successes > self._successes_seen or self._failing_since is None:
            self._own_failures += 1  # While others succeed, this is no outage.
            self._successes_seen, self._failing_since = server.successes, now
        if response.timed_out:
            # The server may charge for such a call, so it is repeated only once or twice.
            self._time_outs += 1
            if self._time_outs >= (2 if response.seconds >= self._patience else _TIME_OUTS):
                raise Outage(f"{self._request.model} gave {response.text}")
        else:
            self._give_up_if_lasting(response, now - self._failing_since)

        wait = faults.backoff(self._failures)
        asked = self._asked_pause(response)
        is_outage = server.failures_in_a_row >= _FAILURES_OF_AN_OUTAGE
        if is_outage or (asked is not None and response.status not in _FAULTS_OF_ONE_CALL):
            server.resume_at = max(server.resume_at, now + (wait if asked is None else asked))
        return max(wait, asked or 0)

    def note_rate_limit(self, response: Response, pacer: Pacer) -> None:
        """A rate limit is waited for. It stops the run only if it lets nothing through."""
        self._asked_pause(response)
        if self._failing_since is not None:
            self._failing_since = self._now()  # A wait for the limit is no part of an outage.
        seconds = self._now() - pacer.refused_since
        # Twice --locomo-retry-for, since a limit may rightly refuse calls for its default 60 s.
        lasting = pacer.refusals_in_a_row >= _REFUSALS_OF_AN_OUTAGE and seconds > 2 * self._patience
        if lasting and not pacer.in_flight:
            raise SetupError(
                f"Stopped, since nothing gets through: {self._request.model} has refused every "
                f"call for {seconds:,.0f} s ({faults.describe(response)}). "
                "Resume later, or raise --locomo-retry-for."
            )

    def _give_up_if_lasting(self, response: Response, seconds: float) -> None:
        never_reached = response.status == 0 and not self._server.successes
        patience = min(self._patience, _CONNECT_PATIENCE) if never_reached else self._patience
        outlasted = seconds >= patience and self._failures > 2
        if outlasted and never_reached:
            raise SetupError(
                f"Cannot reach {self._request.endpoint} ({faults.describe(response)}). "
                "Start the server, or check its address."
            )
        if outlasted or self._own_failures >= _TRIES_WHILE_OTHERS_SUCCEED:
            raise Outage(f"{self._request.model} kept failing ({faults.describe(response)})")

    def _asked_pause(self, response: Response) -> float | None:
        """Stops the run if the server asks for a longer pause than is worth sitting out."""
        asked = rates.retry_after(response)
        if asked is not None and asked > max(_LONGEST_RETRY_AFTER, self._patience):
            raise SetupError(
                f"{self._request.endpoint} asks for a pause of {asked:,.0f} s "
                f"({faults.describe(response)}). Resume after that."
            )
        return asked
