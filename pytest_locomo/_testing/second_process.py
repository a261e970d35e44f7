"""A second backend on the same folder, in a process of its own, as each worker has under ``-n``.

It shows what no thread can: a lock that holds only within one process, or memories that only a
module or a class has kept. Its model calls come back to this process, so one budget covers both.
"""

import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import execnet

from .._errors import SetupError, StepFailed, WorkerLost
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._workers.host import BackendHost
from .._workers.link import Link
from .._workers.workspace import RunWorkspace

_CLOSING_SECONDS = 40
_PROGRAM = f"""
import sys
sys.path[:] = channel.receive()
from {__name__} import serve
serve(channel.receive(), channel.receive(), channel.receive)
"""


class SecondProcess:
    def __init__(
        self, system: Standalone, settings: Settings, directory: Path, folders: Sequence[Path]
    ) -> None:
        self._group = execnet.Group()
        gateway = self._group.makegateway("popen//execmodel=main_thread_only")
        self._program = gateway.remote_exec(_PROGRAM)
        link = Link(channel := gateway.newchannel())
        for value in (
            list(map(str, sys.path)),
            pickle.dumps((settings, directory, folders)),
            channel,
        ):
            self._program.send(value)
        link.serve(system)
        self.calls: BackendHost = link.other_side
        try:
            bounded(self.calls.start(), settings.call_limits.start_seconds)
        except (SetupError, StepFailed, WorkerLost) as error:
            self.close()
            raise SetupError(f"The backend did not start in a second process. {error}") from None

    def close(self) -> None:
        with suppress(OSError, EOFError, execnet.RemoteError):  # It may have died.
            self._program.send("close")
            self._program.waitclose(_CLOSING_SECONDS)
        self._group.terminate(timeout=1)


def serve(sent: bytes, channel: Any, wait_for_the_end: Any) -> None:
    """What the second process runs."""
    # Ctrl-C reaches both processes. This one must live on until its users are forgotten.
    signal.signal(signal.SIGINT, lambda *_: None)
    settings, directory, folders = pickle.loads(sent)
    link = Link(channel)
    first: Standalone = link.other_side
    workspace = RunWorkspace(directory, lambda: first.model().result(), first.relay)
    host = BackendHost(workspace, records_code=False)
    seconds = settings.call_limits.start_seconds
    try:
        host.adopt(host.build(settings.backend, settings.backend_options(), folders, seconds))
        link.serve(host)
        wait_for_the_end()
    finally:
        channel.close()
        host.close()
