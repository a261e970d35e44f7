"""The fixture ``locomo_user``, and a backend for it in a session that has no run."""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from .._backend import Backend
from .._errors import SetupError, StepFailed
from .._run.settings import Settings
from .._run.standalone import Standalone
from .._text import printable, redact
from .._workers.host import BackendHost
from .._workers.link import Peer
from .arguments import load_env_file, read_values
from .collection import given_paths, search_folders
from .debugging import TRACES, Debugging
from .private_apis import before_teardown
from .process import ForcedExit
from .users import Users

_FIXTURE = re.compile(rb"locomo_(user|question|result)\b")
_FLAGS_OF_A_RUN = (
    *("answers", "run", "reuse", "ingest_only", "estimate"),
    *("fail_under", "fail_over", "baseline"),
)


def _fixtures_named(config: pytest.Config) -> set[str]:
    """Which of "user", "question" and "result" the tests' source files mention.

    A run reads its dataset before pytest collects, and under xdist this process never collects.
    """
    plugins = filter(inspect.ismodule, config.pluginmanager.get_plugins())
    others = (plugin for plugin in plugins if not plugin.__name__.startswith("pytest_locomo."))
    files = {Path(file) for plugin in others if (file := getattr(plugin, "__file__", None))}
    for path in given_paths(config):
        files.update(_sources(path) if path.is_dir() else [path])
    named = set()
    for file in files:
        with suppress(OSError):
            named |= {name.decode() for name in _FIXTURE.findall(file.read_bytes())}
    return named


def _sources(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for path in folder.iterdir():
            if path.suffix == ".py":
                yield path
            elif not (path.name[0] == "." or path.is_symlink() or (path / "pyvenv.cfg").exists()):
                yield from _sources(path)


def needs_run(config: pytest.Config, flags: Mapping[str, Any]) -> bool:
    """Not if the given paths use ``locomo_user`` alone, and no flag asks for a score."""
    paths = given_paths(config)
    is_asked_for = any(f"locomo_{flag}" in flags for flag in _FLAGS_OF_A_RUN)
    if is_asked_for or not (paths and all(path.exists() for path in paths)):
        return True
    return _fixtures_named(config) != {"user"}


class OwnTests:
    """Starts each backend that a test uses. It reads no dataset, and writes no report."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config = config
        self._settings = settings
        self._systems: dict[int, Standalone] = {}
        """By the ``id`` of each backend that is started."""
        self._is_stuck = False
        self._options = settings.backend_options()
        config.pluginmanager.register(Debugging(config), "locomo-debugging")
        config.pluginmanager.register(ForcedExit(lambda: self._is_stuck), "locomo-forced-exit")

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "locomo_question" in metafunc.fixturenames:
            pytest.fail(
                f"{metafunc.definition.name} needs the benchmark's questions, but no file in the "
                "given paths names their fixtures, so none were read. Add --locomo-run=NAME.",
                pytrace=False,
            )

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        settings, system = self._settings, self._system(request)
        folders, seconds = search_folders(self._config), settings.call_limits.start_seconds
        try:
            backend = system.host.build(str(settings.backend), self._options, folders, seconds)
        except SetupError as error:
            system.close()
            raise pytest.fail.Exception(printable(redact(str(error))), pytrace=False) from None
        self._start(system, backend)
        yield backend
        self._close(backend)

    def lend(
        self, request: pytest.FixtureRequest
    ) -> tuple[Backend, BackendHost, Peer[BackendHost]]:
        """For ``locomo_user``: the backend, its host, and the way to call it."""
        backend = request.getfixturevalue("locomo_backend")
        if not isinstance(backend, Backend):
            pytest.fail("locomo_backend must give an instance of a pytest_locomo.Backend.", False)
        if id(backend) not in self._systems:
            self._start(self._system(request), backend)
            before_teardown(request, "locomo_backend", lambda: self._close(backend))
        host = self._systems[id(backend)].host
        return backend, host, Peer.of(host)

    def _system(self, request: pytest.FixtureRequest) -> Standalone:
        folder = request.getfixturevalue("tmp_path_factory").mktemp("locomo")
        return Standalone(folder, self._settings)

    def _start(self, system: Standalone, backend: Backend) -> None:
        self._systems[id(backend)] = system
        try:
            system.start(backend)
        except (SetupError, StepFailed) as error:
            with suppress(Exception):
                self._close(backend)
            why = printable(redact(f"The backend did not start: {error}"))
            raise pytest.fail.Exception(why, pytrace=False) from None

    def _close(self, backend: Backend) -> None:
        system = self._systems.pop(id(backend))
        try:
            system.close()
        finally:
            self._is_stuck |= system.host.is_stuck
            # A fixture may give the same object to the next test, which needs an open workspace.
            if vars(backend).get("workspace") is system.workspace:
                del vars(backend)["workspace"]


def users(
    request: pytest.FixtureRequest, flags: Mapping[str, Any], twins: Sequence[str]
) -> Iterator[Users]:
    """The fixture ``locomo_user``."""
    config, plugins, item = request.config, request.config.pluginmanager, request.node
    settings = Settings.parse({"backend": "locomo_backend"} | read_values(config, flags, twins))
    lender = plugins.get_plugin("locomo-runner") or plugins.get_plugin("locomo-own-tests")
    if lender is None:  # No flag was given, but the project may override locomo_backend.
        load_env_file(config)
        plugins.register(lender := OwnTests(config, settings), "locomo-own-tests")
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
