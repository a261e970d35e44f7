"""Runs the contract's tests on one backend, in place of the benchmark."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from .. import _registry
from .._backend import Backend
from .._errors import SetupError, StepFailed
from .._model import Memory
from .._run.plan import answering_model
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._text import guard_secrets
from .._workers.host import Profile
from . import contract
from .collection import PackagedTests, search_folders
from .outcomes import usage_error


class Conformance(PackagedTests):
    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, contract)
        self.named = named
        self._settings = settings
        self._options = _registry.parse_options(settings.option)
        self._folders = search_folders(config)
        guard_secrets(self._options)
        if named:
            kind = _registry.find(str(settings.backend), self._folders)
            _registry.resolve_options(kind, self._options)

    def open(self, request: pytest.FixtureRequest, directory: Path) -> tuple[Standalone, Profile]:
        settings = self._settings
        system = Standalone(directory, answering_model(settings), settings.limits)
        try:
            if self.named:
                return system, system.start_named(
                    str(settings.backend), self._options, self._folders
                )
            return system, system.start(request.getfixturevalue("locomo_backend"))
        except (SetupError, StepFailed) as error:
            system.close()
            pytest.exit(str(usage_error(error)), pytest.ExitCode.USAGE_ERROR)

    def search_elsewhere(self, directory: Path, namespace: str, query: str) -> tuple[Memory, ...]:
        """In a new process, where no module or class can have kept anything."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            arguments = (self._settings, self._folders, directory, namespace, query)
            return pool.submit(_search_afresh, *arguments).result()

    def backend(self, request: pytest.FixtureRequest) -> Iterator[Backend]:
        pytest.skip("--locomo-conformance runs only its own tests")


def _search_afresh(
    settings: Settings, folders: list[Path], directory: Path, namespace: str, query: str
) -> tuple[Memory, ...]:
    with Standalone(directory, answering_model(settings), settings.limits) as system:
        options = _registry.parse_options(settings.option)
        profile = system.start_named(str(settings.backend), options, folders)
        memories: tuple[Memory, ...] = bounded(
            system.host.search(namespace, query, profile.top_k)
        ).memories
        return memories
