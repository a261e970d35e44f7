"""One throwaway daemon for each conversation, started from the option ``command``.

An ingested conversation is saved in the run's folder. Another worker, or a resumed or reusing
run, starts its own daemon on a copy, so no two daemons ever share a database.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from pytest_locomo import SetupError, Workspace

from .client import Client
from .daemon import EXAMPLE, Daemon, parse_command
from .embeddings import EmbeddingRelay

_MOST_IDLE = 10  # LoCoMo's ten conversations stay up, and LongMemEval's 500 do not.
_START_SECONDS = 120


@dataclass
class _Slot:
    daemon: Daemon | None = None
    users: int = 0
    starting: Lock = field(default_factory=Lock)

    def stop(self) -> None:
        if self.daemon:
            self.daemon.stop()
            self.daemon = None


class ThrowawayDaemons:
    def __init__(
        self, workspace: Workspace, command: str, embedding_model: str | None, wait: float
    ) -> None:
        self._workspace = workspace
        self._command = parse_command(command)
        self._embedding_model = embedding_model
        self._relay = EmbeddingRelay(workspace, embedding_model) if embedding_model else None
        self._start_seconds = min(wait, _START_SECONDS)
        self._lock = Lock()
        self._slots: dict[str, _Slot] = {}  # The least recently used comes first.

    def start(self) -> dict[str, str]:
        """A trial daemon proves the command, and gives the version for the report."""
        trial = Daemon(self._command, self._workspace.directory, None)
        try:
            version = trial.wait_until_ready(self._start_seconds)
        except ConnectionError as error:
            raise SetupError(
                f"Cannot use Signet's option command: {error}. It has an empty PATH, and must "
                f"stay in the foreground. {EXAMPLE}"
            ) from None
        trial.stop()
        return {"mode": "command", "version": version, "embedder": self._embedding_model or "none"}

    @contextmanager
    def writing(self, namespace: str) -> Iterator[Client]:
        saved = self._saved(namespace)
        with self._using(namespace, saved if saved.exists() else None) as daemon:
            yield self._client(daemon)
            shutil.rmtree(saved, ignore_errors=True)
            daemon.save(saved)

    @contextmanager
    def reading(self, namespace: str, limit: int) -> Iterator[Client]:
        with self._using(namespace, self._saved(namespace)) as daemon:
            yield self._client(daemon)

    def forget(self, namespace: str) -> None:
        with self._lock:
            slot = self._slots.pop(namespace, _Slot())
        with slot.starting:
            slot.stop()
        if self._saved(namespace).exists():
            shutil.rmtree(self._saved(namespace))

    def close(self) -> None:
        while self._slots:
            self._slots.popitem()[1].stop()
        if self._relay:
            self._relay.close()

    def _client(self, daemon: Daemon) -> Client:
        if self._relay:
            return Client(self._workspace, daemon.send, embeds=True, prepare=self._relay.prepare)
        return Client(self._workspace, daemon.send, embeds=False)

    @contextmanager
    def _using(self, namespace: str, saved: Path | None) -> Iterator[Daemon]:
        with self._lock:
            slot = self._slots[namespace] = self._slots.pop(namespace, _Slot())
            slot.users += 1
        try:
            daemon = slot.daemon
            if not (daemon and daemon.running):
                # Starting a daemon is our doing, and no part of Signet's search latency.
                with self._workspace._untimed(), slot.starting:
                    daemon = self._restart(slot, saved)
            yield daemon
        finally:
            with self._lock:
                slot.users -= 1

    def _restart(self, slot: _Slot, saved: Path | None) -> Daemon:
        if slot.daemon and slot.daemon.running:  # Another call has just started it.
            return slot.daemon
        slot.stop()
        if saved and not saved.is_dir():
            raise LookupError(f"Signet's memories are no longer in {saved}")
        self._stop_surplus()
        daemon = Daemon(self._command, self._workspace.directory, self._relay, saved)
        daemon.wait_until_ready(self._start_seconds)
        slot.daemon = daemon
        return daemon

    def _stop_surplus(self) -> None:
        with self._lock:
            idle = [namespace for namespace, slot in self._slots.items() if not slot.users]
            surplus = [self._slots.pop(namespace) for namespace in idle[:-_MOST_IDLE]]
        for slot in surplus:
            slot.stop()

    def _saved(self, namespace: str) -> Path:
        return self._workspace.directory / namespace
