"""The keyword and entity matching that mem0ai 2 adds to its search, if it has their models.

Left alone, it downloads a missing model on first use, and carries on in silence without one.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pytest_locomo import Workspace

_INSTALL = (
    "pip install fastembed spacy; python -m spacy download en_core_web_sm; "
    "python -c \"import fastembed; fastembed.SparseTextEmbedding('Qdrant/bm25')\""
)


class HybridSearch:
    def __init__(self, vector_store: str, workspace: Workspace) -> None:
        self._is_qdrant = vector_store == "qdrant"
        self._encoder = _keyword_encoder() if self._is_qdrant else None
        keywords = bool(self._encoder) if self._is_qdrant else _has_keywords(vector_store)
        self._entities = _load_spacy()
        works = {"keywords": keywords, "entities": self._entities}
        found = [kind for kind in works if works[kind]]
        self.kinds = ", ".join(["semantic", *found]) if found else "semantic only"
        if not all(works.values()):
            workspace.warn(
                f"Mem0's search was not its full hybrid search ({self.kinds}), so it may score "
                f"below its best. Start a new run, on the qdrant vector store, after: {_INSTALL}"
            )

    def equip(self, memory: Any) -> None:
        if self._is_qdrant:
            for store in [memory.vector_store, *([memory.entity_store] if self._entities else [])]:
                store._bm25_encoder = self._encoder or False  # False stops it from downloading one.


def _keyword_encoder() -> Any:
    try:
        return import_module("fastembed").SparseTextEmbedding("Qdrant/bm25", local_files_only=True)
    except (ImportError, ValueError):  # ValueError: its model has not been downloaded.
        return None


def _has_keywords(vector_store: str) -> bool:
    from mem0.utils.factory import VectorStoreFactory, load_class
    from mem0.vector_stores.base import VectorStoreBase

    kind = load_class(VectorStoreFactory.provider_to_class[vector_store])
    return kind.keyword_search is not VectorStoreBase.keyword_search


def _load_spacy() -> bool:
    from mem0.utils import spacy_models

    if not find_spec("en_core_web_sm"):
        spacy_models._load_failed_full = spacy_models._load_failed_lemma = True  # Stops downloads.
    return bool(spacy_models.get_nlp_full() and spacy_models.get_nlp_lemma())
