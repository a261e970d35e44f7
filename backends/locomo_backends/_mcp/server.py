"""One server for each folder, however many of pytest's processes need it.

Servers lock their folder, or corrupt it when two of them write. So the process that holds the
folder's lock starts the server, and the others send their calls to that process.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import AuthenticationError
from multiprocessing import connection as pipes
from pathlib import Path
from secrets import token_bytes
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from .._common.base import in_background
from .replies import ToolReply

if TYPE_CHECKING:
    from .connection import McpConnection

_KEY_BYTES = 32
_MOST_CALLERS = 64
_UNREACHABLE = (OSError, EOFError, AuthenticationError)


class Server:
    def __init__(
        self, folder: Path, connect: Callable[[], "McpConnection"], is_remote: bool
    ) -> None:
        self.home = folder / "home"
        self._connect = connect
        self._lock = FileLock(folder / "lock", thread_local=False)
        self._address = folder / "address"
        self._is_remote = is_remote
        self._connection: McpConnection | None = None
        self._starting = Lock()
        self._opened = ExitStack()

    def describe(self) -> dict[str, Any]:
        """Its name, version, instructions and tools."""
        description: dict[str, Any] = self._ask("", {})
        return description

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolReply:
        reply: ToolReply = self._ask(tool, arguments)
        return reply

    def start(self) -> bool:
        """False if another process holds the server. One that has died is started again."""
        with self._starting:
            if not (self._is_remote or self._lock.is_locked):
                try:
                    self._lock.acquire(blocking=False)
                except Timeout:
                    return False
                self._listen()
        self._live_connection()
        return True

    def close(self) -> None:
        self._opened.close()
        if self._connection:
            self._connection.close()
        self._lock.release(force=True)

    def _live_connection(self) -> "McpConnection":
        with self._starting:
            if self._connection and not self._connection.is_alive:
                self._connection.close()
                self._connection = None
            self._connection = self._connection or self._connect()
            return self._connection

    def _answer(self, tool: str, arguments: dict[str, Any]) -> Any:
        connection = self._live_connection()
        return connection.call(tool, arguments) if tool else connection.description

    def _ask(self, tool: str, arguments: dict[str, Any]) -> Any:
        while not self.start():
            try:
                written = self._address.read_bytes()
                holder = pipes.Client(written[_KEY_BYTES:].decode(), authkey=written[:_KEY_BYTES])
            except _UNREACHABLE:
                time.sleep(0.05)  # The holder has only just begun, or is ending.
                continue
            with holder:
                holder.send((tool, arguments))
                try:
                    outcome = holder.recv()
                except EOFError:
                    raise ConnectionError("the process that held the MCP server ended") from None
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        return self._answer(tool, arguments)

    def _listen(self) -> None:
        key, closing = token_bytes(_KEY_BYTES), Event()
        listener = pipes.Listener(backlog=_MOST_CALLERS, authkey=key)
        address = str(listener.address)

        def accept() -> None:
            with listener, ThreadPoolExecutor(_MOST_CALLERS) as calls:
                while not closing.is_set():
                    with suppress(*_UNREACHABLE):
                        calls.submit(self._serve, listener.accept())

        def finish_calls() -> None:
            closing.set()
            with suppress(OSError):
                pipes.Client(address).close()  # Only a caller wakes accept().
            accepting.result()

        self._address.write_bytes(key + address.encode())
        accepting = in_background(accept)
        self._opened.callback(finish_calls)

    def _serve(self, caller: Any) -> None:
        with caller:
            try:
                caller.send(self._answer(*caller.recv()))
            except Exception as error:
                caller.send(error)
