"""Registers the plugins that a run needs in this process."""

import atexit
import gc
import inspect
import os
import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from .._errors import SetupError
from .._run.command import ONE_OF_SEVERAL
from .._workers.link import Link
from .arguments import ini_overrides, load_env_file, read_values
from .collection import given_paths, search_folders
from .outcomes import Outcomes, usage_error
from .private_apis import defines_fixture
from .process import interrupt_on_sigterm
from .runner import serve_tests

if TYPE_CHECKING:
    from .._run.settings import Settings

_LISTINGS = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")
_FLAGS_OF_A_RUN = (
    *("answers", "run", "reuse", "ingest_only", "estimate"),
    *("fail_under", "fail_over", "baseline"),
)


def activate(config: pytest.Config, flags: Mapping[str, Any], twins: Sequence[str]) -> None:
    config.pluginmanager.register(Outcomes(), "locomo-outcomes")
    interrupt_on_sigterm(config)
    # A run keeps nearly all that it makes, so Python's frequent scans for garbage only cost time.
    config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        load_env_file(config)
        if sent := getattr(config, "workerinput", {}).get("locomo"):
            link = Link(sent["channel"])
            link.serve(serve_tests(config, pickle.loads(sent["config"]), link.other_side))
        else:
            _start(config, flags, read_values(config, flags, twins))
    except SetupError as error:
        raise usage_error(error) from None


def _start(config: pytest.Config, flags: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    # Imported late, so that eight workers do not each pay for what only the main process uses.
    from .._run.settings import Settings
    from .own_tests import OwnTests

    settings = Settings.parse(values)
    register, overridden = config.pluginmanager.register, _overridden(config)
    if overridden and settings.option:
        raise SetupError("conftest.py builds the backend itself, so set its options there.")
    if settings.explore or settings.conformance:
        from .explore import checker

        register(checker(config, settings, flags, named=not overridden), "locomo-runner")
    elif hasattr(config, "workerinput"):  # A worker that was sent no run has none to join.
        register(OwnTests(config, settings), "locomo-runner")
    elif _asks_for_run(config, flags):
        register(_lead_run(config, settings, overridden), "locomo-controller")
    else:
        from .on_demand import RunOnDemand

        register(OwnTests(config, settings), "locomo-runner")
        register(RunOnDemand(config, partial(_lead_run, config, settings, overridden)))


def _asks_for_run(config: pytest.Config, flags: Mapping[str, Any]) -> bool:
    """Not if only the project's own tests are named, and no flag asks for a score."""
    paths = given_paths(config)
    only_own_tests = paths and all(path.exists() for path in paths)
    return not only_own_tests or any(f"locomo_{flag}" in flags for flag in _FLAGS_OF_A_RUN)


def _lead_run(config: pytest.Config, settings: "Settings", overridden: bool) -> Any:
    from .._run.plan import Invocation, Plan
    from .controller import Controller

    if overridden and os.environ.get(ONE_OF_SEVERAL):
        raise SetupError(
            f"conftest.py builds the backend itself, so {settings.backend} would not run. "
            "Remove its locomo_backend fixture to sweep over backends."
        )
    invocation = Invocation(
        arguments=list(map(str, config.invocation_params.args)),
        ini_overrides=ini_overrides(config),
        folders=search_folders(config),
        overridden=overridden,
        own_tests=any(path.exists() for path in given_paths(config)),
        only_lists=settings.estimate or any(config.getoption(name, False) for name in _LISTINGS),
        expressions=f"{config.getoption('keyword')} {config.getoption('markexpr')}",
    )
    if settings.estimate:
        from .estimate import Estimator

        return Estimator(config, Plan(settings, invocation))
    return Controller(config, Plan(settings, invocation))


def _overridden(config: pytest.Config) -> bool:
    return any(
        defines_fixture(plugin, "locomo_backend")
        for plugin in config.pluginmanager.get_plugins()
        if inspect.ismodule(plugin) and plugin.__name__ != "pytest_locomo._plugin"
    )
