"""One pytest process for one cell."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from .._run.command import IN_SWEEP
from .._text import brief

USAGE_ERROR = 4
_CHILD = str(Path(__file__).with_name("child.py"))


@dataclass(frozen=True)
class Ending:
    status: int
    error: str | None = None
    """pytest's usage error, if it had one."""

    @property
    def is_refusal(self) -> bool:
        return self.status == USAGE_ERROR

    def __str__(self) -> str:
        return self.error or f"pytest ended with status {self.status}"


def run_pytest(
    arguments: Sequence[str], variables: Mapping[str, str], *, quiet: bool = False
) -> Ending:
    """It prints for itself, so that its progress shows. Stopping the sweep stops it too."""
    # -P keeps the working folder off sys.path, as the pytest command does.
    command, lifeline = [sys.executable, "-P", _CHILD, *arguments], subprocess.PIPE
    if {"--pdb", "--trace"} & {*arguments}:  # A debugger needs the input for itself.
        command[2:3], lifeline = ["-m", "pytest"], sys.stdin.fileno()
    sys.stdout.flush()
    # A pipe would not do: a server that the backend left running would hold it open.
    with _sigterm_as_ctrl_c(), TemporaryFile("w+", errors="replace") as errors:
        output = subprocess.DEVNULL if quiet else None
        environment = {**os.environ, IN_SWEEP: "1", **variables}
        status = _wait(
            subprocess.Popen(command, stdin=lifeline, stdout=output, stderr=errors, env=environment)
        )
        errors.seek(0)
        lines = errors.readlines()
    if not quiet:
        sys.stderr.writelines(lines)
    said = [line for line in lines if line.startswith("ERROR: ") or ": error: " in line]
    if status == USAGE_ERROR and said:
        return Ending(status, brief(said[-1].removeprefix("ERROR: ")))
    return Ending(status)


def _wait(process: "subprocess.Popen[bytes]") -> int:
    try:
        return process.wait()
    finally:
        process.stdin.close() if process.stdin else process.terminate()
        process.wait()  # After an interruption it still writes its reports.


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """So that a sweep that CI ends waits for its run's reports, and says how to resume."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
