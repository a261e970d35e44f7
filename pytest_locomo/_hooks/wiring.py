"""Registers the plugins that a run needs in this process."""

import inspect
import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from .._errors import SetupError
from .._inputs.environment import load_environment
from .._model import CATEGORY_IDS
from .._workers.link import Link
from .arguments import read_values
from .collection import Collection, search_folders
from .outcomes import Outcomes, usage_error
from .runner import Runner


def activate(config: pytest.Config, flags: Mapping[str, Any], twins: Sequence[str]) -> None:
    for name, number in CATEGORY_IDS.items():
        config.addinivalue_line("markers", f"{name}: a LoCoMo question of category {number}")
    config.pluginmanager.register(Outcomes(), "locomo-outcomes")
    try:
        added = load_environment(search_folders(config))
        config.add_cleanup(lambda: _unset(added))
        if "locomo_conformance" in flags:
            _check_conformance(config, read_values(config, flags, twins))
        elif hasattr(config, "workerinput"):
            _join_run(config, config.workerinput["locomo"])
        else:
            _lead_run(config, read_values(config, flags, twins))
    except SetupError as error:
        raise usage_error(error) from None


def _unset(names: Sequence[str]) -> None:
    for name in names:
        os.environ.pop(name, None)


def _check_conformance(config: pytest.Config, values: Mapping[str, Any]) -> None:
    from .._run.settings import Settings
    from .conformance import Conformance

    checker = Conformance(config, Settings.parse(values), named=not _overridden(config))
    config.pluginmanager.register(checker, "locomo-runner")


def _join_run(config: pytest.Config, invitation: Mapping[str, Any]) -> None:
    briefing, link = pickle.loads(invitation["briefing"]), Link(invitation["channel"])
    runner = Runner(config, briefing, link)
    link.serve(runner.host)
    config.pluginmanager.register(runner, "locomo-runner")
    config.pluginmanager.register(Collection(config, briefing, runner.plan), "locomo-collection")


def _lead_run(config: pytest.Config, values: Mapping[str, Any]) -> None:
    # Imported here, so that eight workers do not each pay for what only the controller uses.
    from .._run.plan import Plan
    from .._run.settings import Settings
    from .controller import Controller

    settings = Settings.parse(values)
    overridden = _overridden(config)
    if overridden and settings.option:
        raise SetupError("conftest.py builds the backend itself, so set its options there.")
    # A test module that is named on the command line may yet override the fixture.
    own_tests = config.args_source is config.ArgsSource.ARGS and any(
        Path(argument.partition("::")[0]).exists() for argument in config.args
    )
    setup = Plan(settings, search_folders(config), overridden=overridden, own_tests=own_tests)
    config.pluginmanager.register(Controller(config, setup), "locomo-controller")


def _overridden(config: pytest.Config) -> bool:
    fixture = type(pytest.fixture(lambda: None))
    return any(
        type(value) is fixture and value.name == "locomo_backend"
        for plugin in config.pluginmanager.get_plugins()
        if inspect.ismodule(plugin) and plugin.__name__ != "pytest_locomo._plugin"
        for value in vars(plugin).values()
    )
