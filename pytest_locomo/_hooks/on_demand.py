"""Starts a run only once a test in the given paths turns out to need the benchmark's questions.

Tests that use ``locomo_user`` alone must need no dataset and no key. Which fixtures a test takes is
only known when pytest collects it, so the choice waits until then.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress

import pytest

from .._errors import SetupError
from .controller import BOTH_SUITES, Controller
from .outcomes import usage_error


class RunOnDemand:
    def __init__(self, config: pytest.Config, lead_run: Callable[[], Controller]) -> None:
        self._config = config
        self._lead_run = lead_run
        self._controller: Controller | None = None
        self._error: pytest.UsageError | None = None
        self._is_looking_ahead = False

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Under xdist only the workers collect, and they must be told of the run as they start.

        So this process first collects too, and leaves it to them to report on that.
        """
        if not self._config.pluginmanager.has_plugin("dsession"):
            return
        option = self._config.option
        verbosity, option.verbose, self._is_looking_ahead = option.verbose, -1, True
        with suppress(pytest.UsageError):
            session.perform_collect()
        option.verbose, self._is_looking_ahead = verbosity, False
        if self._error:
            raise self._error

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if self._is_looking_ahead:
            report.outcome = "passed"
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "locomo_question" not in metafunc.fixturenames or self._controller or self._error:
            return
        plugins = self._config.pluginmanager
        plugins.unregister(name="locomo-runner")
        try:
            plugins.register(controller := self._lead_run(), "locomo-controller")
            controller.pytest_sessionstart(metafunc.definition.session)
        except SetupError as error:
            self._error = usage_error(error)  # Raised here, it would be an error of one file.
        except pytest.UsageError as error:
            self._error = error
        else:
            self._controller = controller
            # The run's plugins have missed this call of the hook.
            if collection := plugins.get_plugin("locomo-collection"):
                collection.pytest_generate_tests(metafunc)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        if self._error:
            raise self._error

    def pytest_report_collectionfinish(self, items: Sequence[pytest.Item]) -> list[str]:
        if self._controller:
            return [] if self._is_looking_ahead else self._controller.pytest_report_header()
        used = {name for item in items for name in getattr(item, "fixturenames", ())}
        return [BOTH_SUITES] if items and not used & {"locomo_user", "locomo_backend"} else []
