"""Runs a server for as long as pytest lives, and ends it however pytest ends, kill -9 included.

This runs as a script, in a process group of its own: ``supervisor.py PARENT FOLDER COMMAND...``.
The server gets the script's own input and output.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

_GRACE_SECONDS = 5
_WATCH_SECONDS = 0.1


def supervised(command: list[str], remove: str = "") -> list[str]:
    """The command to start in a new session. The folder ``remove`` goes when the server ends."""
    if os.name != "posix":
        return command  # On Windows, the MCP SDK's job object ends a server with its parent.
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), remove, *command]


def _supervise(parent: int, remove: str, command: list[str]) -> None:
    ended: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.

    def watch_server() -> None:
        print(f"(exit status {server.wait()})", file=sys.stderr, flush=True)
        ended.put(None)

    signal.signal(signal.SIGTERM, lambda *_: ended.put(None))
    try:
        server = subprocess.Popen(command)
        Thread(target=watch_server, daemon=True).start()
        while os.getppid() == parent:
            with suppress(Empty):
                ended.get(timeout=_WATCH_SECONDS)
                break
        # The whole group, since the command may be a wrapper, or start programs of its own.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_SECONDS)
        server.kill()
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        if remove:
            shutil.rmtree(remove, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
