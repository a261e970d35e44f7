"""Zep Cloud, through its SDK."""

import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal

from more_itertools import sliced
from pydantic import BaseModel, Field

from pytest_locomo import Conversation, Memory

from ._common.base import (
    BuiltIn,
    interleave,
    one_at_a_time,
    required,
    sdk,
    setting,
    share,
)
from ._common.errors import status
from ._common.extraction import require_some
from ._common.service import ByNamespace, Service, Wait, ignoring, wait_until
from ._common.turns import parse_time, short_turns, until, utc, with_role

_EPISODE_CHARACTERS = 10_000
_TURN_BYTES = 9_000  # The rest of an episode is for the speaker and a caption.
_ITEMS_A_CALL = 350
_PAGE = 50
_QUERY_CHARACTERS = 400  # The limit of Zep's v3 API. None is documented for v4.
_PAID_FOR = ("queued", "processing", "succeeded")
Reranker = Literal["rrf", "cross_encoder", "episode_mentions"]


class _Job(BaseModel):
    """Where an ingestion is. It is saved before the batch is billed, for a resume to find."""

    format: Literal[1] = 1
    graph: str
    batch: str
    last_session: str | None = None
    """The id of the batch's last session, which tells a resume from later sessions."""
    sessions: int = 0
    """How many the graph holds, with this batch's."""


@dataclass
class Zep(BuiltIn):
    """Zep Cloud, one graph a conversation. Needs the zep extra and ZEP_API_KEY."""

    edge_reranker: Annotated[Reranker, Field(description="For facts")] = "cross_encoder"
    node_reranker: Annotated[Reranker, Field(description="For entities")] = "rrf"
    nodes: Annotated[bool, Field(description="Give half of the top k to entities")] = True
    wait: Wait = 7200
    settle: Annotated[float, Field(ge=0, description="Seconds by which search lags ingestion")] = 5

    persistent = True
    read_only_search = True
    concurrency = 10
    top_k = 40
    ingest_options = ()
    _continues_ingestion = True

    def start(self) -> dict[str, str]:
        client = sdk("zep_cloud.client", "zep")
        key = required("ZEP_API_KEY", "your Zep key")
        url = setting("ZEP_BASE_URL") or None
        self._service = Service("Zep", "ZEP_API_KEY", self.workspace)
        self._graphs = ByNamespace(self.workspace, self._read_graph)
        self._zep = client.Zep(api_key=key, base_url=url, max_retries=0, timeout=60)
        check = partial(self._zep.graph.list, page_size=1)
        self._service.reach(check, "Check the network, and ZEP_BASE_URL if it is set.")
        return {"address": url} if url else {}

    @one_at_a_time
    def ingest(self, namespace: str, conversation: Conversation) -> None:
        job = self._job(namespace)
        earlier = job if job and job.last_session not in (None, _last_id(conversation)) else None
        if earlier and not any(map(short_turns, conversation.sessions)):
            return
        if earlier:
            job = self._submit(namespace, conversation, earlier)
        elif not (job and self._status(job) in _PAID_FOR):
            self.forget(namespace)  # Whatever an unfinished or failed try left.
            job = self._submit(namespace, conversation, None)

        def processed() -> bool:
            if (state := self._status(job)) in ("invalid", "partial", "failed", "canceled", "gone"):
                raise RuntimeError(f"Zep's batch {job.batch} ended as {state}")
            return state == "succeeded"

        wait_until(processed, self.wait, "Zep's batch, which a resumed run goes on waiting for,")
        time.sleep(self.settle)
        # Only the new episodes are listed, or each later session would list all of them again.
        if earlier and (known := self._graphs.get(namespace)):
            added = sum(1 for _ in _episodes(job.graph, conversation, 0))
            new = (pair for pair in self._turns(job.graph) if pair[0] not in known[1])
            known[1].update(list(islice(new, added)))
        else:
            self._graphs.pop(namespace, None)
        # This also lists the episodes now, so that no question's latency includes that.
        require_some(len(self.search(namespace, " ".join(conversation.speakers), 2)), "Zep")

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        try:
            return self._search(namespace, query, limit)
        except Exception as error:
            if len(query) <= _QUERY_CHARACTERS or status(error) not in (400, 413, 422):
                raise
        memories = self._search(namespace, query[:_QUERY_CHARACTERS], limit)
        self.workspace.warn(
            f"Zep refused some long questions, so their first {_QUERY_CHARACTERS} characters "
            "were searched for."
        )
        return memories

    def forget(self, namespace: str) -> None:
        self._graphs.pop(namespace, None)
        if (job := self._job(namespace)) and self._status(job) == "draft":
            self._delete(self._zep.batch, job.batch)
        for graph in self._find(namespace):
            if (deletion := self._delete(self._zep.graph, graph)) and deletion.task:
                wait_until(partial(self._is_done, deletion.task.uuid_), self.wait, "Zep's deletion")
        self._path(namespace).unlink(missing_ok=True)

    def _search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        graph, turns = self._graphs[namespace]
        count = share(limit) if self.nodes else limit

        def best(search: Any, reranker: str) -> Iterator[Any]:
            options = {"query": query, "page_size": min(count, _PAGE), "reranker": reranker}
            return islice(self._items(search, graph, **options), count)

        edges = [_fact(e, turns) for e in best(self._zep.graph.search_edges, self.edge_reranker)]
        nodes = best(self._zep.graph.search_nodes, self.node_reranker) if self.nodes else ()
        # Entities get no sources: a turn that mentions one need not be in its summary.
        return interleave([edges, [Memory(f"{n.name}: {n.summary or ''}") for n in nodes]], limit)

    def _submit(self, namespace: str, conversation: Conversation, earlier: _Job | None) -> _Job:
        zep, about = self._zep, "Made by pytest-locomo"
        create = partial(self._write, zep.graph.create, name=namespace, description=about)
        graph, before = (earlier.graph, earlier.sessions) if earlier else (create().uuid_, 0)
        job = _Job(
            graph=graph,
            batch=self._write(zep.batch.create).uuid_,
            last_session=_last_id(conversation),
            sessions=before + len(conversation.sessions),
        )
        # Written whole or not at all, since the run may be killed at any moment.
        unfinished = self._path(namespace, "part")
        unfinished.write_text(job.model_dump_json(), encoding="utf-8")
        unfinished.replace(self._path(namespace))
        for items in sliced(list(_episodes(graph, conversation, before)), _ITEMS_A_CALL):
            if rejected := self._write(zep.batch.add_items, job.batch, items=items).rejected_items:
                raise RuntimeError(f"Zep rejected {len(rejected)} turns: {rejected[0].reason}")
        self._write(zep.batch.process, job.batch)
        return job

    def _job(self, namespace: str) -> _Job | None:
        file = self._path(namespace)
        return _Job.model_validate_json(file.read_bytes()) if file.exists() else None

    def _status(self, job: _Job) -> str:
        with ignoring(404):
            return str(self._service.read(self._zep.batch.get, job.batch).status)
        return "gone"

    def _read_graph(self, namespace: str) -> tuple[str, dict[str, str]]:
        """The graph's UUID, and a map from each episode's UUID to the id of its turn."""
        # There is no job file after a clean, or in a run that the first release stored.
        job = self._job(namespace)
        if not (found := [job.graph] if job else self._find(namespace)):
            raise LookupError(f"Zep has no graph named {namespace}")
        return found[0], dict(self._turns(found[0]))

    def _turns(self, graph: str) -> Iterator[tuple[str, str]]:
        """Each episode's UUID and turn, newest first."""
        order = {"order_by": "created_at", "order": "desc"}
        episodes = self._items(self._zep.graph.episode.list, graph, page_size=_PAGE, **order)
        return ((e.uuid_, e.metadata["turn"]) for e in episodes if "turn" in (e.metadata or ()))

    def _find(self, namespace: str) -> list[str]:
        # The search matches any part of a name or description.
        graphs = self._items(self._zep.graph.list, search=namespace)
        return [graph.uuid_ for graph in graphs if graph.name == namespace]

    def _items(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Iterator[Any]:
        """A page at a time, so that a refusal repeats that page alone."""
        page = self._service.read(method, *arguments, **keywords)
        while page:
            yield from page.items or ()
            page = page.has_next and self._service.read(page.get_next)

    def _write(self, method: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
        """Every try has the same idempotency key, so nothing is stored or billed twice."""
        call = partial(method, *arguments, **keywords, idempotency_key=str(uuid.uuid4()))
        return self._service.read(call, also_retry=[409])  # As the SDK's own retries do.

    def _delete(self, kind: Any, identifier: str) -> Any:
        with ignoring(404):
            return self._write(kind.delete, identifier)
        return None

    def _is_done(self, task: str) -> bool:
        state = self._service.read(self._zep.task.get, task).status
        if state in ("partial", "failed"):
            raise RuntimeError(f"Zep's task {task} ended as {state}")
        return bool(state == "succeeded")


def _last_id(conversation: Conversation) -> str:
    return conversation.sessions[-1].id if conversation.sessions else ""


def _episodes(graph: str, conversation: Conversation, earlier: int) -> Iterator[dict[str, Any]]:
    for number, session in enumerate(conversation.sessions, earlier + 1):
        for turn in short_turns(session, _TURN_BYTES):
            for part in sliced(with_role(turn), _EPISODE_CHARACTERS):
                yield {
                    "type": "graph_episode",
                    "graph_uuid": graph,
                    # Only within a document does the extractor see the earlier turns. A session's
                    # own id may be longer than the 100 characters allowed.
                    "document_id": f"session-{number}",
                    "data": part,
                    "data_type": "message",
                    "reference_time": utc(session.time).isoformat(),
                    "metadata": {"turn": turn.id},
                }


def _fact(edge: Any, turns: dict[str, str]) -> Memory:
    sources = dict.fromkeys(turns[key] for key in edge.episode_uuids or () if key in turns)
    text = f"{edge.fact}{until(parse_time(edge.invalid_at))}"
    return Memory(text, parse_time(edge.valid_at), list(sources))
