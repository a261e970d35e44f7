"""What stands behind the fixtures, in each process that runs tests.

Start at ``Runner.result``. The first test sets up ``locomo_backend``, and hands it to this
process's ``BackendHost``. From then on a test only asks the ``Engine`` for its question's result.
Under -n the engine is in another process, and what stands for it here is a proxy.
"""

import inspect
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .._backend import Backend
from .._errors import RunStopped, SetupError, StepFailed, WorkerLost
from .._model import MEASUREMENTS, Question, Record
from .._run.selection import Selection
from .._text import guard_secrets
from .._workers.host import BackendHost, translate
from .._workers.link import proxy
from .._workers.messages import STARTING, Profile, WorkerConfig
from .._workers.threads import wait_for
from .._workers.workspace import RunWorkspace
from .collection import Collection, search_folders
from .debugging import TRACES, Debugging
from .outcomes import RECEIVED, STOPPED
from .process import ForcedExit

if TYPE_CHECKING:  # A worker under -n has only a proxy, and is spared the engine's imports.
    from .._run.engine import Engine


def serve_tests(
    config: pytest.Config, worker_config: WorkerConfig, engine: "Engine"
) -> BackendHost:
    """Register what a process needs to run the benchmark's tests, and return its backend's host."""
    runner, register = Runner(config, worker_config, engine), config.pluginmanager.register
    register(runner, "locomo-runner")
    register(Collection(config, worker_config, runner.select), "locomo-collection")
    register(Debugging(config), "locomo-debugging")
    register(ForcedExit(lambda: runner.host.is_stuck), "locomo-forced-exit")
    return runner.host


class Runner:
    def __init__(
        self, config: pytest.Config, worker_config: WorkerConfig, engine: "Engine"
    ) -> None:
        guard_secrets(worker_config.options)
        self._config = config
        self._own = worker_config
        self._engine = engine
        self._is_attached = False
        self._is_running_tests = False
        self._fixtures: dict[str, list[pytest.FixtureDef[Any]]] = defaultdict(list)
        """Those set up before the backend, by name. Their modules are part of its code."""
        self._records: dict[str, Record] = {}
        self._had_to_wait = False
        """Whether the current test's result was not here yet."""
        self._conversation_of: dict[str, str] = {}
        self._tests_left: Counter[str] = Counter()
        """By conversation. The user's own tests may search one until the last of them has run."""
        if (directory := worker_config.directory) is None:
            scratch = tempfile.TemporaryDirectory(prefix="locomo-", ignore_cleanup_errors=True)
            config.add_cleanup(scratch.cleanup)
            directory = Path(scratch.name)
        workspace = RunWorkspace(directory, lambda: engine.model().result(), engine.relay)
        self.host = BackendHost(workspace)
        config.add_cleanup(self.host.close)

    def result(self, request: pytest.FixtureRequest, question: Question) -> Record:
        """The fixture ``locomo_result``. It waits until the engine has finished this question."""
        item = request.node
        if question.id not in self._records:
            with self._skipping_if_stopped(request):
                self._require_backend(request)
                ready = wait_for(self._engine.results(self._own.name, question.id))
            self._records |= ready
            self._had_to_wait = True
        record = self._records[question.id]
        if RECEIVED not in item.stash:  # It is there already if the test is being rerun.
            item.stash[RECEIVED] = question.id
            item.user_properties += [
                ("category", question.category),
                *((name, getattr(record, name)) for name in MEASUREMENTS),
            ]
        if record.error and record.namespace is None:  # It failed in the conversation's ingestion.
            self._add_traces(item, question.id, question.conversation)
        else:
            self._add_traces(item, question.id)
        if record.error:
            raise StepFailed(record.error)
        return record

    def select(self, selection: Selection) -> None:
        """Called once pytest has collected the tests."""
        if selection.tests_use_backend:
            self._conversation_of = selection.tests
            self._tests_left = Counter(selection.tests.values())
        with suppress(RunStopped):  # The first test will meet the same stop.
            wait_for(self._engine.select(selection))

    def question(self, key: str) -> Question:
        return self._own.questions[key]

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        """The fixture ``locomo_backend``, unless the project overrides it."""
        own = self._own
        with self._skipping_if_stopped(request):
            if not own.backend:
                raise SetupError("This run judges a file, so it has no locomo_backend.")
            folders = search_folders(self._config)
            backend = self.host.build(own.backend, own.options, folders, own.start_seconds)
            self._attach(request, backend)
        yield backend

    def lend(self, request: pytest.FixtureRequest) -> tuple[BackendHost, BackendHost, Profile]:
        """For ``locomo_user``: the host, a proxy whose calls wait their turn, and the profile."""
        if not self._own.needs_backend:
            pytest.skip("needs a backend, and this run starts none")
        with self._skipping_if_stopped(request):
            self._require_backend(request)
        calls = proxy(partial(self._engine.lend, self._own.name))
        return self.host, calls, self._profile

    def ingest(self, request: pytest.FixtureRequest, conversation: str) -> None:
        """What a test does in place of asking for a result, under --locomo-ingest-only."""
        try:
            with self._skipping_if_stopped(request):
                self._require_backend(request)
                wait_for(self._engine.ingest(self._own.name, conversation))
        finally:
            self._add_traces(request.node, conversation)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if item.session.shouldstop:  # The backend may have failed to start.
                self._add_traces(item, STARTING)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if not self._is_attached:
            self._fixtures[fixturedef.argname].append(fixturedef)
        closes_early = fixturedef.argname == "locomo_backend" and fixturedef.scope != "session"
        if closes_early and inspect.isgeneratorfunction(fixturedef.func):
            self._abort("One backend serves a whole run. Give locomo_backend scope='session'.")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        self._is_running_tests, self._had_to_wait = True, False
        try:
            ran = yield
        finally:
            self._is_running_tests = False
        if conversation := self._conversation_of.get(item.nodeid):
            self._tests_left[conversation] -= 1
            if not self._tests_left[conversation]:
                self._engine.tests_done(conversation)
        # Between tests, so that the wait counts against no time limit that the user sets on one.
        if self._had_to_wait and nextitem and not _is_stopping(item.session):
            with suppress(RunStopped, WorkerLost):  # The next test will meet the same stop.
                wait_for(self._engine.get_ahead())
        return ran

    def _require_backend(self, request: pytest.FixtureRequest) -> None:
        if self._own.needs_backend and not self._is_attached:
            try:
                backend = request.getfixturevalue("locomo_backend")
            except Exception as error:
                raise SetupError(f"locomo_backend failed: {translate(error)}") from None
            self._attach(request, backend)

    def _attach(self, request: pytest.FixtureRequest, backend: object) -> None:
        """Give the backend to the host, and have the engine start it."""
        if self._is_attached:
            return
        if not isinstance(backend, Backend):
            raise SetupError("locomo_backend must give an instance of a pytest_locomo.Backend.")
        self._is_attached = True
        plugins = filter(inspect.ismodule, self._config.pluginmanager.get_plugins())
        made_in = set(self._modules_behind("locomo_backend"))
        self.host.adopt(backend, made_in, [plugin.__name__ for plugin in plugins])
        # Added last, so that it runs before the fixtures that the backend rests on are torn down.
        request.session.addfinalizer(partial(self._detach, request.session))
        self._profile: Profile = wait_for(self._engine.attach(self._own.name))

    def _modules_behind(self, fixture: str) -> Iterator[str]:
        """The module that defines this fixture, and those of the fixtures that it takes."""
        for definition in self._fixtures.pop(fixture, ()):
            yield definition.func.__module__
            for name in definition.argnames:
                yield from self._modules_behind(name)

    def _detach(self, session: pytest.Session) -> None:
        """Close the backend. Unless pytest is stopping, first let the run finish with it."""
        if self._is_running_tests and not _is_stopping(session):
            with suppress(RunStopped, WorkerLost):
                wait_for(self._engine.detach(self._own.name))
        try:
            self.host.close()
        except Exception as error:
            warnings.warn(f"Closing the backend failed: {translate(error)}", stacklevel=1)

    def _add_traces(self, item: pytest.Item, *keys: str) -> None:
        """Let the test's report show the logs and tracebacks of these calls to the backend."""
        if traces := [self.host.traces[key] for key in keys if key in self.host.traces]:
            item.stash[TRACES] = traces

    def _abort(self, message: str) -> None:
        with suppress(RunStopped, WorkerLost):
            wait_for(self._engine.abort(message))

    @contextmanager
    def _skipping_if_stopped(self, request: pytest.FixtureRequest) -> Iterator[None]:
        """Skip a test that meets a stop of the run. The summary gives the reason, once for all."""
        try:
            yield
        except (SetupError, RunStopped, WorkerLost) as error:
            if isinstance(error, SetupError):
                self._abort(str(error))
            session = request.session
            session.shouldstop = session.shouldstop or STOPPED
            raise pytest.skip.Exception(STOPPED) from None


def _is_stopping(session: pytest.Session) -> bool:
    return bool(session.shouldstop or session.shouldfail)
