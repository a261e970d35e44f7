"""What the hooks need of the private names of pytest and its plugins. A test fails if one moves."""

from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

import pytest
from _pytest.fixtures import getfixturemarker
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks


def will_be_skipped(item: pytest.Item) -> bool:
    """Whether a skip or xfail mark will keep the test from running."""
    with suppress(pytest.fail.Exception):  # A faulty condition fails the test, later.
        if evaluate_skip_marks(item):
            return True
        xfail = evaluate_xfail_marks(item)
        return bool(xfail and not xfail.run and not item.config.getoption("runxfail"))
    return False


def defines_fixture(module: ModuleType, name: str) -> bool:
    return any(
        (marker := getfixturemarker(value)) and (marker.name or attribute) == name
        for attribute, value in vars(module).items()
    )


def before_teardown(request: pytest.FixtureRequest, name: str, call: Callable[[], None]) -> None:
    """Of a fixture that is set up, whatever its scope."""
    request._get_active_fixturedef(name).addfinalizer(call)


def unknown_ini_keys(config: pytest.Config) -> list[str]:
    return sorted(config._get_unknown_ini_keys())


def json_report_stages(report: pytest.TestReport) -> list[dict[str, object]]:
    """What pytest-json-report has attached to a report, to be changed in place."""
    extra = getattr(report, "_json_report_extra", {})
    return [extra[when] for when in ("setup", "call", "teardown") if when in extra]


def add_junit_property(config: pytest.Config, name: str, value: object) -> None:
    # record_testsuite_property would be the way, but it does nothing under xdist.
    for plugin in config.pluginmanager.get_plugins():
        if add := getattr(plugin, "add_global_property", None):
            add(name, value)


def grouping_scheduler(
    config: pytest.Config, log: Any, group_of: Callable[[str], str | None]
) -> object:
    """xdist's loadgroup, in which ``group_of`` a node id comes before the test's own group."""
    from xdist.scheduler import LoadGroupScheduling

    class Scheduler(LoadGroupScheduling):  # type: ignore[misc]
        def _split_scope(self, nodeid: str) -> Any:
            # xdist may have put "@" and the test's own group after the id.
            own = group_of(nodeid) or group_of(nodeid.rpartition("@")[0])
            return own or super()._split_scope(nodeid)

    return Scheduler(config, log)
