"""Agent frameworks' own stores: any LangGraph ``BaseStore``, and any ADK ``BaseMemoryService``.

The user's function builds the store, so it is measured as their agent has it set up. Each turn is
stored as it is, and the store alone ranks.
"""

import asyncio
import inspect
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pkgutil import resolve_name
from typing import Annotated, Any
from uuid import uuid4

from more_itertools import sliced
from pydantic import Field

from pytest_locomo import Conversation, Memory, Session, SetupError, Turn

from ._common.base import BuiltIn, distinct_batches, sdk, versions
from ._common.models import choose_embedding_model, embed
from ._common.turns import parse_time, short_turns

Function = Annotated[str, Field(description="module:function, called with the run's folder")]
Persistent = Annotated[bool, Field(description="Whether the memories outlive the process")]
Concurrency = Annotated[int | None, Field(gt=0, description="The calls that it takes at once")]
_APP = "locomo"
_BATCH = 100
_TURN_MARK = "-turn-"


class _Framework(BuiltIn):
    @cached_property
    def _resources(self) -> AsyncExitStack:
        return AsyncExitStack()

    async def close(self) -> None:
        await self._resources.aclose()

    async def _build(self, name: str, kind: type) -> tuple[Any, dict[str, str]]:
        """What the user's function gives, opened, and what the report should say of it."""
        try:
            function = resolve_name(name)
            parameters = inspect.signature(function).parameters
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise SetupError(
                f"Cannot load {name!r}: {error}. Give module:function, with no .py, for a module "
                "that imports from the root folder."
            ) from None
        details = {}
        if "embed" in parameters:
            model = details["embedding_model"] = choose_embedding_model(None)
            function = partial(function, embed=partial(embed, self.workspace, model))
        built = function(self.workspace.directory)
        if inspect.isawaitable(built):
            built = await built
        # The frameworks open their database stores as context managers.
        if isinstance(built, AbstractAsyncContextManager):
            built = await self._resources.enter_async_context(built)
        elif isinstance(built, AbstractContextManager):
            built = self._resources.enter_context(built)
        if not isinstance(built, kind):
            raise SetupError(f"{name} gave a {type(built).__name__}. Return a {kind.__name__}.")
        return built, details | {"class": type(built).__name__}


@dataclass
class LangGraph(_Framework):
    """Any LangGraph store with an index, from a function of yours. Needs the langgraph extra."""

    store: Function
    persistent: Persistent = False
    concurrency: Concurrency = None

    ingest_options = ("store", "persistent")
    _code_option = "store"

    async def start(self) -> dict[str, str]:
        self._base = sdk("langgraph.store.base", "langgraph")
        self._store, details = await self._build(self.store, self._base.BaseStore)
        # An async store's blocking methods work on any thread but that of its own event loop.
        await asyncio.to_thread(self._require_index)
        return versions("langgraph") | details

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        for session in conversation.sessions:
            for turns in distinct_batches(short_turns(session), str, _BATCH):
                self._store.batch([self._put(namespace, session, turn) for turn in turns])

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        items = self._store.search((_APP, namespace), query=query, limit=limit)
        values = (item.value for item in items)
        return [Memory(v["text"], parse_time(v["time"]), [v["turn"]]) for v in values]

    def forget(self, namespace: str) -> None:
        place, keys = (_APP, namespace), list[str]()
        for offset in count(0, _BATCH):
            if not (items := self._store.search(place, limit=_BATCH, offset=offset)):
                break
            keys += [item.key for item in items]
        for some in sliced(keys, _BATCH):
            self._store.batch([self._base.PutOp(place, key, None) for key in some])

    def _put(self, namespace: str, session: Session, turn: Turn) -> Any:
        value = {"text": str(turn), "time": session.time.isoformat(), "turn": turn.id}
        # The index's own ``fields`` name the user's values, which ours do not have.
        return self._base.PutOp((_APP, namespace), uuid4().hex, value, index=["text"])

    def _require_index(self) -> None:
        """A store with no index takes a query without complaint, and ignores it."""
        place, texts = (_APP, f"probe-{uuid4().hex}"), ("The kettle is blue.", "Trains run late.")
        try:
            for key, text in enumerate(texts):
                self._store.put(place, str(key), {"text": text}, index=["text"])
            found = [self._store.search(place, query=text, limit=2) for text in texts]
        finally:
            for key in range(len(texts)):
                self._store.delete(place, str(key))
        first, second = ([item.key for item in items] for items in found)
        if first and first == second:
            raise SetupError(
                f"The store from {self.store} ignores the query, as one with no index does. Build "
                'it with index={"embed": embed, "dims": N}. If your function names a parameter '
                "embed, it is given the run's embedder."
            )


@dataclass
class Adk(_Framework):
    """Any memory service of Google's ADK, from a function of yours. Needs the adk extra."""

    service: Function
    persistent: Persistent = False
    concurrency: Concurrency = None

    ingest_options = ("service", "persistent")
    _code_option = "service"

    async def start(self) -> dict[str, str]:
        kind = sdk("google.adk.memory", "adk").BaseMemoryService
        self._service, details = await self._build(self.service, kind)
        if inspect.iscoroutinefunction(close := getattr(self._service, "close", None)):
            self._resources.push_async_callback(close)
        return versions("google-adk") | details

    async def ingest(self, namespace: str, conversation: Conversation) -> None:
        from google.adk.sessions import Session as AdkSession

        for session in conversation.sessions:
            events = [_event(session, turn) for turn in session.turns]
            await self._service.add_session_to_memory(
                AdkSession(id=uuid4().hex, app_name=_APP, user_id=namespace, events=events)
            )

    async def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        found = await self._service.search_memory(app_name=_APP, user_id=namespace, query=query)
        return [_memory(entry) for entry in found.memories[:limit]]  # ADK takes no limit.


def _event(session: Session, turn: Turn) -> Any:
    from google.adk.events import Event
    from google.genai.types import Content, Part

    role = "model" if turn.role == "assistant" else "user"
    return Event(
        id=f"{uuid4().hex}{_TURN_MARK}{turn.id}",
        author=turn.speaker,
        timestamp=session.time.timestamp(),  # In the local zone, in which ADK writes it back.
        content=Content(role=role, parts=[Part(text=str(turn))]),
    )


def _memory(entry: Any) -> Memory:
    """A service that returns events names their ids. One that extracts facts names no source."""
    text = "\n".join(part.text for part in entry.content.parts or () if part.text)
    event = str(entry.custom_metadata.get("event_id") or entry.id)
    turn = event.partition(_TURN_MARK)[2]
    return Memory(text, parse_time(entry.timestamp), [turn] if turn else [])
