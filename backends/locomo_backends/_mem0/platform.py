"""Mem0's hosted platform."""

from datetime import datetime
from functools import partial
from typing import Any

from pytest_locomo import SetupError, Workspace

from .._common.base import required, setting
from .._common.extraction import Kept
from .._common.service import Service, ignoring, wait_until
from .._common.turns import utc
from .instructions import choose_instructions
from .options import Additions, Options


class Platform:
    def __init__(self, options: Options, workspace: Workspace) -> None:
        from mem0 import MemoryClient

        if options.config or options.model or options.embedding_model:
            raise SetupError("config and the models are the library's. Add the option mode=oss.")
        key = required("MEM0_API_KEY", "your Mem0 key (or give the option mode=oss)")
        url = setting("MEM0_BASE_URL") or None
        self.details = {"address": url} if url else {}
        self._options = options
        self._service = Service("Mem0's platform", "MEM0_API_KEY", workspace)
        self._client = self._service.reach(
            partial(MemoryClient, api_key=key, host=url),
            "Check the network, and MEM0_BASE_URL if it is set.",
        )
        self._client.client.timeout = 60

    def add(self, user: str, additions: Additions) -> Kept:
        """The platform does not say what each session left, so one value stands for them all."""
        given: dict[str, Any] = {"user_id": user}
        instructions = choose_instructions(self._options.instructions, additions.chat)
        if instructions and self._options.infer:
            given["custom_instructions"] = instructions
        for session, add in additions.adds:
            time = int(utc(session.time).timestamp())
            reply = self._service.write(self._client.add, timestamp=time, **add, **given)
            # Adds are queued, so only waiting for each keeps later facts after earlier ones.
            self._wait_for(reply, "Mem0's extraction")
        return Kept([bool(self.search(user, additions.speaker, 1, None, threshold=0)["results"])])

    def search(self, user: str, query: str, limit: int, time: datetime | None, **given: Any) -> Any:
        if time:  # Or the platform counts "last week" from today.
            given["reference_date"] = int(utc(time).timestamp())
        filters = {"user_id": user}
        return self._service.read(self._client.search, query, filters=filters, top_k=limit, **given)

    def forget(self, user: str) -> None:
        # As a keyword: in filters it would go out as a Python repr.
        self._wait_for(self._service.read(self._client.delete_all, user_id=user), "Mem0's deletion")
        # The raw messages go only with the user. The SDK's delete_users would discard the event.
        delete = partial(self._client.client.delete, f"/v2/entities/user/{user}/")
        with ignoring(404):
            if (reply := self._service.read(lambda: delete().raise_for_status())).content:
                self._wait_for(reply.json(), "Mem0's deletion")

    def close(self) -> None:
        self._client.client.close()

    def _wait_for(self, reply: dict[str, Any], what: str) -> None:
        if event := reply.get("event_id"):
            wait_until(partial(self._succeeded, event), self._options.wait, what)

    def _succeeded(self, event: str) -> bool:
        """The SDK has no way to wait, so this asks the route itself."""
        get = partial(self._client.client.get, f"/v1/event/{event}/")
        state = self._service.read(lambda: get().raise_for_status().json())
        if state["status"] == "FAILED":
            raise RuntimeError(f"Mem0's event {event} failed: {state.get('error') or 'no reason'}")
        return bool(state["status"] == "SUCCEEDED")
