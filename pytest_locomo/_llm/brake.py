"""The old names of ``budget``, until their last callers have moved."""

import asyncio

from .budget import POLL_SECONDS, TokenBudget

__all__ = ["POLL_SECONDS", "Brake"]


class Brake(TokenBudget):
    pull = TokenBudget.stop

    @property
    def pulled(self) -> asyncio.Event:
        return self.stopped
