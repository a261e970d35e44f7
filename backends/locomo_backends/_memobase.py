import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pytest_locomo import Backend, Conversation, Memory

from ._service import Service, Wait, wait_until
from ._support import SIDES, batches, each_side, read_text, required, role, sdk, versions


@dataclass
class Memobase(Backend):
    """Memobase. Needs the memobase extra, MEMOBASE_API_KEY and MEMOBASE_PROJECT_URL."""

    max_tokens: Annotated[int, Field(gt=0, description="Of each speaker's context")] = 3000
    event_similarity: Annotated[float, Field(ge=0, le=1, description="The least that counts")] = 0.2
    fill_window: Annotated[bool, Field(description="Fill the context with events")] = True
    batch_size: Annotated[int, Field(gt=0, description="Messages in one insert")] = 2
    profile_config: Annotated[
        Path | None, Field(description="A YAML file. It replaces the whole project's")
    ] = None
    wait: Wait = 600

    persistent = True
    concurrency = 10
    top_k = 2
    ingest_options = ("batch_size", "profile_config")

    def start(self) -> dict[str, str]:
        self._sdk = sdk("memobase", "memobase")
        key = required("MEMOBASE_API_KEY", "your project's token")
        url = required("MEMOBASE_PROJECT_URL", "your server's address").rstrip("/")
        self._profile = read_text(self.profile_config) if self.profile_config else None
        self._service = Service(f"Memobase at {url}", "MEMOBASE_API_KEY")

        def connect() -> None:
            self._client = self._sdk.MemoBaseClient(project_url=f"{url}/", api_key=key)
            self._client.client.timeout = self.wait  # A flush waits for the server's model.
            # Not the health check, which takes any key.
            self._exists(partial(self._client.get_user, str(uuid.uuid4())))

        self._service.reach(connect, "Start it, or check MEMOBASE_PROJECT_URL.")
        details = versions("memobase") | {"address": url}
        if self._profile:
            details["profile"] = hashlib.sha256(self._profile.encode()).hexdigest()[:16]
        return details

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        if self._profile:
            self._service.read(partial(self._client.update_config, self._profile))
        each_side(partial(self._ingest_side, namespace, conversation))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        contexts = each_side(lambda side: self._context(_user_id(namespace, side), query))
        contexts = [context for context in contexts if context.strip()]
        return list(map(Memory, contexts if limit >= len(contexts) else ["\n".join(contexts)]))

    def forget(self, namespace: str) -> None:
        for side in SIDES:
            delete = partial(self._client.delete_user, _user_id(namespace, side))
            self._service.read(partial(self._exists, delete))

    def close(self) -> None:
        if hasattr(self, "_client"):
            self._client.client.close()

    def _ingest_side(self, namespace: str, conversation: Conversation, side: str) -> None:
        user = self._client.get_user(_user_id(namespace, side), no_get=True)

        def create() -> None:
            if not self._exists(partial(self._client.get_user, user.user_id)):
                self._client.add_user({"namespace": namespace}, id=user.user_id)

        def buffers(status: str) -> Any:
            return self._service.read(partial(user.buffer, "chat", status))

        self._service.read(create)
        for session in conversation.sessions:
            for turns in batches(session.turns, self.batch_size):
                messages = [
                    {
                        "role": role(conversation, turn, side),
                        "content": str(turn),
                        "alias": turn.speaker,
                        "created_at": f"{session.time:%Y-%m-%d %H:%M}",
                    }
                    for turn in turns
                ]
                self._service.write(
                    partial(user.insert, self._sdk.ChatBlob(messages=messages), sync=True)
                )
            self._service.read(partial(user.flush, sync=True))
        wait_until(lambda: not buffers("processing"), self.wait, "Memobase's processing")
        if failed := buffers("failed"):
            raise RuntimeError(f"Memobase failed to process {len(failed)} inserts")

    def _context(self, user_id: str, query: str) -> str:
        # Not user.context(), which puts the question in the URL unescaped: "#" would cut it short.
        parameters = {
            "max_token_size": self.max_tokens,
            "chats_str": json.dumps([{"role": "user", "content": query}]),
            "event_similarity_threshold": self.event_similarity,
            "fill_window_with_events": self.fill_window,
        }

        def get() -> str:
            response = self._client.client.get(f"/users/context/{user_id}", params=parameters)
            return str(self._sdk.network.unpack_response(response).data["context"])

        return self._service.read(get)

    def _exists(self, call: Callable[[], object]) -> bool:
        try:
            call()
        except Exception as error:
            # The server reports a missing user inside an HTTP 200, and the SDK keeps only the text.
            if isinstance(error, self._sdk.error.ServerError) and "not found" in str(error).lower():
                return False
            raise
        return True


def _user_id(namespace: str, side: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}-{side}"))
