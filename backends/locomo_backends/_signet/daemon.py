"""One throwaway daemon: its command, its process and its folder."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2

from pytest_locomo import SetupError, Workspace

from .._common.service import JsonClient, Service
from .._common.supervisor import supervised
from .client import SignetClient
from .config import configure
from .embeddings import EmbeddingRelay

EXAMPLE = "Name an interpreter and the daemon's own script, as in 'command=bun PATH/daemon.ts'."
# Settings are written anew for each daemon, and SQLite rebuilds its shared-memory file.
_NOT_MEMORIES = shutil.ignore_patterns(".daemon", "agent.yaml", "*-shm")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # Signet colours its log even when that is a file.


def parse_command(text: str) -> list[str]:
    """With absolute paths, because a daemon runs in an empty folder and has no PATH."""
    if os.name != "posix":
        raise SetupError("Signet's option command needs Linux or macOS. Use WSL.")
    try:
        program, *arguments = map(os.path.expanduser, shlex.split(text))
    except ValueError as error:
        raise SetupError(f"Cannot read Signet's option command: {error}. {EXAMPLE}") from None
    if Path(program).stem == "signet" or {"start", "restart"} & set(arguments):
        raise SetupError(
            "Signet's command line ignores the port that it is given, and may leave you on your "
            f"own daemon. {EXAMPLE}"
        )
    if not (found := shutil.which(program)):
        raise SetupError(f"Cannot find {program!r}, from Signet's option command. {EXAMPLE}")
    return [str(Path(found).absolute()), *map(_absolute_if_path, arguments)]


class Daemon(SignetClient):
    """It works in a folder of its own inside the run's, on a copy of any ``saved`` memories."""

    def __init__(
        self,
        workspace: Workspace,
        command: list[str],
        relay: EmbeddingRelay | None,
        saved: Path | None,
    ) -> None:
        self._relay = relay
        folder = Path(tempfile.mkdtemp(prefix="running-", dir=workspace.directory)).resolve()
        self._agents, home, port = folder / "agents", folder / "home", _free_port()
        home.mkdir()
        self._agents.mkdir()
        if saved and saved.exists():
            shutil.copytree(saved, self._agents, dirs_exist_ok=True)
        http = JsonClient(f"http://127.0.0.1:{port}", None, use_proxy=False)
        service = Service("Signet's daemon", "a call without a key")
        super().__init__(workspace, http, service, embeds=relay is not None)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (stop closes it)
        self._supervisor = subprocess.Popen(
            supervised(command, remove=str(folder)),
            env=configure(command, self._agents, home, port, relay),
            cwd=home,  # Bun would read the keys in a project's .env.
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        if self._supervisor.returncode is None and self._supervisor.poll() is not None:
            self._kill_group()
        return self._supervisor.returncode is None

    def wait_until_ready(self, seconds: float) -> str:
        """Return its version. If it fails to start, stop it and raise ConnectionError."""
        try:
            health = self._health(seconds)
            # Another program may have taken the port first.
            if not (isinstance(health, dict) and health.get("agentsDir") == str(self._agents)):
                raise ConnectionError("the daemon that answers is not on the folder it was given")
        except BaseException:
            self.stop()
            raise
        return str(health.get("version"))

    def prepare(self, texts: Sequence[str]) -> None:
        if self._relay:
            self._relay.prepare(texts)

    def save(self, target: Path) -> None:
        """Call it between requests, when the daemon writes nothing."""
        shutil.copytree(self._agents, target, ignore=_NOT_MEMORIES)

    def stop(self) -> None:
        if self.running:
            self._supervisor.terminate()
            self._supervisor.wait()
            self._kill_group()
        shutil.rmtree(self._agents.parent, ignore_errors=True)
        self._http.close()
        self._output.close()

    def _send(self, method: str, path: str, body: object = None) -> Any:
        def attempt() -> Any:
            self._require_running()
            return self._http.send(method, path, body)

        return self._service.read(attempt)

    def _kill_group(self) -> None:
        """In case the supervisor was itself killed. At once, before its id can be reused."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._supervisor.pid, signal.SIGKILL)

    def _health(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._require_running()
            with suppress(httpx2.HTTPError, ValueError):
                return self._http.send("GET", "/health", timeout=5)
            time.sleep(0.05)
        raise ConnectionError(f"the daemon did not answer on SIGNET_PORT within {seconds:g} s")

    def _require_running(self) -> None:
        if not self.running:
            size = os.fstat(self._output.fileno()).st_size
            said = os.pread(self._output.fileno(), 300, max(0, size - 300)).decode(errors="replace")
            raise ConnectionError(f"the daemon ended: {' '.join(_COLOUR.sub('', said).split())}")


def _absolute_if_path(word: str) -> str:
    # Not a bare word like "run", which may only happen to be the name of a folder.
    looks_like_one = "/" in word or "." in word
    return str(Path(word).absolute()) if looks_like_one and os.path.lexists(word) else word


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
