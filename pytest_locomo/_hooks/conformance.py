"""Runs the contract's tests on one backend, in place of the benchmark."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from .. import _registry
from .._backend import Backend
from .._errors import SetupError, StepFailed
from .._model import Conversation
from .._run.settings import Settings
from .._run.standalone import Standalone
from . import contract
from .collection import PackagedTests, search_folders
from .outcomes import usage_error


class Conformance(PackagedTests):
    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, contract)
        self.named = named
        self.left_memories = False
        self._settings = settings
        self._folders = search_folders(config)
        self._systems: list[Standalone] = []
        options = settings.backend_options()
        if named:
            kind = _registry.find(str(settings.backend), self._folders)
            _registry.resolve_options(kind, options)

    def open(self, request: pytest.FixtureRequest, directory: Path) -> contract.Subject:
        self._systems.append(system := Standalone(directory, self._settings))
        try:
            if self.named:
                return _start_named(system, self._settings, self._folders)
            return contract.Subject(system, system.start(request.getfixturevalue("locomo_backend")))
        except (SetupError, StepFailed) as error:
            system.close()
            pytest.exit(str(usage_error(error)), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self.left_memories:
            terminalreporter.line(
                "This backend cannot forget, so its namespaces locomo-conformance-* stay in it."
            )

    def is_stuck(self) -> bool:
        return any(system.host.is_stuck for system in self._systems)

    def recall_elsewhere(
        self, directory: Path, namespace: str, later: Conversation | None
    ) -> list[str]:
        """Ingest ``later`` and ask in a new process, where no module or class has kept anything."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            arguments = (self._settings, self._folders, directory, namespace, later)
            return pool.submit(_recall_afresh, *arguments).result()

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        pytest.skip("--locomo-conformance runs only its own tests")

    lend = backend


def _start_named(system: Standalone, settings: Settings, folders: list[Path]) -> contract.Subject:
    options = settings.backend_options()
    return contract.Subject(system, system.start_named(str(settings.backend), options, folders))


def _recall_afresh(
    settings: Settings,
    folders: list[Path],
    directory: Path,
    namespace: str,
    later: Conversation | None,
) -> list[str]:
    with Standalone(directory, settings) as system:
        subject = _start_named(system, settings, folders)
        if later:
            subject.extend(namespace, later)
        return [subject.recalls(namespace, query) for query in (contract.PARROT, contract.JOB)]
