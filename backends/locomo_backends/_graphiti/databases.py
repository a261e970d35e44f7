"""Where Graphiti keeps each conversation's graph, which it calls a group."""

import asyncio
import os
import re
import shutil
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from pytest_locomo import SetupError, Workspace

from .._common.base import sdk, versions
from .._common.stores import KUZU_LIMITS, OpenStores

_CONNECT_SECONDS = 10


class Database(ABC):
    def __init__(self, url: str, workspace: Workspace, wait: float) -> None:
        self._url = url
        self._workspace = workspace
        self._wait = wait

    @abstractmethod
    async def connect(self, opened: AsyncExitStack) -> dict[str, str]:
        """Return what the report should say of it."""

    async def create(self, group: str) -> None:
        return None

    async def count_episodes(self, group: str) -> int:
        async with self.open(group) as driver:
            query = "MATCH (e:Episodic) WHERE e.group_id = $group_id RETURN count(e) AS total"
            rows, *_ = await driver.execute_query(query, group_id=group)
        return int(rows[0]["total"])

    @abstractmethod
    def open(self, group: str) -> AbstractAsyncContextManager[Any]:
        """Graphiti's driver for that group."""

    @abstractmethod
    async def drop(self, group: str) -> None: ...


def choose_database(url: str) -> type[Database]:
    if not url:
        return Kuzu
    if "@" in url:
        raise SetupError(
            "Graphiti's address is shown in reports. Take the user and password out of it, "
            "and set GRAPHITI_USER and GRAPHITI_PASSWORD."
        )
    scheme = url.partition("://")[0].lower()
    if scheme in ("falkor", "falkors", "redis", "rediss"):
        return FalkorDB
    if scheme.partition("+")[0] in ("bolt", "neo4j"):
        return Neo4j
    raise SetupError(
        f"{url!r} is no address of FalkorDB or Neo4j. "
        "Write it like falkor://127.0.0.1:6379 or bolt://127.0.0.1:7687."
    )


class Kuzu(Database):
    """A database for each group, in the run's folder."""

    async def connect(self, opened: AsyncExitStack) -> dict[str, str]:
        try:
            self._kuzu = sdk("kuzu", "kuzu")
        except SetupError as error:
            raise SetupError(f"{error}, or give the option url of FalkorDB or Neo4j.") from None
        self._drivers = OpenStores(self._open, self._close)
        opened.callback(self._drivers.close_all)
        return {"database": "kuzu"} | versions("kuzu")

    async def create(self, group: str) -> None:
        from graphiti_core.graph_queries import get_fulltext_indices

        await self.drop(group)  # An ingestion with no messages leaves an empty graph.
        (self._workspace.directory / group).mkdir()
        async with self.open(group) as driver:
            driver.setup_schema()
            # On Kuzu, Graphiti searches these indexes but never builds them.
            for query in get_fulltext_indices(driver.provider):
                await driver.execute_query(query)

    async def count_episodes(self, group: str) -> int:
        exists = (self._workspace.directory / group).exists()
        return await super().count_episodes(group) if exists else 0

    @asynccontextmanager
    async def open(self, group: str) -> AsyncIterator[Any]:
        with self._drivers.use(group) as driver:
            yield driver

    async def drop(self, group: str) -> None:
        self._drivers.close(group)
        if (folder := self._workspace.directory / group).exists():
            shutil.rmtree(folder)

    def _open(self, group: str) -> Any:
        from graphiti_core.driver.kuzu_driver import KuzuDriver

        if not (folder := self._workspace.directory / group).exists():
            raise LookupError(f"Graphiti has no graph at {folder}")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            driver: Any = KuzuDriver()
        # The driver takes no limits for its database, so that is replaced.
        self._close(driver)
        driver.db = self._kuzu.Database(str(folder / "graph.kuzu"), **KUZU_LIMITS)
        driver.client = self._kuzu.AsyncConnection(driver.db, max_concurrent_queries=1)
        driver.client.set_query_timeout(max(1, round(self._wait * 1000)))
        driver._database = group  # Graphiti reads this, and its Kuzu driver never sets it.
        driver.execute_query = partial(_without_wildcards, driver.execute_query)
        return driver

    @staticmethod
    def _close(driver: Any) -> None:
        driver.client.close()
        driver.db.close()


def _without_wildcards(execute: Any, cypher: str, /, **parameters: Any) -> Any:
    """Kuzu's keyword search reads "?" as a wildcard, and so misses a question's last word."""
    if "QUERY_FTS_INDEX" in cypher:
        parameters["query"] = re.sub(r"[?*]", " ", parameters["query"])
    return execute(cypher, **parameters)


class _Server(Database):
    async def connect(self, opened: AsyncExitStack) -> dict[str, str]:
        name = type(self).__name__
        user, password = os.environ.get("GRAPHITI_USER", ""), os.environ.get("GRAPHITI_PASSWORD")
        try:
            async with asyncio.timeout(self._wait):
                await self._connect(opened, user, password or None)
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(
                f"Cannot use {name} at {self._url}: {str(error) or 'it did not answer'}. "
                "Start it, or check its address, GRAPHITI_USER and GRAPHITI_PASSWORD."
            ) from None
        return {"database": name.lower(), "address": self._url}

    @abstractmethod
    async def _connect(self, opened: AsyncExitStack, user: str, password: str | None) -> None: ...


class FalkorDB(_Server):
    """A graph for each group."""

    async def _connect(self, opened: AsyncExitStack, user: str, password: str | None) -> None:
        try:
            falkordb = import_module("falkordb.asyncio")
        except ImportError:
            raise SetupError("FalkorDB's client is missing. Run: pip install falkordb") from None
        from graphiti_core.driver.falkordb_driver import FalkorDriver

        address = urlsplit(self._url)
        self._client = falkordb.FalkorDB(
            host=address.hostname,
            port=address.port or 6379,
            username=user or None,
            password=password,
            ssl=address.scheme in ("falkors", "rediss"),
            socket_timeout=self._wait,
            socket_connect_timeout=_CONNECT_SECONDS,
        )
        await self._client.list_graphs()  # A plain Redis refuses this.
        # Built on the event loop, a driver would start to index a graph that is not ours.
        self._driver = await asyncio.to_thread(FalkorDriver, falkor_db=self._client)
        opened.push_async_callback(self._driver.close)

    async def create(self, group: str) -> None:
        await self._driver.with_database(group).build_indices_and_constraints()

    def open(self, group: str) -> AbstractAsyncContextManager[Any]:
        return nullcontext(self._driver.with_database(group))

    async def drop(self, group: str) -> None:
        if group in await self._client.list_graphs():
            await self._client.select_graph(group).delete()


class Neo4j(_Server):
    """All groups in one database, which is all that the community edition has."""

    async def _connect(self, opened: AsyncExitStack, user: str, password: str | None) -> None:
        from graphiti_core.driver.neo4j_driver import Neo4jDriver

        address = urlsplit(self._url)
        # Built on the event loop, a driver would build its indexes where no error is seen.
        self._driver: Any = await asyncio.to_thread(
            Neo4jDriver,
            f"{address.scheme}://{address.netloc}",
            user or "neo4j",
            password,
            address.path.strip("/") or "neo4j",
        )
        opened.push_async_callback(self._driver.close)
        # Neo4j's client has no time-out for a query.
        self._driver.execute_query = partial(self._in_time, self._driver.execute_query)
        await self._driver.client.verify_connectivity()
        await self._driver.build_indices_and_constraints()
        await self._driver.execute_query("CALL db.awaitIndexes()")

    def open(self, group: str) -> AbstractAsyncContextManager[Any]:
        return nullcontext(self._driver)

    async def drop(self, group: str) -> None:
        from graphiti_core.utils.maintenance.graph_data_operations import clear_data

        await self._in_time(clear_data, self._driver, [group])

    async def _in_time(self, query: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return await asyncio.wait_for(query(*arguments, **keywords), self._wait)
        except TimeoutError:
            raise TimeoutError(
                f"Neo4j did not answer within {self._wait:g} s; raise the wait option"
            ) from None
