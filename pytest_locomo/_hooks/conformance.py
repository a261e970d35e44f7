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
from .._text import guard_secrets
from .._workers.messages import Profile
from . import contract
from .collection import PackagedTests, search_folders
from .outcomes import usage_error


class Conformance(PackagedTests):
    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, contract)
        self.named = named
        self.left_memories = False
        self._settings = settings
        self._options = _registry.parse_options(settings.option)
        self._folders = search_folders(config)
        self._systems: list[Standalone] = []
        guard_secrets(self._options)
        if named:
            kind = _registry.find(str(settings.backend), self._folders)
            _registry.resolve_options(kind, self._options)

    def open(self, request: pytest.FixtureRequest, directory: Path) -> tuple[Standalone, Profile]:
        settings = self._settings
        system = Standalone(directory, settings)
        self._systems.append(system)
        try:
            if self.named:
                return system, system.start_named(
                    str(settings.backend), self._options, self._folders
                )
            return system, system.start(request.getfixturevalue("locomo_backend"))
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


def _recall_afresh(
    settings: Settings,
    folders: list[Path],
    directory: Path,
    namespace: str,
    later: Conversation | None,
) -> list[str]:
    with Standalone(directory, settings) as system:
        options = _registry.parse_options(settings.option)
        profile = system.start_named(str(settings.backend), options, folders)
        subject = contract.Subject(system, profile)
        if later:
            subject.extend(namespace, later)
        return [subject.recalls(namespace, query) for query in (contract.PARROT, contract.JOB)]
