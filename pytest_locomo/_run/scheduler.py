"""Which worker's backend holds each conversation, and the calls to it."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .._errors import StepFailed, WorkerLost
from .._llm.brake import Brake
from .._llm.faults import backoff
from .._model import Conversation
from .._text import slug
from .._workers.host import ConnectionFailed, Found, Profile
from .._workers.link import Peer
from .settings import Settings
from .store import BACKEND_FOLDER, Ingestion, State, Store

T = TypeVar("T")
_INGESTION_TRIES = 3
_SEARCH_TRIES = 5


@dataclass(eq=False)
class Worker:
    """A process that holds a backend."""

    peer: Peer
    shares_folder: bool
    lost: bool = False
    profile: Profile | None = None
    calls: asyncio.Semaphore | None = None

    async def call(self, seconds: float, flag: str, method: str, *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(self.peer.call(method, *arguments))
        except TimeoutError:
            raise StepFailed(f"the backend took over {seconds:g} s; see --locomo-{flag}") from None
        except WorkerLost:
            self.lost = True
            raise


@dataclass(frozen=True)
class Placement:
    site: Worker
    namespace: str


class BackendScheduler:
    def __init__(self, store: Store, settings: Settings, brake: Brake) -> None:
        self.ingesting: set[str] = set()
        self.ingested: set[str] = set()
        self._store = store
        self._settings = settings
        self._brake = brake
        self._owners: dict[str, Worker] = {}
        self._claimed = asyncio.Event()
        self._searches = asyncio.Semaphore(settings.concurrency)
        self._ingestions: dict[tuple[Worker, str], asyncio.Task[str]] = {}
        self._ingest_slots: dict[asyncio.Semaphore | None, asyncio.Semaphore] = {}
        self._shared_calls: asyncio.Semaphore | None = None
        has_files = (store.folder / BACKEND_FOLDER).is_dir()
        self._earlier: dict[str, list[Ingestion]] = defaultdict(list)
        for ingestion in store.ingestions():
            if ingestion.state == "in folder" and not has_files:
                store.set_ingestion(replace(ingestion, state="dropped"))
            else:
                self._earlier[ingestion.conversation].append(ingestion)

    async def start(self, site: Worker) -> Profile:
        profile: Profile = await site.call(self._call_seconds, "timeout", "start")
        site.profile = profile
        if profile.concurrency is None:
            site.calls = asyncio.Semaphore(1)
        else:
            self._shared_calls = self._shared_calls or asyncio.Semaphore(profile.concurrency)
            site.calls = self._shared_calls
        # Ingestions queue for the backend a few at a time, or searches would wait behind them all.
        side_by_side = min(profile.concurrency or 1, self._settings.concurrency)
        self._ingest_slots.setdefault(site.calls, asyncio.Semaphore(side_by_side))
        return profile

    def claim(self, site: Worker, conversations: Iterable[str]) -> None:
        self._owners.update(dict.fromkeys(conversations, site))
        self._claimed.set()
        self._claimed = asyncio.Event()

    def owner(self, conversation: str) -> Worker | None:
        return self._owners.get(conversation)

    async def place(self, conversation: Conversation) -> Placement:
        """Wait until some worker's backend can be searched for it."""
        while True:
            while (site := self._owners.get(conversation.id)) is None or site.lost:
                await self._claimed.wait()
            key = (site, conversation.id)
            if key not in self._ingestions:
                self._ingestions[key] = asyncio.create_task(self._namespace(site, conversation))
            with suppress(WorkerLost):
                return Placement(site, await asyncio.shield(self._ingestions[key]))

    async def search(self, place: Placement, query: str, limit: int) -> Found:
        async def search() -> Found:
            async with self._searches:
                found: Found = await self._call(place.site, "search", place.namespace, query, limit)
            return replace(found, memories=found.memories[:limit])

        return await _retried(search, _SEARCH_TRIES)

    @property
    def _call_seconds(self) -> float:
        """A backend may spend the retry time inside one call."""
        return self._settings.timeout + self._settings.retry_for

    async def _call(self, site: Worker, method: str, *arguments: Any) -> Any:
        assert site.calls
        async with site.calls:
            self._brake.check()
            if method == "ingest":
                seconds = self._settings.ingest_timeout
                return await site.call(seconds, "ingest-timeout", method, *arguments)
            return await site.call(self._call_seconds, "timeout", method, *arguments)

    async def _namespace(self, site: Worker, conversation: Conversation) -> str:
        usable = ["lasting", "in folder"] if site.shares_folder else ["lasting"]
        found = next((i for i in self._earlier[conversation.id] if i.state in usable), None)
        if found is None:
            self.ingesting.add(conversation.id)
            async with self._ingest_slots[site.calls]:
                found = await _retried(lambda: self._ingest(site, conversation), _INGESTION_TRIES)
            self.ingested.add(conversation.id)
        return found.namespace

    async def _ingest(self, site: Worker, conversation: Conversation) -> Ingestion:
        """Always into a new namespace: some systems keep traces of what they forget."""
        assert site.profile
        self._brake.check()
        run, earlier = self._store.folder.name, self._earlier[conversation.id]
        for stale in [i for i in earlier if i.state in ("started", "in process")]:
            with suppress(StepFailed):  # It stays on record, for locomo clean.
                await self._call(site, "forget", stale.namespace)
            earlier.remove(stale)
            self._store.set_ingestion(replace(stale, state="dropped"))

        parts = ("locomo", slug(run)[:20], slug(conversation.id)[:20], secrets.token_hex(4))
        ingestion = Ingestion(slug("-".join(parts)), conversation.id, self._store.fact("id"))
        self._store.set_ingestion(ingestion)
        earlier.append(ingestion)
        seconds, in_folder = await self._call(site, "ingest", ingestion.namespace, conversation)
        state: State = "in folder" if in_folder else "lasting"
        if not site.profile.persistent or (in_folder and not site.shares_folder):
            state = "in process"
        earlier[-1] = ingestion = replace(ingestion, state=state, seconds=seconds)
        self._store.set_ingestion(ingestion)
        return ingestion


async def _retried(attempt: Callable[[], Awaitable[T]], tries: int) -> T:
    for failures in range(1, tries):
        with suppress(ConnectionFailed):
            return await attempt()
        await asyncio.sleep(backoff(failures))
    return await attempt()
