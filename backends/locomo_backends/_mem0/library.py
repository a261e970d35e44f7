"""The mem0ai library, with an embedded store for each speaker of each conversation."""

import copy
import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from pytest_locomo import SetupError, Workspace

from .._support import read_text
from .driver import Batch
from .watched import WatchedEmbedder, WatchedModel

_EMBEDDED = ("qdrant", "chroma", "faiss")
_REMOTE = ("host", "url", "api_key", "client")
# Kuzu reserves 8 TB of addresses for each database by default, so about 15 fit in a process.
_KUZU_LIMITS: dict[str, Any] = {"max_db_size": 1 << 32, "buffer_pool_size": 1 << 28}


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
        self._stores: dict[str, _Store] = {}
        self._lock = Lock()
        self._config = own = _read_config(config) if config else {}
        self.details = {"config": _fingerprint(own)} if config else {}
        if instructions:
            own["custom_fact_extraction_prompt" if graph else "custom_instructions"] = instructions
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

    def add(self, user: str, speaker: str, added: Sequence[Batch], infer: bool) -> int:
        folder = self._folder(user)
        folder.mkdir()
        # The graph names its "I" after the user id, so that must be the speaker.
        (folder / "user_id").write_text(re.sub(r"\s+", "_", speaker), encoding="utf-8")
        store, stored, linked = self._store(user), 0, 0
        for batch in added:
            found = store.call(
                "add", batch.messages, user_id=store.user_id, metadata=batch.metadata, infer=infer
            )
            stored += len(found["results"])
            linked += len(found.get("relations", {}).get("added_entities", ()))
        if self._graph and stored and not linked:
            raise RuntimeError("Mem0 built no graph; its model must be able to call tools")
        return stored

    def search(self, user: str, query: str, limit: int, options: dict[str, float]) -> Any:
        store = self._store(user)
        if self._graph:
            return store.call("search", query, user_id=store.user_id, limit=limit, **options)
        filters, rerank = {"user_id": store.user_id}, "reranker" in self._config
        return store.call("search", query, filters=filters, top_k=limit, rerank=rerank, **options)

    def forget(self, user: str) -> None:
        if not (self._folder(user) / "user_id").exists():
            return
        if not self._is_embedded():
            memory = self._store(user).memory
            for collection in filter(
                None, [memory.vector_store, getattr(memory, "entity_store", None)]
            ):
                collection.delete_col()
        if store := self._stores.pop(user, None):
            store.close()
        shutil.rmtree(self._folder(user))

    def close(self) -> None:
        for store in self._stores.values():
            store.close()

    def _folder(self, user: str) -> Path:
        return self._workspace.directory / user

    def _is_embedded(self) -> bool:
        section = self._config.get("vector_store", {})
        settings = section.get("config") or {}
        return section.get("provider", "qdrant") in _EMBEDDED and not any(
            map(settings.get, _REMOTE)
        )

    def _store(self, user: str) -> "_Store":
        with self._lock:
            if user not in self._stores:
                self._stores[user] = self._open(user)
            return self._stores[user]

    def _open(self, user: str) -> "_Store":
        from mem0 import Memory

        folder, config = self._folder(user), copy.deepcopy(self._config)
        user_id = (folder / "user_id").read_text(encoding="utf-8")
        # Whatever the user's file says, these never point at their real memories.
        config["history_db_path"] = str(folder / "history.db")
        section = config.setdefault("vector_store", {"provider": "qdrant"})
        settings = section["config"] = section.get("config") or {}
        settings["collection_name"] = user.replace("-", "_")
        if section.get("provider", "qdrant") != "chroma":
            settings["embedding_model_dims"] = self._dimensions
        if self._is_embedded():
            settings["path"] = str(folder / "vectors")
        if section.get("provider", "qdrant") == "qdrant":
            settings["on_disk"] = True  # Or mem0ai 1.x empties the folder when it opens it.
        if self._graph:
            config["graph_store"] = {"provider": "kuzu", "config": {"db": ":memory:"}}
        store = _Store(Memory.from_config(config), user_id)
        for owner in filter(None, [store.memory, getattr(store.memory, "graph", None)]):
            relay = {part: self._workspace if own else None for part, own in self._relayed.items()}
            owner.llm = WatchedModel(owner.llm, relay["llm"], store.failures)
            owner.embedding_model = WatchedEmbedder(
                owner.embedding_model, relay["embedder"], store.failures
            )
        if self._graph:
            self._move_graph(store.memory.graph, folder / "graph.kuzu")
        return store

    def _move_graph(self, graph: Any, path: Path) -> None:
        import kuzu

        graph.graph.close()
        graph.db.close()
        graph.db = kuzu.Database(str(path), **_KUZU_LIMITS)
        graph.graph = kuzu.Connection(graph.db)
        graph.embedding_dims = self._dimensions
        graph.kuzu_create_schema()


class _Store:
    def __init__(self, memory: Any, user_id: str) -> None:
        self.memory = memory
        self.user_id = user_id
        self.failures: list[Exception] = []

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """mem0 logs many failures and carries on, which would leave a quiet gap in memory."""
        try:
            return getattr(self.memory, method)(*arguments, **keywords)
        finally:
            if self.failures:
                failure, self.failures[:] = self.failures[0], []
                raise failure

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
