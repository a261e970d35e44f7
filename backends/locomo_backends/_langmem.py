from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from pydantic import Field

from pytest_locomo import Backend, Conversation, Memory

from ._extraction import Garbled, insist, require_some
from ._models import (
    EmbeddingModel,
    ExtractingModel,
    choose_embedding_model,
    embed,
    load_memories,
    save_memories,
)
from ._support import SIDES, batches, dated, each_side, interleave, role, sdk, share, versions

_SHELF = ("memories",)
_EMBEDDED_AT_ONCE = 64


@dataclass
class LangMem(Backend):
    """LangMem's memory manager, a store a speaker. Needs the langmem extra and OPENAI_API_KEY."""

    model: ExtractingModel = None
    embedding_model: EmbeddingModel = None
    batch_size: Annotated[int, Field(gt=0, description="A speaker's messages in one call")] = 1
    _stores: dict[tuple[str, str], tuple[Any, list[Memory]]] = field(
        default_factory=dict, init=False
    )

    persistent = True
    concurrency = 16
    top_k = 20
    ingest_options = ("model", "embedding_model", "batch_size")

    def start(self) -> dict[str, str]:
        for module in ("langmem", "langchain_openai"):
            sdk(module, "langmem")
        self._lock = Lock()
        self._model = self.model or self.workspace.model
        self._embedding_model = choose_embedding_model(self.embedding_model)
        self._dimensions = len(self._embed(["probe"])[0])
        models = {"model": self._model, "embedding_model": self._embedding_model}
        return versions("langmem", "langgraph") | models

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        require_some(sum(each_side(partial(self._ingest_side, namespace, conversation))), "LangMem")
        for side in SIDES:
            self._store(namespace, side)  # Now, so that no search's latency includes it.

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        def search_side(side: str) -> list[Memory]:
            store, memories = self._store(namespace, side)
            found = store.search(_SHELF, query=query, limit=share(limit))
            return [memories[int(item.key)] for item in found]

        return interleave(each_side(search_side), limit)

    def forget(self, namespace: str) -> None:
        for side in SIDES:
            self._stores.pop((namespace, side), None)
            self._path(namespace, side).unlink(missing_ok=True)

    def _ingest_side(self, namespace: str, conversation: Conversation, side: str) -> int:
        store = self._new_store()
        managers = {cached: self._manager(store, cached) for cached in (True, False)}
        memories: dict[str, Memory] = {}
        for session in conversation.sessions:
            own = [turn for turn in session.turns if role(conversation, turn, side) == "user"]
            for turns in batches(own, self.batch_size):
                messages = [{"role": "user", "content": dated(session, turn)} for turn in turns]
                for put in insist(partial(_invoke, managers, messages)):
                    key, value = put["key"], put["value"]
                    # The manager writes in threads whose errors it never looks at.
                    if getattr(store.get(_SHELF, key), "value", None) != value:
                        raise RuntimeError("LangMem failed to store a memory")
                    earlier = memories[key].sources if key in memories else ()
                    sources = [*earlier, *(turn.id for turn in turns)]
                    memories[key] = Memory(value["content"]["content"], session.time, sources)
        kept = [memory for key, memory in memories.items() if store.get(_SHELF, key)]
        save_memories(self._path(namespace, side), kept)
        return len(kept)

    def _manager(self, store: Any, cached: bool) -> Any:
        from langchain_openai import ChatOpenAI
        from langmem import create_memory_store_manager
        from pydantic import SecretStr

        client = self.workspace.openai(cached=cached)
        model = ChatOpenAI(
            model=self._model,
            api_key=SecretStr("unused"),
            client=client.chat.completions,
            root_client=client,
            use_responses_api=False,
            disable_streaming=True,
            callbacks=[_garble_alarm()],
        )
        return create_memory_store_manager(model, namespace=_SHELF, store=store)

    def _store(self, namespace: str, side: str) -> tuple[Any, list[Memory]]:
        """LangGraph's SQLite store needs extensions that many Pythons lack, so this is rebuilt."""
        from langgraph.store.base import PutOp

        with self._lock:
            if (namespace, side) not in self._stores:
                store, memories = self._new_store(), load_memories(self._path(namespace, side))
                puts = [
                    PutOp(_SHELF, str(place), {"content": {"content": memory.text}})
                    for place, memory in enumerate(memories)
                ]
                for batch in _distinct_batches(puts):
                    store.batch(batch)
                self._stores[namespace, side] = store, memories
            return self._stores[namespace, side]

    def _new_store(self) -> Any:
        from langgraph.store.memory import InMemoryStore

        fields = ["content.content"]
        return InMemoryStore(
            index={"dims": self._dimensions, "embed": self._embed, "fields": fields}
        )

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        return embed(self.workspace, self._embedding_model, texts)

    def _path(self, namespace: str, side: str) -> Path:
        return self.workspace.directory / f"{namespace}-{side}.json"


def _distinct_batches(puts: Sequence[Any]) -> list[Sequence[Any]]:
    """The store fails on a batch that holds one text twice."""
    firsts = {str(put.value): put for put in reversed(puts)}
    repeats = [[put] for put in puts if firsts[str(put.value)] is not put]
    return [*batches(list(firsts.values()), _EMBEDDED_AT_ONCE), *repeats]


def _invoke(managers: dict[bool, Any], messages: list[dict[str, str]], cached: bool) -> Any:
    from langsmith import tracing_context

    with tracing_context(enabled=False):
        return managers[cached].invoke({"messages": messages})


def _garble_alarm() -> Any:
    """LangMem drops a malformed tool call without a word."""
    from langchain_core.callbacks import BaseCallbackHandler

    class Alarm(BaseCallbackHandler):
        raise_error = True

        def on_llm_end(self, response: Any, **_: Any) -> None:
            message = response.generations[0][0].message
            inserts = [call["args"] for call in message.tool_calls if call["name"] == "Memory"]
            if (
                message.invalid_tool_calls
                or message.response_metadata.get("finish_reason") in ("length", "content_filter")
                or not all(isinstance(insert.get("content"), str) for insert in inserts)
            ):
                raise Garbled("the extracting model gave a malformed or cut-off tool call")

    return Alarm()
