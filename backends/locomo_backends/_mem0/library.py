"""The mem0ai library, with an embedded store for each speaker of each conversation."""

import copy
import hashlib
import json
import re
import shutil
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from pytest_locomo import SetupError, Workspace

from .._stores import KUZU_LIMITS, OpenStores
from .._support import read_text
from .driver import Batch, Ingestion, Query
from .hybrid import HybridSearch
from .instructions import choose_instructions, fact_prompt, with_date
from .watched import Watch, WatchedEmbedder, WatchedModel

_EMBEDDED = ("qdrant", "chroma", "faiss")
_REMOTE = ("host", "url", "api_key", "client")


class Library:
    def __init__(
        self,
        workspace: Workspace,
        config: Path | None,
        model: str | None,
        embedding_model: str,
        instructions: str | None,
        graph: bool,
    ) -> None:
        from mem0.utils.factory import EmbedderFactory

        self._workspace = workspace
        self._graph = graph
        self._opening = Lock()
        self._stores = OpenStores(self._open, _Store.close)
        self._config = own = _read_config(config) if config else {}
        self.details = {"config": _fingerprint(own)} if config else {}
        key = "custom_fact_extraction_prompt" if graph else "custom_instructions"
        self._instructions = own.get(key) if instructions is None else instructions
        own.pop(key, None)
        self._relayed = {
            "llm": _use_openai(own, "llm", model or workspace.model),
            "embedder": _use_openai(own, "embedder", embedding_model),
        }
        self.details |= {part: str(own[part]["config"].get("model")) for part in self._relayed}
        section = own["embedder"]
        embedder = EmbedderFactory.create(section["provider"], dict(section["config"]), None)
        if self._relayed["embedder"]:
            embedder.client = workspace.openai()
        self._dimensions = len(embedder.embed("probe", "search"))
        self._hybrid = None if graph else HybridSearch(self._vector_store())
        if self._hybrid:
            self.details["search"] = str(self._hybrid)
            if warning := self._hybrid.warning():
                workspace.warn(warning)

    def has_store(self, user: str) -> bool:
        return (self._folder(user) / "user_id").exists()

    def add(self, user: str, ingestion: Ingestion) -> list[bool]:
        if self.has_store(user):
            return self._fill(user, ingestion, cached=True)[0]
        self._create(user, ingestion.speaker)
        kept, linked = self._fill(user, ingestion, cached=True)
        if ingestion.infer and self._relayed["llm"] and not (any(kept) and linked):
            # The cache kept the empty replies. Replace them, or every new run would fail too.
            self.forget(user)
            self._create(user, ingestion.speaker)
            kept, linked = self._fill(user, ingestion, cached=False)
        if any(kept) and not linked:
            raise RuntimeError("Mem0 built no graph; its model must be able to call tools")
        return kept

    def search(self, user: str, query: Query) -> Any:
        """The question's time is not passed on, since the library refuses ``reference_date``."""
        with self._stores.use(user) as store, store.watch.failures.raised():
            search = partial(store.memory.search, query.text, **query.options())
            if self._graph:
                return search(user_id=store.user_id, limit=query.limit)
            rerank = "reranker" in self._config
            return search(filters={"user_id": store.user_id}, top_k=query.limit, rerank=rerank)

    def forget(self, user: str) -> None:
        if not self.has_store(user):
            return
        if not self._is_embedded():
            with self._stores.use(user) as store:
                entities = getattr(store.memory, "entity_store", None)
                for collection in filter(None, [store.memory.vector_store, entities]):
                    collection.delete_col()
        self._stores.close(user)
        shutil.rmtree(self._folder(user))

    def close(self) -> None:
        self._stores.close_all()

    def _create(self, user: str, speaker: str) -> None:
        folder = self._folder(user)
        folder.mkdir()
        # The graph names its "I" after the user id, so that must be the speaker.
        (folder / "user_id").write_text(re.sub(r"\s+", "_", speaker), encoding="utf-8")

    def _fill(self, user: str, ingestion: Ingestion, cached: bool) -> tuple[list[bool], bool]:
        """Which sessions left a memory, and whether the graph, if there is one, has any link."""
        kept, linked = {batch.session: False for batch in ingestion.batches}, not self._graph
        with self._stores.use(user) as store:
            store.watch.cached = cached
            for batch in ingestion.batches:
                with store.watch.failures.raised():
                    found = self._add_batch(store, batch, ingestion)
                kept[batch.session] |= bool(found["results"])
                linked |= bool(found.get("relations", {}).get("added_entities"))
            store.watch.cached, store.watch.session_time = True, None
        return list(kept.values()), linked

    def _add_batch(self, store: "_Store", batch: Batch, ingestion: Ingestion) -> Any:
        instructions = choose_instructions(self._instructions, ingestion.chat)
        prompt = with_date(instructions, batch.time)
        store.watch.session_time = batch.time
        if self._graph:
            # In mem0ai 1, instructions replace its whole prompt. So ours get that prompt in front.
            if not (self._instructions and instructions):
                prompt = f"{fact_prompt(batch.time, ingestion.chat)}\n{prompt}"
            store.memory.config.custom_fact_extraction_prompt = prompt
        return store.memory.add(
            batch.messages,
            user_id=store.user_id,
            metadata=batch.metadata,
            infer=ingestion.infer,
            prompt=prompt,
        )

    def _folder(self, user: str) -> Path:
        return self._workspace.directory / user

    def _vector_store(self) -> str:
        return str(self._config.get("vector_store", {}).get("provider", "qdrant"))

    def _is_embedded(self) -> bool:
        settings = self._config.get("vector_store", {}).get("config") or {}
        return self._vector_store() in _EMBEDDED and not any(map(settings.get, _REMOTE))

    def _open(self, user: str) -> "_Store":
        # mem0 first opens a Kuzu database without limits, and few of those fit in a process.
        with self._opening:
            return self._build(user)

    def _build(self, user: str) -> "_Store":
        from mem0 import Memory

        folder, config = self._folder(user), copy.deepcopy(self._config)
        user_id = (folder / "user_id").read_text(encoding="utf-8")
        # Whatever the user's file says, these never point at their real memories.
        config["history_db_path"] = str(folder / "history.db")
        section = config.setdefault("vector_store", {"provider": "qdrant"})
        settings = section["config"] = section.get("config") or {}
        settings["collection_name"] = user.replace("-", "_")
        if self._vector_store() != "chroma":
            settings["embedding_model_dims"] = self._dimensions
        if self._is_embedded():
            settings["path"] = str(folder / "vectors")
        if self._vector_store() == "qdrant":
            settings["on_disk"] = True  # Or mem0ai 1.x empties the folder when it opens it.
        if self._graph:
            config["graph_store"] = {"provider": "kuzu", "config": {"db": ":memory:"}}
        store = _Store(Memory.from_config(config), user_id)
        for owner in filter(None, [store.memory, getattr(store.memory, "graph", None)]):
            relay = {part: self._workspace if own else None for part, own in self._relayed.items()}
            owner.llm = WatchedModel(owner.llm, relay["llm"], store.watch)
            owner.embedding_model = WatchedEmbedder(
                owner.embedding_model, relay["embedder"], store.watch
            )
        if self._hybrid:
            self._hybrid.equip(store.memory)
        if self._graph:
            self._move_graph(store.memory.graph, folder / "graph.kuzu")
        return store

    def _move_graph(self, graph: Any, path: Path) -> None:
        import kuzu

        graph.graph.close()
        graph.db.close()
        graph.db = kuzu.Database(str(path), **KUZU_LIMITS)
        graph.graph = kuzu.Connection(graph.db)
        graph.embedding_dims = self._dimensions
        graph.kuzu_create_schema()


class _Store:
    def __init__(self, memory: Any, user_id: str) -> None:
        self.memory = memory
        self.user_id = user_id
        self.watch = Watch()

    def close(self) -> None:
        graph, vectors = getattr(self.memory, "graph", None), self.memory.vector_store
        parts = [graph.graph, graph.db] if graph else []
        for part in (*parts, getattr(vectors, "client", None), self.memory):
            if close := getattr(part, "close", None):
                close()


def _read_config(path: Path) -> dict[str, Any]:
    import yaml
    from mem0.configs.base import MemoryConfig

    text = read_text(path)
    try:
        config = json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError) as error:
        # Not the parser's message, which quotes the line, and the line may hold a key.
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise SetupError(f"{path}, line {line}: not valid JSON or YAML. Mend it there.") from None
    if not isinstance(config, dict):
        raise SetupError(
            f"{path} must hold what Memory.from_config takes: llm, embedder and so on."
        )
    if strangers := config.keys() - (MemoryConfig.model_fields.keys() - {"graph_store"}):
        raise SetupError(
            f"{path} has {min(map(str, strangers))!r}, which would be ignored. Remove it. "
            "For a graph, use the mem0-graph backend."
        )
    return config


def _fingerprint(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _use_openai(config: dict[str, Any], part: str, model: str) -> bool:
    """Complete a section, and say whether its calls go through the run's own server."""
    section = config[part] = {"provider": "openai", **(config.get(part) or {})}
    settings = section["config"] = section.get("config") or {}
    if (
        section["provider"] != "openai"
        or settings.get("api_key")
        or settings.get("openai_base_url")
    ):
        return False
    settings.setdefault("model", model)
    settings["api_key"] = "unused"
    return True
