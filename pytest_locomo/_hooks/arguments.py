"""The command line and the ini file."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .._errors import SetupError
from .._files import load_environment
from .._run.command import BUDGETS
from .collection import search_folders
from .private_apis import unknown_ini_keys

_PATHS = (
    *("dataset", "questions", "answers", "answer_prompt", "judge_prompt"),
    *("errata", "report_dir", "baseline"),
)
_MERGED = ("option", "param", "judge_param")
_INI_HINT = "A comment must stand on a line of its own."
_PATH_FLAGS = {
    f"--locomo-{name.replace('_', '-')}" for name in (*_PATHS, "reuse", "run", "backend")
}


def load_env_file(config: pytest.Config) -> None:
    for name in load_environment(search_folders(config)):
        config.add_cleanup(partial(os.environ.pop, name, None))  # type: ignore[arg-type]


def read_values(
    config: pytest.Config, flags: Mapping[str, Any], twins: Sequence[str]
) -> dict[str, Any]:
    """Flags over ini values. A relative path starts from where it was written."""
    for key in unknown_ini_keys(config):
        # pytest only warns, after a run that a misspelt locomo_offline has paid for.
        for meant in get_close_matches(key.lower(), twins, n=1, cutoff=0.9):
            raise SetupError(f"The ini option {key} is unknown. Write it as {meant}.")
    values: dict[str, Any] = {}
    for twin in twins:
        try:
            value = config.getini(twin)
        except (TypeError, ValueError, pytest.UsageError) as error:  # It varies by release.
            hint = _INI_HINT if "#" in str(error) or ";" in str(error) else "Mend it there."
            raise SetupError(f"The ini option {twin} is not valid: {error}. {hint}") from None
        if value not in (None, "", []):
            name = twin.removeprefix("locomo_")
            values[name] = _anchored(name, value, config.rootpath)
    for flag, value in flags.items():
        name = flag.removeprefix("locomo_")
        if value == "":
            # An unset shell variable must not quietly switch off a gate or a baseline.
            raise SetupError(f"--locomo-{name.replace('_', '-')} is empty. Give it a value.")
        inherited = values.get(name, []) if name in _MERGED else None
        values[name] = inherited + value if inherited else _anchored(name, value, Path.cwd())
    return {"report_dir": str(Path.cwd() / "reports")} | values


def _anchored(name: str, value: Any, folder: Path) -> Any:
    from .._benchmarks.registry import is_named_dataset  # Late, since workers never get here.

    if name not in _PATHS or (name == "dataset" and is_named_dataset(value)):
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


def ini_overrides(config: pytest.Config) -> list[str]:
    """The flags that undo what stops a run and is not on the command line."""
    typed = (str(argument).partition("=")[0] for argument in config.invocation_params.args)
    overrides = []
    if config.getoption("maxfail") and not {"-x", "--exitfirst", "--maxfail"}.intersection(typed):
        overrides.append("--maxfail=0")
    for flag in BUDGETS:
        if config.getini(flag.removeprefix("--").replace("-", "_")):
            overrides.append(f"{flag}=0")
    return overrides
