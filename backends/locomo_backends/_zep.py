import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from threading import Lock
from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_locomo import Backend, Conversation, Memory

from ._service import Service, Wait, wait_until
from ._support import batches, interleave, parse_time, required, sdk, share, utc, versions

_EPISODE_CHARACTERS = 10_000
_ITEMS_A_CALL = 350
_PAGE = 50
_RETRIES = 8  # The SDK repeats a call under one idempotency key, so nothing is stored twice.
Reranker = Literal["rrf", "cross_encoder", "episode_mentions"]


@dataclass
class Zep(Backend):
    """Zep Cloud, one graph a conversation. Needs the zep extra and ZEP_API_KEY."""

    edge_reranker: Annotated[Reranker, Field(description="For facts")] = "cross_encoder"
    node_reranker: Annotated[Reranker, Field(description="For entities")] = "rrf"
    nodes: Annotated[bool, Field(description="Give half of the top k to entities")] = True
    wait: Wait = 7200
    settle: Annotated[float, Field(ge=0, description="Seconds by which search lags ingestion")] = 5
    _graphs: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict, init=False)

    persistent = True
    concurrency = 10
    top_k = 40

    def start(self) -> dict[str, str]:
        client = sdk("zep_cloud.client", "zep")
        key = required("ZEP_API_KEY", "your Zep key")
        url = os.environ.get("ZEP_BASE_URL") or None
        self._service = Service("Zep", "ZEP_API_KEY")
        self._lock = Lock()
        self._zep = client.Zep(api_key=key, base_url=url, max_retries=_RETRIES, timeout=60)
        check = partial(self._zep.graph.list, page_size=1, request_options={"max_retries": 0})
        self._service.reach(check, "Check the network, and ZEP_BASE_URL if it is set.")
        return versions("zep-cloud") | ({"address": url} if url else {})

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._service.once(partial(self._ingest, namespace, conversation))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        return self._service.once(partial(self._search, namespace, query, limit))

    def forget(self, namespace: str) -> None:
        self._graphs.pop(namespace, None)
        for graph in self._service.once(partial(self._find, namespace)):
            self._service.once(partial(self._zep.graph.delete, graph))

    def _ingest(self, namespace: str, conversation: Conversation) -> None:
        graph = self._zep.graph.create(name=namespace, description="Made by pytest-locomo").uuid_
        batch = self._zep.batch.create().uuid_
        for items in batches(list(_episodes(graph, conversation)), _ITEMS_A_CALL):
            if rejected := self._zep.batch.add_items(batch, items=items).rejected_items:
                raise RuntimeError(f"Zep rejected {len(rejected)} turns: {rejected[0].reason}")
        self._zep.batch.process(batch)

        def processed() -> bool:
            status = self._zep.batch.get(batch).status
            if status in ("invalid", "partial", "failed", "canceled"):
                raise RuntimeError(f"Zep's batch {batch} ended as {status}")
            return bool(status == "succeeded")

        wait_until(processed, self.wait, "Zep's batch")
        time.sleep(self.settle)
        self._graph(namespace)  # Now, so that no search's latency includes it.

    def _search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        graph, turns = self._graph(namespace)
        count = share(limit) if self.nodes else limit

        def best(search: Any, reranker: str) -> Iterator[Any]:
            pager = search(graph, query=query, page_size=min(count, _PAGE), reranker=reranker)
            return islice(pager, count)

        edges = [_fact(e, turns) for e in best(self._zep.graph.search_edges, self.edge_reranker)]
        nodes = best(self._zep.graph.search_nodes, self.node_reranker) if self.nodes else ()
        # An entity's episodes are all that mention it, which is no claim about its summary.
        return interleave([edges, [Memory(f"{n.name}: {n.summary or ''}") for n in nodes]], limit)

    def _graph(self, namespace: str) -> tuple[str, dict[str, str]]:
        """Its UUID, and the turn of each of its episodes."""
        with self._lock:
            if namespace not in self._graphs:
                if not (found := self._find(namespace)):
                    raise LookupError(f"Zep has no graph named {namespace}")
                episodes = self._zep.graph.episode.list(found[0], page_size=_PAGE)
                turns = {
                    e.uuid_: e.metadata["turn"] for e in episodes if "turn" in (e.metadata or ())
                }
                self._graphs[namespace] = found[0], turns
            return self._graphs[namespace]

    def _find(self, namespace: str) -> list[str]:
        # The search matches any part of a name or description.
        return [g.uuid_ for g in self._zep.graph.list(search=namespace) if g.name == namespace]


def _episodes(graph: str, conversation: Conversation) -> Iterator[dict[str, Any]]:
    for session in conversation.sessions:
        for turn in session.turns:
            for part in batches(str(turn), _EPISODE_CHARACTERS):
                yield {
                    "type": "graph_episode",
                    "graph_uuid": graph,
                    "data": part,
                    "data_type": "message",
                    "reference_time": utc(session.time).isoformat(),
                    "metadata": {"turn": turn.id},
                }


def _fact(edge: Any, turns: dict[str, str]) -> Memory:
    until = f" (until {edge.invalid_at[:10]})" if edge.invalid_at else ""
    sources = dict.fromkeys(turns[uuid] for uuid in edge.episode_uuids or () if uuid in turns)
    return Memory(f"{edge.fact}{until}", parse_time(edge.valid_at), list(sources))
