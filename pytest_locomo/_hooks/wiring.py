"""Registers the plugins that a run needs in this process."""

import atexit
import gc
import inspect
import os
import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .._errors import SetupError
from .._workers.link import Link, Peer
from .arguments import ini_overrides, load_env_file, read_values
from .collection import search_folders
from .outcomes import Outcomes, usage_error
from .private_apis import defines_fixture
from .process import ForcedExit, interrupt_on_sigterm
from .runner import serve_tests

_OWN_OPTIONS = "conftest.py builds the backend itself, so set its options there."
_LISTINGS = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")


def activate(config: pytest.Config, flags: Mapping[str, Any], twins: Sequence[str]) -> None:
    config.pluginmanager.register(Outcomes(), "locomo-outcomes")
    interrupt_on_sigterm(config)
    # A run keeps nearly all that it makes, so Python's frequent scans for garbage only cost time.
    config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        load_env_file(config)
        if "locomo_conformance" in flags:
            _check_conformance(config, read_values(config, flags, twins))
        elif sent := getattr(config, "workerinput", {}).get("locomo"):
            _join_run(config, sent)
        elif not _lend_backend(config, flags, values := read_values(config, flags, twins)):
            _lead_run(config, values)
    except SetupError as error:
        raise usage_error(error) from None


def _check_conformance(config: pytest.Config, values: Mapping[str, Any]) -> None:
    from .._run.settings import Settings
    from .conformance import Conformance

    checker = Conformance(config, Settings.parse(values), named=not _overridden(config))
    config.pluginmanager.register(checker, "locomo-runner")
    config.pluginmanager.register(ForcedExit(checker.is_stuck), "locomo-forced-exit")


def _lend_backend(
    config: pytest.Config, flags: Mapping[str, Any], values: Mapping[str, Any]
) -> bool:
    """Set up a backend with no run, if that is all that the tests need. Return whether it is."""
    from .._run.settings import Settings
    from .own_tests import OwnTests, needs_run

    settings = Settings.parse(values)
    # A worker that was sent no run has none to join.
    if not hasattr(config, "workerinput") and needs_run(config, flags):
        return False
    if settings.option and _overridden(config):
        raise SetupError(_OWN_OPTIONS)
    config.pluginmanager.register(OwnTests(config, settings), "locomo-runner")
    return True


def _join_run(config: pytest.Config, sent: Mapping[str, Any]) -> None:
    link = Link(sent["channel"])
    link.serve(Peer.of(serve_tests(config, pickle.loads(sent["config"]), Peer(link.deliver))))


def _lead_run(config: pytest.Config, values: Mapping[str, Any]) -> None:
    # Imported here, so that eight workers do not each pay for what only the controller uses.
    from .._run.command import ONE_OF_SEVERAL
    from .._run.plan import Invocation, Plan
    from .._run.settings import Settings
    from .controller import Controller

    settings = Settings.parse(values)
    paths = config.args if config.args_source is config.ArgsSource.ARGS else []
    invocation = Invocation(
        arguments=list(map(str, config.invocation_params.args)),
        ini_overrides=ini_overrides(config),
        folders=search_folders(config),
        overridden=_overridden(config),
        own_tests=any(Path(path.partition("::")[0]).exists() for path in paths),
        only_lists=settings.estimate or any(config.getoption(name, False) for name in _LISTINGS),
        expressions=f"{config.getoption('keyword')} {config.getoption('markexpr')}",
    )
    if invocation.overridden and settings.option:
        raise SetupError(_OWN_OPTIONS)
    if invocation.overridden and os.environ.get(ONE_OF_SEVERAL):
        raise SetupError(
            f"conftest.py builds the backend itself, so {settings.backend} would not run. "
            "Remove its locomo_backend fixture to sweep over backends."
        )
    plan = Plan(settings, invocation)
    if settings.estimate:
        from .estimate import Estimator

        config.pluginmanager.register(Estimator(config, plan), "locomo-estimator")
    else:
        config.pluginmanager.register(Controller(config, plan), "locomo-controller")


def _overridden(config: pytest.Config) -> bool:
    return any(
        defines_fixture(plugin, "locomo_backend")
        for plugin in config.pluginmanager.get_plugins()
        if inspect.ismodule(plugin) and plugin.__name__ != "pytest_locomo._plugin"
    )
