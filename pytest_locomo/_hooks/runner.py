"""What stands behind the fixtures, in each process that runs tests."""

import inspect
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from .._backend import Backend
from .._errors import RunStopped, SetupError, StepFailed, WorkerLost
from .._model import MEASUREMENTS, Question, Record
from .._run.selection import Selection
from .._text import guard_secrets
from .._workers.config import WorkerConfig
from .._workers.host import BackendHost, RunWorkspace, translate
from .._workers.link import Peer
from .._workers.threads import wait_for
from .collection import search_folders

STOPPED = "the LoCoMo run was stopped"


class Runner:
    def __init__(self, config: pytest.Config, briefing: WorkerConfig, run: Peer) -> None:
        guard_secrets(briefing.options)
        self._config = config
        self._briefing = briefing
        self._run = run
        self._attached = False
        if (directory := briefing.directory) is None:
            scratch = tempfile.TemporaryDirectory(prefix="locomo-", ignore_cleanup_errors=True)
            config.add_cleanup(scratch.cleanup)
            directory = Path(scratch.name)
        self.host = BackendHost(RunWorkspace(directory, briefing.model, run))
        config.add_cleanup(self.host.close)

    def plan(self, selection: Selection) -> None:
        with suppress(RunStopped):  # The first test hears of it.
            self._ask("plan", selection)

    def question(self, key: str) -> Question:
        return self._briefing.questions[key]

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        briefing = self._briefing
        with self._stopping(request.session):
            if not briefing.backend:
                raise SetupError("This run judges a file, so it has no locomo_backend.")
            folders = search_folders(self._config)
            backend = self.host.build(briefing.backend, briefing.options, folders)
            self._attach(request, backend)
        yield backend

    def result(self, request: pytest.FixtureRequest, question: Question) -> Record:
        record: Record = self._outcome(request, question.conversation, question.id)
        request.node.user_properties += [
            ("category", question.category),
            *((name, getattr(record, name)) for name in MEASUREMENTS),
        ]
        if record.error:
            raise StepFailed(record.error)
        return record

    def ingest(self, request: pytest.FixtureRequest, conversation: str) -> None:
        self._outcome(request, conversation, conversation)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        tears_down = inspect.isgeneratorfunction(fixturedef.func)
        if fixturedef.argname == "locomo_backend" and tears_down and fixturedef.scope != "session":
            self._abort("One backend serves a whole run. Give locomo_backend scope='session'.")

    def _outcome(self, request: pytest.FixtureRequest, conversation: str, key: str) -> Any:
        with self._stopping(request.session):
            if self._briefing.needs_backend and not self._attached:
                try:
                    backend = request.getfixturevalue("locomo_backend")
                except Exception as error:
                    raise SetupError(f"locomo_backend failed: {translate(error)}") from None
                self._attach(request, backend)
            return self._ask("outcome", conversation, key)

    def _attach(self, request: pytest.FixtureRequest, backend: object) -> None:
        if self._attached:
            return
        if not isinstance(backend, Backend):
            raise SetupError("locomo_backend must give an instance of a pytest_locomo.Backend.")
        self._attached = True
        self.host.adopt(backend)
        # Added last, so that it runs before the fixtures that the backend rests on are torn down.
        request.session.addfinalizer(self._release)
        self._ask("attach")

    def _release(self) -> None:
        try:
            self.host.close()
        except Exception as error:
            warnings.warn(f"Closing the backend failed: {translate(error)}", stacklevel=1)

    def _ask(self, method: str, *arguments: object) -> Any:
        return wait_for(self._run.call(method, *arguments))

    def _abort(self, message: str) -> None:
        with suppress(RunStopped, WorkerLost):
            self._ask("abort", message)

    @contextmanager
    def _stopping(self, session: pytest.Session) -> Iterator[None]:
        """The run gives the reason once, so a test that meets a stop only steps aside."""
        try:
            yield
        except (SetupError, RunStopped, WorkerLost) as error:
            if isinstance(error, SetupError):
                self._abort(str(error))
            session.shouldstop = session.shouldstop or STOPPED
            raise pytest.skip.Exception(STOPPED) from None
