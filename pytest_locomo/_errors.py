"""The ways a run goes wrong, and the signal that stops it. None of them is a wrong answer."""

import asyncio
from collections.abc import Iterable
from difflib import get_close_matches


class SetupError(Exception):
    """Something that the user must put right. The message names the remedy.

    Raised by a backend, it stops the whole run with that one message.
    """


class StepFailed(Exception):
    """One ingestion, search, answer or verdict failed. The rest of the run goes on."""


class Outage(StepFailed):
    """A model call gave up on a fault that may pass: no connection, a time-out or a server error.

    After any other failed model call, that very request was refused or its reply was unusable.
    """


class ConnectionFailed(StepFailed):
    """The backend raised ConnectionError or TimeoutError, so another try may work."""


class RunStopped(Exception):
    """Nothing new may be started. What is stored can be resumed."""


class WorkerLost(Exception):
    """The process at the other end is gone."""


class StopSignal:
    """Shared by every part of a run. Once it is set, none of them starts new work."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._is_set = asyncio.Event()

    def set(self, reason: str) -> RunStopped:
        """The first reason stands. Call it on the run's event loop."""
        self.reason = self.reason or reason
        self._is_set.set()
        return RunStopped(self.reason)

    def check(self) -> None:
        if self.reason:
            raise RunStopped(self.reason)

    async def wait(self) -> None:
        await self._is_set.wait()


def unknown(kind: str, name: str, choices: Iterable[str]) -> SetupError:
    known = sorted(choices)
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, n=1))
    remedy = f"Choose from: {', '.join(known)}." if known else "There are none: leave it out."
    return SetupError(f"Unknown {kind} {name!r}.{guess} {remedy}")
