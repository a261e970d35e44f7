"""The fixture ``locomo_user``, inside a run or without one."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pytest

from .._run.settings import Settings
from .._text import printable, redact
from .arguments import read_values
from .debugging import TRACES
from .own_tests import OwnTests
from .users import Users
from .wiring import load_env_file

_OWN_TESTS = "locomo-own-tests"


def users(
    request: pytest.FixtureRequest, flags: Mapping[str, Any], twins: Sequence[str]
) -> Iterator[Users]:
    config, plugins, item = request.config, request.config.pluginmanager, request.node
    settings = Settings.parse({"backend": "locomo_backend"} | read_values(config, flags, twins))
    lender = plugins.get_plugin("locomo-runner") or plugins.get_plugin(_OWN_TESTS)
    if lender is None:  # No flag was given, but the project may override locomo_backend.
        load_env_file(config)
        plugins.register(lender := OwnTests(config, settings), _OWN_TESTS)
    backend, host, calls = lender.lend(request)

    def show(lines: list[str]) -> None:
        text = "\n".join(printable(redact(line)) for line in lines)
        item.add_report_section("call", "locomo_user", text)

    def blame() -> None:
        failed = [trace for trace in host.traces.copy().values() if trace.error]
        item.stash[TRACES] = sorted(failed, key=lambda trace: trace.began)[-1:]

    yield (given := Users(backend, calls, settings, show, blame))
    for failure in given.forget():
        warnings.warn(f"A namespace of locomo_user was not forgotten: {failure}", stacklevel=1)
