"""Backends for tests in a session that has no run, and the fixture ``locomo_user``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import pytest

from .._backend import Backend
from .._errors import SetupError
from .._run.settings import Settings
from .._testing.driver import Driver, OwnDriver
from .._testing.users import Users
from .._text import printable, redact
from .arguments import load_env_file, read_values
from .collection import search_folders
from .debugging import DRIVER, Debugging
from .private_apis import before_teardown
from .process import ForcedExit


class OwnTests:
    """Starts each backend that a test uses. It reads no dataset, and writes no report."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        settings.backend_options()  # A mistake in them is a usage error, and their keys are masked.
        self._config = config
        self._settings = settings
        self._drivers: dict[int, OwnDriver] = {}
        """By the ``id`` of what the fixture ``locomo_backend`` gave."""
        self._is_stuck = False

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        """The fixture ``locomo_backend``, unless the project overrides it."""
        backend = self._start(request, None).backend
        yield backend
        self._close(self._drivers.pop(id(backend)))

    def lend(self, request: pytest.FixtureRequest) -> Driver:
        backend = request.getfixturevalue("locomo_backend")
        if not isinstance(backend, Backend):
            self._refuse("locomo_backend must give an instance of a pytest_locomo.Backend.")
        if id(backend) not in self._drivers:
            self._start(request, backend)
            before_teardown(
                request, "locomo_backend", lambda: self._close(self._drivers.pop(id(backend)))
            )
        driver = request.node.stash[DRIVER] = self._drivers[id(backend)]
        return driver

    def _start(self, request: pytest.FixtureRequest, given: Backend | None) -> OwnDriver:
        config, plugins = self._config, self._config.pluginmanager
        if not plugins.has_plugin("locomo-debugging"):
            plugins.register(Debugging(config), "locomo-debugging")
            plugins.register(ForcedExit(lambda: self._is_stuck), "locomo-forced-exit")
        directory = request.getfixturevalue("tmp_path_factory").mktemp("locomo") / "backend"
        driver = OwnDriver(self._settings, directory, search_folders(config))
        try:
            driver.start(given)
        except SetupError as error:
            with suppress(Exception):
                self._close(driver)
            self._refuse(printable(redact(str(error))))
        self._drivers[id(driver.backend)] = driver
        return driver

    def _refuse(self, why: str) -> NoReturn:
        raise pytest.fail.Exception(why, pytrace=False) from None

    def _close(self, driver: OwnDriver) -> None:
        try:
            driver.close()
        finally:
            self._is_stuck |= driver.host.is_stuck


def users(
    request: pytest.FixtureRequest, flags: Mapping[str, Any], twins: Sequence[str]
) -> Iterator[Users]:
    """The fixture ``locomo_user``."""
    config, plugins = request.config, request.config.pluginmanager
    settings = Settings.parse({"backend": "locomo_backend"} | read_values(config, flags, twins))
    lender = plugins.get_plugin("locomo-runner") or plugins.get_plugin("locomo-own-tests")
    if lender is None:  # No flag was given, but the project may override locomo_backend.
        load_env_file(config)
        plugins.register(lender := OwnTests(config, settings), "locomo-own-tests")

    def show(lines: list[str]) -> None:
        text = "\n".join(printable(redact(line)) for line in lines)
        request.node.add_report_section("call", "locomo_user", text)

    if isinstance(lender, OwnTests):
        driver = lender.lend(request)
    else:  # The run's backend.
        host, calls, profile = lender.lend(request)
        driver = request.node.stash[DRIVER] = Driver(host, calls, settings)
        driver.profile = profile
    with Users(driver, show) as given:
        yield given
