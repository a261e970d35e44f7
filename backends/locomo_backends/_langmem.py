"""LangMem, whose model writes and revises memories in a LangGraph store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from more_itertools import sliced
from pydantic import Field, SecretStr

from pytest_locomo import Conversation, Memory, Session, Turn
from pytest_locomo._workload import MEMORY_TOKENS, Calls, ExtractingWorkload, Shape

from ._common.base import distinct_batches, sdk, versions
from ._common.extraction import Garbled, Kept, KeptCheck, insist
from ._common.models import (
    EmbeddingModel,
    ExtractingModel,
    append_memories,
    choose_embedding_model,
    embed,
    embeddable,
    read_memories,
)
from ._common.sides import StorePerSpeaker, as_messages, role
from ._common.stores import OpenStores
from ._common.turns import is_chat, short_turns

_SHELF = ("memories",)
_EMBEDDED_AT_ONCE = 64


class _LangMemWorkload(ExtractingWorkload):
    """Each call follows a search of the store, and what it extracts is embedded."""

    _PROMPT_TOKENS = 2_100

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        calls = shape.batches(self.options["batch_size"] * (2 if shape.is_chat else 1))
        yield self._chat(calls, calls * self._PROMPT_TOKENS + shape.tokens, self._written(shape))
        yield self._embed(2 * calls, shape.tokens + shape.turns * MEMORY_TOKENS)


@dataclass
class LangMem(StorePerSpeaker):
    """LangMem's memory manager, a store a speaker. Needs the langmem extra and OPENAI_API_KEY."""

    model: ExtractingModel = None
    embedding_model: EmbeddingModel = None
    batch_size: Annotated[int, Field(gt=0, description="A speaker's messages in one call")] = 1

    read_only_search = True
    concurrency = 16
    top_k = 20
    ingest_options = ("model", "embedding_model", "batch_size")
    _workload = _LangMemWorkload

    def start(self) -> dict[str, str]:
        for module in ("langmem", "langchain_openai"):
            sdk(module, "langmem")
        self._stores = OpenStores(self._load)
        self._kept = KeptCheck("LangMem", self.workspace)
        self._model = self.model or self.workspace.model
        self._embedding_model = choose_embedding_model(self.embedding_model)
        self._dimensions = len(self._embed(["probe"])[0])
        models = {"model": self._model, "embedding_model": self._embedding_model}
        return versions("langmem", "langgraph") | models

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._kept.verify(namespace, self._ingest_stores(namespace, conversation, self._add))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        def search_store(name: str, count: int) -> list[Memory]:
            with self._stores.use(name) as (store, memories):
                found = store.search(_SHELF, query=query, limit=count)
            return [memories[item.key] for item in found]

        return self._search_stores(namespace, limit, search_store)

    def _forget_store(self, name: str) -> None:
        self._stores.close(name)
        self._path(name).unlink(missing_ok=True)

    def _add(self, conversation: Conversation, name: str, side: str) -> Kept:
        path = self._path(name)
        had_earlier = path.exists()
        path.touch()
        with self._stores.use(name) as (store, memories):
            # LangMem puts a random id in every prompt, so the cache never serves an old reply.
            self._extract(conversation, side, store, memories)
            path.unlink()  # Any earlier memory may have been revised.
            append_memories(path, memories.values())
            cited = {source for memory in memories.values() for source in memory.sources}
        heard = (_heard(conversation, session, side) for session in conversation.sessions)
        return Kept([any(t.id in cited for t in turns) for turns in heard if turns], had_earlier)

    def _extract(
        self, conversation: Conversation, side: str, store: Any, memories: dict[str, Memory]
    ) -> None:
        """``memories`` follows the store, and has each memory's time and sources by its key."""
        chat = is_chat(conversation)
        managers = {cached: self._manager(store, cached) for cached in (True, False)}
        for session in conversation.sessions:
            heard = _heard(conversation, session, side)
            # In a chat, each of the user's messages goes with the assistant's reply.
            for turns in sliced(heard, self.batch_size * (2 if chat else 1)):
                messages = as_messages(conversation, session, turns, side)
                for put in insist(partial(_invoke, managers, messages)):
                    key, value = put["key"], put["value"]
                    # The manager writes in threads whose errors it never looks at.
                    if getattr(store.get(_SHELF, key), "value", None) != value:
                        raise RuntimeError("LangMem failed to store a memory")
                    earlier = memories[key].sources if key in memories else ()
                    sources = list(dict.fromkeys([*earlier, *(turn.id for turn in turns)]))
                    memories[key] = Memory(value["content"]["content"], session.time, sources)
        for key in [key for key in memories if not store.get(_SHELF, key)]:
            del memories[key]

    def _manager(self, store: Any, cached: bool) -> Any:
        from langchain_openai import ChatOpenAI
        from langmem import create_memory_store_manager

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

    def _load(self, name: str) -> tuple[Any, dict[str, Memory]]:
        """Rebuild the store from our file. LangGraph's SQLite one fails on many Python builds."""
        from langgraph.store.base import PutOp
        from langgraph.store.memory import InMemoryStore

        index: Any = {"dims": self._dimensions, "embed": self._embed, "fields": ["content.content"]}
        store, saved = InMemoryStore(index=index), next(read_memories(self._path(name)), [])
        memories = {str(place): memory for place, memory in enumerate(saved)}
        puts = [
            PutOp(_SHELF, key, {"kind": "Memory", "content": {"content": memory.text}})
            for key, memory in memories.items()
        ]
        for batch in distinct_batches(puts, lambda put: str(put.value), _EMBEDDED_AT_ONCE):
            store.batch(batch)
        return store, memories

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        return embed(self.workspace, self._embedding_model, list(map(embeddable, texts)))


def _heard(conversation: Conversation, session: Session, side: str) -> list[Turn]:
    """All of a chat. Between people, a store hears only its own speaker."""
    return [t for t in short_turns(session) if t.role or role(conversation, t, side) == "user"]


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
