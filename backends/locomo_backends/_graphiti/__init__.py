"""Graphiti, the library behind Zep's graphs."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from threading import Event
from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_locomo import Conversation, Memory, Question, SetupError, Turn
from pytest_locomo._workload import MEMORY_TOKENS, Calls, ExtractingWorkload, Shape

from .._common.base import BuiltIn, interleave, plain_name, sdk, setting, share, versions
from .._common.extraction import Kept, KeptCheck
from .._common.models import EmbeddingModel, ExtractingModel, choose_embedding_model
from .._common.turns import short_turns, until, utc
from .databases import choose_database


class _GraphitiWorkload(ExtractingWorkload):
    """Each turn is read several times, beside the ten before it."""

    _CALLS_A_TURN = 5
    _PROMPT_TOKENS = 1_500
    _RANKING_TOKENS = 110

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        calls = self._CALLS_A_TURN * shape.turns
        read = calls * self._PROMPT_TOKENS + 30 * shape.tokens
        yield self._chat(calls, read, 3 * self._written(shape))
        yield self._embed(3 * shape.turns, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        yield from super().search(question)
        if self.options["edge_reranker"] != "rrf":
            facts = self.top_k if self.options["nodes"] else 2 * self.top_k
            yield self._chat(facts, facts * self._RANKING_TOKENS, facts)


@dataclass
class Graphiti(BuiltIn):
    """Graphiti, one graph a conversation. Needs the graphiti extra and OPENAI_API_KEY."""

    url: Annotated[
        str | None,
        Field(description="FalkorDB's or Neo4j's. Default: $GRAPHITI_URL, else embedded"),
    ] = None
    model: ExtractingModel = None
    embedding_model: EmbeddingModel = None
    edge_reranker: Annotated[
        Literal["cross_encoder", "rrf"] | None,
        Field(description="For facts. Default: cross_encoder, if the model gives logprobs"),
    ] = None
    nodes: Annotated[bool, Field(description="Give half of the top k to entities")] = True
    wait: Annotated[float, Field(gt=0, description="Seconds to wait for a database query")] = 120
    _connections: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)

    persistent = True
    read_only_search = True
    concurrency = 10
    top_k = 40
    ingest_options = ("url", "model", "embedding_model")
    _workload = _GraphitiWorkload

    async def start(self) -> dict[str, str]:
        os.environ["GRAPHITI_TELEMETRY_ENABLED"] = "false"
        sdk("graphiti_core", "graphiti")
        from .clients import Embedder, Reranker

        url = self.url or setting("GRAPHITI_URL")
        self._database = choose_database(url)(url, self.workspace, self.wait)
        database = await self._database.connect(self._connections)
        self._kept = KeptCheck("Graphiti", self.workspace)
        self._state_schema = Event()
        self._writing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._model = self.model or self.workspace.model
        embedding_model = choose_embedding_model(self.embedding_model)
        self._embedder = Embedder(self.workspace, embedding_model)
        await self._embedder.create("probe")
        self._reranker = Reranker(self.workspace, self._model)
        self._reranks = await self._choose_reranking()
        models = {"model": self._model, "embedding_model": embedding_model}
        return versions("graphiti-core") | database | models

    async def ingest(self, namespace: str, conversation: Conversation) -> None:
        group = _group(namespace)
        async with self._writing[group]:  # Graphiti needs each episode done before the next.
            earlier = await self._database.count_episodes(group)
            kept = await self._fill(group, conversation, earlier, cached=True)
            if not (earlier or any(kept)):
                # The cache kept the empty replies. Replace them, or every new run would fail too.
                await self._database.drop(group)
                kept = await self._fill(group, conversation, earlier, cached=False)
        self._kept.verify(namespace, [Kept(kept, had_earlier=earlier > 0)])

    async def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        from graphiti_core.nodes import EpisodicNode

        group = _group(namespace)
        async with self._database.open(group) as driver:
            found = await self._library(driver).search_(
                query, self._recipe(share(limit) if self.nodes else limit), [group]
            )
            if not found.edges and not await EpisodicNode.get_by_group_ids(driver, [group], 1):
                raise LookupError(f"Graphiti's database holds nothing of {namespace}")
            cited = list({uuid for edge in found.edges for uuid in edge.episodes})
            episodes = await EpisodicNode.get_by_uuids(driver, cited) if cited else []
        by_uuid = {episode.uuid: episode for episode in episodes}
        facts = [_fact(edge, by_uuid) for edge in found.edges]
        # Entities get no sources: a turn that mentions one need not be in its summary.
        return interleave([facts, [Memory(f"{n.name}: {n.summary}") for n in found.nodes]], limit)

    async def forget(self, namespace: str) -> None:
        await self._database.drop(_group(namespace))

    async def close(self) -> None:
        await self._connections.aclose()

    async def _choose_reranking(self) -> bool:
        if self.edge_reranker == "rrf":
            return False
        if not (problem := await self._reranker.problem()):
            return True
        cannot = f"Graphiti's cross_encoder cannot use {self._model} ({problem})"
        remedy = "Give the option model=NAME for a model that gives logprobs, or edge_reranker=rrf."
        if self.edge_reranker:
            raise SetupError(f"{cannot}. {remedy}")
        self.workspace.warn(f"{cannot}, so facts were ranked by rrf. {remedy}")
        return False

    async def _fill(
        self, group: str, conversation: Conversation, earlier: int, cached: bool
    ) -> list[bool]:
        """Which sessions gave a fact. The graph holds ``earlier`` episodes so far."""
        kept: dict[str, bool] = defaultdict(bool)
        if not earlier:
            await self._database.create(group)
        async with self._database.open(group) as driver:
            library = self._library(driver, cached)
            for session, turn, time in _episodes(conversation, earlier):
                with library.llm_client.failures.raised():
                    added = await library.add_episode(
                        turn.id, str(turn), "a message", time, group_id=group
                    )
                kept[session] |= bool(added.edges)
        return list(kept.values())

    def _library(self, driver: Any, cached: bool = True) -> Any:
        import graphiti_core

        from .clients import Extractor

        return graphiti_core.Graphiti(
            graph_driver=driver,
            llm_client=Extractor(self.workspace, self._model, cached, self._state_schema),
            embedder=self._embedder,
            cross_encoder=self._reranker,
        )

    def _recipe(self, count: int) -> Any:
        """Zep's search: by keywords and by embedding, with no walk along the graph."""
        from graphiti_core.search.search_config import EdgeReranker
        from graphiti_core.search.search_config_recipes import COMBINED_HYBRID_SEARCH_RRF

        recipe = COMBINED_HYBRID_SEARCH_RRF.model_copy(deep=True)
        recipe.limit, recipe.episode_config, recipe.community_config = count, None, None
        if self._reranks and recipe.edge_config:
            recipe.edge_config.reranker = EdgeReranker.cross_encoder
        if not self.nodes:
            recipe.node_config = None
        return recipe


def _group(namespace: str) -> str:
    """On FalkorDB, a hyphen in a group's id loses every keyword match without an error."""
    return plain_name(namespace).replace("-", "_")


def _episodes(conversation: Conversation, earlier: int) -> Iterator[tuple[str, Turn, datetime]]:
    """Graphiti reads a turn beside the ten latest before it, so no two may have the same time."""
    turns = ((session, turn) for session in conversation.sessions for turn in short_turns(session))
    for place, (session, turn) in enumerate(turns, earlier):
        yield session.id, turn, utc(session.time) + timedelta(milliseconds=place)


def _fact(edge: Any, episodes: Mapping[str, Any]) -> Memory:
    own = [episodes[uuid] for uuid in edge.episodes if uuid in episodes]
    time = edge.valid_at or (own[0].valid_at if own else None)
    return Memory(
        f"{edge.fact}{until(edge.invalid_at)}",
        time and time.replace(tzinfo=None, microsecond=0),
        list(dict.fromkeys(episode.name for episode in own)),
    )
