"""Runs a daemon until this script's input closes, then ends it and removes its folder.

The system closes that input however pytest ends, kill -9 included. This runs as a script, in a
process group of its own: ``supervisor.py FOLDER COMMAND...``.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

_GRACE_SECONDS = 5


def supervise(folder: str, command: list[str]) -> None:
    ended: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.

    def watch_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.put(None)

    def watch_daemon() -> None:
        print(f"(exit status {daemon.wait()})", flush=True)
        ended.put(None)

    signal.signal(signal.SIGTERM, lambda *_: ended.put(None))
    try:
        daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        for watch in (watch_input, watch_daemon):
            Thread(target=watch, daemon=True).start()
        ended.get()
        # The whole group, since the command may be a wrapper, or start programs of its own.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(_GRACE_SECONDS)
        daemon.kill()
    except OSError as error:
        print(error, flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    supervise(sys.argv[1], sys.argv[2:])
