"""Memobase, whose server hides some failures. So what it holds is checked after each session."""

import json
import re
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from more_itertools import constrained_batches
from pydantic import Field

from pytest_locomo import Conversation, Memory, Turn

from ._common.base import read_text, required, sdk, short_hash
from ._common.documents import model_was_limited
from ._common.errors import ReportedError, status
from ._common.extraction import Kept, require_some
from ._common.service import Service, Wait, ignoring, wait_until
from ._common.sides import StorePerSpeaker, role
from ._common.turns import TURN_BYTES, short_turns

# The server silently drops what a flush holds beyond 16,384 tokens, and 1,024 may be waiting.
_INSERT_BYTES = 2 * TURN_BYTES
_ALL = 1_000_000
_ALL_DAYS = 36_500  # By default the server searches only what it stored in the last 180 days.
_NAMED_IN_WARNINGS = 10
# What surrounds a context in any language: a title with its instruction, headings and dashes.
_TEMPLATE = re.compile(r"^# .*\n.*|^## .*|[-\s]", re.MULTILINE)


class _ModelLimit(ReportedError):
    """The server's own model provider refused it with a 429."""


class _Buffer:
    """One user's inserts. The server processes them at a flush, or once 1,024 tokens are waiting.

    If its model is rate-limited then, it stores nothing of them, marks them as failed and never
    looks at them again. Those are always the latest inserts, so they are sent once more.
    """

    def __init__(self, service: Service, user: Any, wait: float) -> None:
        self._service = service
        self._user = user
        self._wait = wait
        self._unsent: deque[object] = deque()
        self._sent: list[object] = []
        self._resent = self._count("failed")  # Failed inserts stay listed after a resend.
        self._was_limited = False

    def insert(self, blob: object) -> None:
        self._unsent.append(blob)
        self._service.write(self._send, flush=False)

    def flush(self) -> None:
        # A write, because after any other failure a second flush would succeed with nothing to do.
        self._service.write(self._send, flush=True)
        wait_until(lambda: not self._count("processing"), self._wait, "Memobase's processing")
        if failed := self._count("failed") - self._resent:
            raise ConnectionError(f"Memobase failed to process {failed} inserts")
        self._sent.clear()

    def _count(self, state: str) -> int:
        return len(self._service.read(self._user.buffer, "chat", state))

    def _send(self, *, flush: bool) -> None:
        if self._was_limited:
            lost = len(self._user.buffer("chat", "failed")) - self._resent
            self._unsent.extendleft(self._sent.pop() for _ in range(lost))
            self._resent += lost
            self._was_limited = False
        try:
            while self._unsent:
                self._user.insert(self._unsent[0], sync=True)
                self._sent.append(self._unsent.popleft())
            if flush:
                self._user.flush(sync=True)
        except _ModelLimit:
            if self._unsent:  # The server took this insert before it called its model.
                self._sent.append(self._unsent.popleft())
            self._was_limited = True
            raise


@dataclass
class Memobase(StorePerSpeaker):
    """Memobase. Needs the memobase extra, MEMOBASE_API_KEY and MEMOBASE_PROJECT_URL."""

    max_tokens: Annotated[int, Field(gt=0, description="Of each speaker's context")] = 3000
    event_similarity: Annotated[float, Field(ge=0, le=1, description="The least that counts")] = 0.2
    fill_window: Annotated[bool, Field(description="Fill the context with events")] = True
    batch_size: Annotated[int, Field(gt=0, description="Messages in one insert")] = 2
    profile_config: Annotated[
        Path | None, Field(description="A YAML file. It replaces the whole project's")
    ] = None
    wait: Wait = 600

    read_only_search = True
    concurrency = 10
    top_k = 2
    ingest_options = ("batch_size", "profile_config")
    _warned = 0

    def start(self) -> dict[str, str]:
        self._sdk = sdk("memobase", "memobase")
        key = required("MEMOBASE_API_KEY", "your project's token")
        url = required("MEMOBASE_PROJECT_URL", "your server's address").rstrip("/")
        self._profile = read_text(self.profile_config) if self.profile_config else None
        self._service = Service(f"Memobase at {url}", "MEMOBASE_API_KEY", self.workspace)

        def connect() -> None:
            self._client = self._sdk.MemoBaseClient(project_url=f"{url}/", api_key=key)
            self._opened.callback(self._client.client.close)
            self._client.client.timeout = self.wait  # A flush waits for the server's model.
            self._client.client.event_hooks["response"].append(_raise_reported_error)
            # Not the health check, which takes any key.
            _exists(self._client.get_user, str(uuid.uuid4()))

        self._service.reach(connect, "Start it, or check MEMOBASE_PROJECT_URL.")
        details = {"address": url}
        if self._profile:
            details["profile"] = short_hash(self._profile)
        return details

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        if self._profile:
            self._service.read(self._client.update_config, self._profile)
        users = self._ingest_stores(namespace, conversation, partial(self._add, namespace))
        self._report_gaps(conversation, users)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        found = self._each_store(namespace, lambda name, _: self._context(_user_id(name), query))
        contexts = [context for context in found if context]
        return list(map(Memory, contexts if limit >= len(contexts) else ["\n".join(contexts)]))

    def _forget_store(self, name: str) -> None:
        self._service.read(_exists, self._client.delete_user, _user_id(name))

    def _add(self, namespace: str, conversation: Conversation, name: str, side: str) -> Kept:
        user = self._client.get_user(_user_id(name), no_get=True)

        def create() -> None:
            if not _exists(self._client.get_user, user.user_id):
                self._client.add_user({"namespace": namespace}, id=user.user_id)

        self._service.read(create)
        buffer = _Buffer(self._service, user, self.wait)
        events = self._count_events(user.user_id)
        kept = Kept([], had_earlier=events > 0)
        for session in conversation.sessions:
            turns = short_turns(session)
            for batch in constrained_batches(turns, _INSERT_BYTES, self.batch_size, _bytes):
                messages = [
                    {
                        "role": role(conversation, turn, side),
                        # The server puts the alias, if any, and the role before the content.
                        "content": str(turn).removeprefix(f"{turn.speaker}: "),
                        "alias": None if turn.speaker.lower() == turn.role else turn.speaker,
                        "created_at": f"{session.time:%Y-%m-%d %H:%M}",
                    }
                    for turn in batch
                ]
                buffer.insert(self._sdk.ChatBlob(messages=messages))
            buffer.flush()
            before, events = events, self._count_events(user.user_id)
            if any(role(conversation, turn, side) == "user" for turn in turns) or events > before:
                kept.sessions.append(events > before)
        return kept

    def _count_events(self, user_id: str) -> int:
        """The events that hold something. A model's empty or garbled reply fails no buffer."""
        listed = self._get(f"/users/event/{user_id}", topk=_ALL)["events"]
        events = [event["event_data"] or {} for event in listed]
        if facts := sum(map(_count_facts, events)):
            self._require_searchable(user_id, facts)
        return sum(bool(_count_facts(event) or event.get("profile_delta")) for event in events)

    def _require_searchable(self, user_id: str, facts: int) -> None:
        """The server stores a fact whose embedding failed, and no search ever finds it."""
        route = f"/users/event_gist/search/{user_id}"
        try:
            found = self._get(route, query="anything", topk=_ALL, similarity_threshold=-1)["gists"]
        except ReportedError as error:
            if status(error) != 501:
                raise
            self.workspace.warn(
                "Memobase's event embedding is off, so each context holds the latest events, "
                "whatever the question. Set enable_event_embedding on the server."
            )
            return
        if len(found) < facts:
            # On ConnectionError the run starts the conversation again, in a new namespace.
            raise ConnectionError(
                f"Memobase cannot search {facts - len(found)} of its {facts} facts; "
                "check its embedding model"
            )

    def _report_gaps(self, conversation: Conversation, users: Sequence[Kept]) -> None:
        """A model may rightly skip a session, but not all that a speaker said in several."""
        require_some(any(user.anything for user in users), "Memobase")
        if any(len(user.sessions) > 1 and not user.anything for user in users):
            raise RuntimeError("Memobase kept nothing of one speaker; check its model")
        sessions = [remembered for user in users for remembered in user.sessions]
        if skipped := sessions.count(False):
            self._warned += 1
            gap = f"{skipped} of the {len(sessions)} sessions sent for {conversation.id}"
            if self._warned > _NAMED_IN_WARNINGS:
                gap = "sessions of further conversations"
            self.workspace.warn(
                f"Memobase kept nothing of {gap}. Its model either skipped them, or gave empty "
                "or garbled replies: see the server's log."
            )

    def _context(self, user_id: str, query: str) -> str | None:
        context: str = self._get(
            f"/users/context/{user_id}",
            max_token_size=self.max_tokens,
            chats_str=json.dumps([{"role": "user", "content": query}]),
            event_similarity_threshold=self.event_similarity,
            fill_window_with_events=self.fill_window,
            time_range_in_days=_ALL_DAYS,
        )["context"]
        if _TEMPLATE.sub("", context):
            return context
        # A deleted user gets the same empty template as one with nothing relevant.
        if not self._service.read(_exists, self._client.get_user, user_id):
            raise LookupError(f"Memobase no longer has the user {user_id}; start a new run")
        return None

    def _get(self, route: str, **parameters: object) -> Any:
        """The SDK's own methods put a question in the URL unescaped: "#" would cut it short."""
        get = partial(self._client.client.get, route, params=parameters)
        return self._service.read(lambda: self._sdk.network.unpack_response(get()).data)


def _raise_reported_error(response: Any) -> None:
    """The server sends its failures as HTTP 200 with an ``errno``, which the SDK discards."""
    reply = json.loads(response.read()) if response.is_success else {}
    if not reply.get("errno"):
        return
    said = str(reply.get("errmsg"))
    # These are the words of the OpenAI client inside the server.
    if "Error code: 429" in said and model_was_limited("Memobase", said):
        raise _ModelLimit(429, said)
    raise ReportedError(reply["errno"], said)


def _exists(call: Callable[[str], object], user_id: str) -> bool:
    with ignoring(404):
        call(user_id)
        return True
    return False


def _bytes(turn: Turn) -> int:
    return len(turn.text.encode(errors="replace"))


def _count_facts(event: dict[str, Any]) -> int:
    """The server makes a searchable fact, a "gist", of each dashed line of an event's summary."""
    return sum(line.strip().startswith("-") for line in (event.get("event_tip") or "").split("\n"))


def _user_id(store: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, store))
