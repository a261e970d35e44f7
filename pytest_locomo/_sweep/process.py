"""Each cell runs in a pytest process of its own, so that no backend affects the next."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from .._run.command import IN_SWEEP
from .._text import brief

USAGE_ERROR = 4
_LONGEST_ERROR = 1000
_ASKS_FOR_OUTPUT = re.compile(
    r"-[vs]+|--(verbose|capture=.*|pdb|trace|co|collect-only|durations.*|locomo-show-wrong)"
)
_CHILD = str(Path(__file__).with_name("child.py"))


@dataclass(frozen=True)
class Ending:
    status: int
    error: str | None = None
    """pytest's usage error, if it had one."""
    hidden: str = ""
    """Its output, if that was held back."""

    @property
    def is_refusal(self) -> bool:
        return self.status == USAGE_ERROR

    def __str__(self) -> str:
        return self.error or f"pytest ended with status {self.status}"


def run_pytest(arguments: Sequence[str], variables: Mapping[str, str]) -> Ending:
    """Only its progress shows, unless a flag asks for more. Stopping the sweep stops it too."""
    is_shown = any(map(_ASKS_FOR_OUTPUT.fullmatch, arguments))
    program, lifeline = [_CHILD, "shown" if is_shown else "quiet"], subprocess.PIPE
    if {"--pdb", "--trace"} & {*arguments}:  # A debugger needs the input for itself.
        program, lifeline = ["-m", "pytest"], sys.stdin.fileno()
    # -P keeps the working folder off sys.path, as the pytest command does.
    command = [sys.executable, "-P", *program, *arguments]
    # The sweep writes the job's summary, so that its ranking comes first.
    environment = {**os.environ, IN_SWEEP: "1", "GITHUB_STEP_SUMMARY": "", **variables}
    sys.stdout.flush()
    # A pipe would not do: a server that the backend left running would hold it open.
    with TemporaryFile("w+", errors="replace") as file:
        status = _wait(subprocess.Popen(command, stdin=lifeline, stderr=file, env=environment))
        file.seek(0)
        lines = file.readlines()
    if is_shown:
        sys.stderr.writelines(lines)
    said = [line for line in lines if line.startswith("ERROR: ") or ": error: " in line]
    if status == USAGE_ERROR and said:
        return Ending(status, brief(said[-1].removeprefix("ERROR: "), _LONGEST_ERROR))
    return Ending(status, hidden="" if is_shown else "".join(lines))


def _wait(process: "subprocess.Popen[bytes]") -> int:
    # SIGTERM acts as Ctrl-C, so that a sweep that CI ends still says how to resume.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return process.wait()
    finally:
        if process.stdin:
            process.stdin.close()
        else:
            process.terminate()
        process.wait()  # After an interruption it still writes its reports.
        signal.signal(signal.SIGTERM, before)
