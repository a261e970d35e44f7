"""The mem0ai library, with an embedded store for each speaker of each conversation."""

import copy
import json
import re
import shutil
from datetime import datetime
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from pytest_locomo import SetupError, Workspace

from .._common.base import plain_name, read_text, short_hash
from .._common.extraction import Kept
from .._common.models import choose_embedding_model
from .._common.stores import KUZU_LIMITS, OpenStores
from .hybrid import HybridSearch
from .instructions import choose_instructions, fact_prompt, with_date
from .options import Additions, Options
from .store import LibraryStore, connect

_EMBEDDED = ("qdrant", "chroma", "faiss")
_REMOTE = ("host", "url", "api_key", "client")
# Each vector store has its own names for these settings, and refuses the others.
_NAME_FIELDS = ("collection_name", "table_name")
_SIZE_FIELDS = ("embedding_model_dims", "embedding_dimension")


class Library:
    def __init__(self, options: Options, workspace: Workspace, graph: bool) -> None:
        from mem0.utils.factory import EmbedderFactory

        self._workspace = workspace
        self._infer = options.infer
        self._graph = graph
        self._opening = Lock()
        self._stores = OpenStores(self._open, LibraryStore.close)
        self._config = config = _read_config(options.config) if options.config else {}
        self.details = {"config": _fingerprint(config)} if options.config else {}
        own = config.pop("custom_fact_extraction_prompt" if graph else "custom_instructions", None)
        self._instructions = own if options.instructions is None else options.instructions
        models = {
            "llm": options.model or workspace.model,
            "embedder": choose_embedding_model(options.embedding_model),
        }
        self._relays = {
            part: workspace for part, model in models.items() if _use_openai(config, part, model)
        }
        self.details |= {part: str(config[part]["config"].get("model")) for part in models}
        section = config["embedder"]
        embedder = EmbedderFactory.create(section["provider"], dict(section["config"]), None)
        connect(embedder, self._relays.get("embedder"))
        self._dimensions = len(embedder.embed("probe", "search"))
        vectors = config.get("vector_store", {})
        self._vector_store = vectors.get("provider", "qdrant")
        self._store_fields = _store_fields(self._vector_store)
        is_remote = any(map((vectors.get("config") or {}).get, _REMOTE))
        self._is_embedded = self._vector_store in _EMBEDDED and not is_remote
        self._hybrid = None if graph else HybridSearch(self._vector_store, workspace)
        if self._hybrid:
            self.details["search"] = self._hybrid.kinds

    def add(self, user: str, additions: Additions) -> Kept:
        if self._id_file(user).exists():
            return Kept(self._fill(user, additions, cached=True)[0], had_earlier=True)
        kept, linked = self._fill(user, additions, cached=True)
        if self._infer and "llm" in self._relays and not (any(kept) and linked):
            # The cache kept the empty replies. Replace them, or every new run would fail too.
            self.forget(user)
            kept, linked = self._fill(user, additions, cached=False)
        if any(kept) and not linked:
            raise RuntimeError("Mem0 built no graph; its model must be able to call tools")
        return Kept(kept)

    def search(self, user: str, query: str, limit: int, time: datetime | None, **given: Any) -> Any:
        """The question's time is not passed on, since the library refuses ``reference_date``."""
        with self._stores.use(user) as store, store.failures.raised():
            if self._graph:
                return store.memory.search(query, user_id=store.user_id, limit=limit, **given)
            filters, rerank = {"user_id": store.user_id}, "reranker" in self._config
            return store.memory.search(query, filters=filters, top_k=limit, rerank=rerank, **given)

    def forget(self, user: str) -> None:
        if not self._id_file(user).exists():
            return
        if not self._is_embedded:
            with self._stores.use(user) as store:
                entities = getattr(store.memory, "entity_store", None)
                for collection in filter(None, [store.memory.vector_store, entities]):
                    collection.delete_col()
        self._stores.close(user)
        shutil.rmtree(self._id_file(user).parent)

    def close(self) -> None:
        self._stores.close_all()

    def _fill(self, user: str, additions: Additions, cached: bool) -> tuple[list[bool], bool]:
        """Which sessions left a memory, and whether the graph, if there is one, has any link."""
        if not (file := self._id_file(user)).exists():
            file.parent.mkdir()
            # The graph names its "I" after the user id, so that must be the speaker.
            file.write_text(re.sub(r"\s+", "_", additions.speaker), encoding="utf-8")
        kept, linked = {session.id: False for session, _ in additions.adds}, not self._graph
        with self._stores.use(user) as store:
            for session, add in additions.adds:
                store.cached, store.session_time = cached, session.time
                prompt = self._prompt(session.time, additions.chat)
                if self._graph:
                    store.memory.config.custom_fact_extraction_prompt = prompt
                with store.failures.raised():
                    found = store.memory.add(user_id=store.user_id, prompt=prompt, **add)
                kept[session.id] |= bool(found["results"])
                linked |= bool(found.get("relations", {}).get("added_entities"))
            store.cached, store.session_time = True, None
        return list(kept.values()), linked

    def _prompt(self, time: datetime, chat: bool) -> str:
        instructions = choose_instructions(self._instructions, chat)
        # In mem0ai 1, instructions replace its whole prompt. So ours get that prompt in front.
        if self._graph and not (self._instructions and instructions):
            return f"{fact_prompt(time, chat)}\n{with_date(instructions, time)}"
        return with_date(instructions, time)

    def _id_file(self, user: str) -> Path:
        """In a folder named by a hash, to fit Windows' limit. Older runs used the full name."""
        named = self._workspace.directory / plain_name(user)
        return (named if named.exists() else named.with_name(f"m{short_hash(user)}")) / "user_id"

    def _open(self, user: str) -> LibraryStore:
        from mem0 import Memory

        folder, config = self._id_file(user).parent, copy.deepcopy(self._config)
        user_id = self._id_file(user).read_text(encoding="utf-8")
        # Whatever the user's file says, these never point at their real memories.
        config["history_db_path"] = str(folder / "history.db")
        section = config.setdefault("vector_store", {"provider": "qdrant"})
        settings = section["config"] = section.get("config") or {}
        name = (folder.name if self._is_embedded else plain_name(user)).replace("-", "_")
        ours = dict.fromkeys(_NAME_FIELDS, name) | dict.fromkeys(_SIZE_FIELDS, self._dimensions)
        settings |= {field: value for field, value in ours.items() if field in self._store_fields}
        if self._is_embedded:
            settings["path"] = str(folder / "vectors")
        if self._vector_store == "qdrant":
            settings["on_disk"] = True  # Or mem0ai 1.x empties the folder when it opens it.
        if self._graph:
            config["graph_store"] = {"provider": "kuzu", "config": {"db": ":memory:"}}
        # mem0 first opens a Kuzu database without limits, and few of those fit in a process.
        with self._opening:
            store = LibraryStore(Memory.from_config(config), user_id, self._relays)
            if self._hybrid:
                self._hybrid.equip(store.memory)
            if self._graph:
                self._move_graph(store.graph, folder / "graph.kuzu")
        return store

    def _move_graph(self, graph: Any, path: Path) -> None:
        import kuzu

        graph.graph.close()
        graph.db.close()
        graph.db = kuzu.Database(str(path), **KUZU_LIMITS)
        graph.graph = kuzu.Connection(graph.db)
        graph.embedding_dims = self._dimensions
        graph.kuzu_create_schema()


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


def _store_fields(provider: str) -> set[str]:
    """The settings that this vector store takes."""
    if provider == "vertex_ai_vector_search":
        raise SetupError(
            "Mem0 can neither make nor remove a collection on Vertex AI, so the run would write "
            "into your real index. Take vector_store out of the config, to use a local one."
        )
    try:
        module = import_module(f"mem0.configs.vector_stores.{provider}")
    except ImportError as error:
        raise SetupError(f"Cannot use the vector store {provider!r}: {error}") from None
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return {field for kind in classes for field in getattr(kind, "__pydantic_fields__", ())}


def _fingerprint(config: dict[str, Any]) -> str:
    return short_hash(json.dumps(config, sort_keys=True, default=str))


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
