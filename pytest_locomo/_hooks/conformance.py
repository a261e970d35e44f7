"""Collects the conformance suite in place of the benchmark."""

from types import ModuleType
from typing import NoReturn

import pytest

from .. import _registry
from .._run.settings import Settings
from .._testing import conformance
from .._testing.driver import Driver
from .collection import PackagedTests, search_folders
from .own_tests import OwnTests


class Conformance(OwnTests):
    module: ModuleType = conformance

    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, settings)
        self._leaves_memories = False
        self._kind = None
        if named:  # A misspelt name or option is refused once, before any test or worker starts.
            self._kind = _registry.find(str(settings.backend), search_folders(config))
            _registry.resolve_options(self._kind, settings.backend_options())
        packaged = PackagedTests(config, self.module, always=True)
        config.pluginmanager.register(packaged, "locomo-collection")

    def lend(self, request: pytest.FixtureRequest) -> Driver:
        driver = super().lend(request)
        self._leaves_memories = driver.profile.persistent and not driver.profile.forgets
        return driver

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._leaves_memories:
            terminalreporter.line(
                "This backend cannot forget, so its namespaces locomo-conformance-* and "
                "locomo-user-* stay in it."
            )

    def _refuse(self, why: str) -> NoReturn:
        pytest.exit(why, pytest.ExitCode.USAGE_ERROR)
