"""One throwaway daemon for each conversation, started from the option ``command``.

An ingested conversation is saved in the run's folder. Another worker, or a resumed or reusing
run, starts its own daemon on a copy, so no two daemons ever share a database.
"""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from pytest_locomo import SetupError, Workspace

from .._common.base import plain_name
from .._common.stores import OpenStores
from .daemon import EXAMPLE, Daemon, parse_command
from .embeddings import EmbeddingRelay

_MOST_IDLE = 10  # LoCoMo's ten conversations stay up, and LongMemEval's 500 do not.
_START_SECONDS = 120


class ThrowawayDaemons:
    def __init__(
        self, workspace: Workspace, command: str, embedder: str | None, wait: float
    ) -> None:
        self._workspace = workspace
        self._command = parse_command(command)
        self._embedder = embedder
        self._relay = EmbeddingRelay(workspace, embedder) if embedder else None
        self._start_seconds = min(wait, _START_SECONDS)
        self._daemons = OpenStores(self._start, Daemon.stop, lambda d: d.running, _MOST_IDLE)

    def start(self) -> dict[str, str]:
        """A trial daemon proves the command, and gives the version for the report."""
        trial = Daemon(self._workspace, self._command, None, None)
        try:
            version = trial.wait_until_ready(self._start_seconds)
        except ConnectionError as error:
            raise SetupError(
                f"Cannot use Signet's option command: {error}. It has an empty PATH, and must "
                f"stay in the foreground. {EXAMPLE}"
            ) from None
        trial.stop()
        return {"mode": "command", "version": version, "embedder": self._embedder or "none"}

    @contextmanager
    def writing(self, namespace: str) -> Iterator[Daemon]:
        with self._using(namespace) as daemon:
            yield daemon
            shutil.rmtree(self._saved(namespace), ignore_errors=True)
            daemon.save(self._saved(namespace))

    def reading(self, namespace: str, limit: int) -> AbstractContextManager[Daemon]:
        if not self._saved(namespace).is_dir():
            raise LookupError(f"Signet's memories are no longer in {self._saved(namespace)}")
        return self._using(namespace)

    def forget(self, namespace: str) -> None:
        self._daemons.close(namespace)
        if self._saved(namespace).exists():
            shutil.rmtree(self._saved(namespace))

    def close(self) -> None:
        self._daemons.close_all()
        if self._relay:
            self._relay.close()

    @contextmanager
    def _using(self, namespace: str) -> Iterator[Daemon]:
        with ExitStack() as stack:
            # Starting a daemon is our doing, and no part of Signet's search latency.
            with self._workspace._untimed():
                daemon = stack.enter_context(self._daemons.use(namespace))
            yield daemon

    def _start(self, namespace: str) -> Daemon:
        daemon = Daemon(self._workspace, self._command, self._relay, self._saved(namespace))
        daemon.wait_until_ready(self._start_seconds)
        return daemon

    def _saved(self, namespace: str) -> Path:
        return self._workspace.directory / plain_name(namespace)
