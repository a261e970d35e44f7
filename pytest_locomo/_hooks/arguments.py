"""The command line and the ini file."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from .._errors import SetupError
from .._text import HIDDEN, is_secret, redact

_PATHS = ("dataset", "answers", "answer_prompt", "judge_prompt", "errata", "report_dir", "baseline")
_PATH_FLAGS = {
    f"--locomo-{name.replace('_', '-')}" for name in (*_PATHS, "reuse", "run", "backend")
}


def read_values(
    config: pytest.Config, flags: Mapping[str, Any], twins: Sequence[str]
) -> dict[str, Any]:
    """Flags over ini values. A relative path starts from where it was written."""
    values: dict[str, Any] = {}
    for twin in twins:
        try:
            value = config.getini(twin)
        except (TypeError, ValueError) as error:
            raise SetupError(f"The ini option {twin} is not valid: {error}") from None
        if value not in (None, "", []):
            name = twin.removeprefix("locomo_")
            values[name] = _anchored(name, value, config.rootpath)
    for flag, value in flags.items():
        name = flag.removeprefix("locomo_")
        if value == "":
            # An unset shell variable must not quietly switch off a gate or a baseline.
            raise SetupError(f"--locomo-{name.replace('_', '-')} is empty. Give it a value.")
        inherited = values.get(name, []) if name == "option" else None
        values[name] = inherited + value if inherited else _anchored(name, value, Path.cwd())
    return {"report_dir": str(Path.cwd() / "reports")} | values


def _anchored(name: str, value: Any, folder: Path) -> Any:
    if name not in _PATHS or (name == "dataset" and value.lower() == "sample"):
        return value
    path = folder / Path(value).expanduser()
    return value if name == "baseline" and not path.exists() else str(path)


def restart_if_misled(config: pytest.Config) -> int | None:
    """pytest picks its rootdir before it knows our flags, so it takes their values for tests.

    With ``--locomo-dataset /data/x.json`` it would miss the project's ini file and conftest.py.
    """
    invocation = config.invocation_params
    joined: list[str] = []
    misled = False
    for argument in map(str, invocation.args):
        if joined and joined[-1] in _PATH_FLAGS:
            path = Path(os.path.normpath(invocation.dir / argument))
            outside = not path.is_relative_to(invocation.dir)
            # xdist also refuses to send a remote worker what looks like a path.
            misled |= os.path.exists(path) and (outside or bool(config.getoption("tx", None)))  # noqa: PTH110
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    if misled and not hasattr(config, "workerinput"):
        return pytest.main(joined, invocation.plugins)
    return None


def finish_command(config: pytest.Config, run_id: str) -> str:
    """The command as typed, without what stopped it."""
    typed = "\0".join(map(str, config.invocation_params.args))
    stoppers = r"--locomo-(?:run|token-budget)[=\0][^\0]*|--locomo-ingest-only|-x|--exitfirst"
    arguments = [
        a for a in re.sub(rf"(?<![^\0])(?:{stoppers})(?![^\0])", "", typed).split("\0") if a
    ]
    if config.getoption("maxfail") and not {"-x", "--exitfirst"} & {*config.invocation_params.args}:
        arguments.append("--maxfail=0")
    if config.getini("locomo_token_budget"):
        arguments.append("--locomo-token-budget=0")
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["pytest", *map(_without_secret, arguments), f"--locomo-run={run_id}"])


def _without_secret(argument: str) -> str:
    name, equals, value = argument.removeprefix("--locomo-option=").partition("=")
    return argument.removesuffix(value) + HIDDEN if equals and is_secret(name) else redact(argument)
