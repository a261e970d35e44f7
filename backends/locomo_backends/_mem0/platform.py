"""Mem0's hosted platform."""

import os
from functools import partial
from typing import Any

from pytest_locomo import Workspace

from .._service import Service, wait_until
from .._support import required, utc
from .driver import Batch, Ingestion, Query
from .instructions import choose_instructions


class Platform:
    def __init__(self, workspace: Workspace, instructions: str | None, wait: float) -> None:
        from mem0 import MemoryClient

        key = required("MEM0_API_KEY", "your Mem0 key (or give the option mode=oss)")
        url = os.environ.get("MEM0_BASE_URL") or None
        self.details = {"address": url} if url else {}
        self._instructions = instructions
        self._wait = wait
        self._service = Service("Mem0's platform", "MEM0_API_KEY", workspace)
        self._client = self._service.reach(
            partial(MemoryClient, api_key=key, host=url),
            "Check the network, and MEM0_BASE_URL if it is set.",
        )
        self._client.client.timeout = 60

    def has_store(self, user: str) -> bool:
        return False  # Its ``add`` reports on all that the user holds.

    def add(self, user: str, ingestion: Ingestion) -> list[bool]:
        for batch in ingestion.batches:
            reply = self._service.write(partial(self._add, user, batch, ingestion))
            # Adds are queued, so only waiting for each keeps later facts after earlier ones.
            if event := reply.get("event_id"):
                wait_until(partial(self._succeeded, event), self._wait, "Mem0's extraction")
        return [bool(self.search(user, Query(ingestion.speaker, 1, threshold=0))["results"])]

    def search(self, user: str, query: Query) -> Any:
        options = {"filters": {"user_id": user}, "top_k": query.limit, **query.options()}
        if query.time:  # Or the platform counts "last week" from today.
            options["reference_date"] = int(utc(query.time).timestamp())
        return self._service.read(partial(self._client.search, query.text, **options))

    def forget(self, user: str) -> None:
        # As a keyword: in filters it would go out as a Python repr.
        self._service.read(partial(self._client.delete_all, user_id=user))

    def close(self) -> None:
        self._client.client.close()

    def _add(self, user: str, batch: Batch, ingestion: Ingestion) -> Any:
        instructions = ingestion.infer and choose_instructions(self._instructions, ingestion.chat)
        return self._client.add(
            batch.messages,
            user_id=user,
            metadata=batch.metadata,
            timestamp=int(utc(batch.time).timestamp()),
            infer=ingestion.infer,
            **({"custom_instructions": instructions} if instructions else {}),
        )

    def _succeeded(self, event: str) -> bool:
        """The SDK has no way to wait, so this asks the route itself."""
        get = partial(self._client.client.get, f"/v1/event/{event}/")
        state = self._service.read(lambda: get().raise_for_status().json())
        if state["status"] == "FAILED":
            raise RuntimeError(f"Mem0's event {event} failed: {state.get('error') or 'no reason'}")
        return bool(state["status"] == "SUCCEEDED")
