"""A backend's own model calls, made by the run's pool."""

from typing import Any

from .._llm.pool import ModelPool
from .._llm.protocol import Endpoint, Request


async def relay(
    pool: ModelPool, phase: str, path: str, body: dict[str, Any], cached: bool
) -> tuple[dict[str, Any], bool]:
    """The reply, and whether it came from the cache."""
    endpoint = Endpoint.of("EMBEDDING") if path == "/embeddings" else Endpoint.default()
    reply = await pool.ask(Request(endpoint, phase, body, path), dict, cached=cached)
    return reply.value, reply.seconds is None
