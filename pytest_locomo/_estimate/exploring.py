"""What ``--locomo-explore`` will cost: its histories are played on a backend that only counts."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .. import _registry
from .._backend import Backend
from .._model import Conversation, Memory, Question
from .._run.models import ModelChoice
from .._run.settings import Settings
from .._testing.conformance import FIRST, PARROT
from .._testing.driver import OwnDriver
from .._testing.explorer import HISTORIES, histories
from .._testing.rules import Rule
from .._testing.users import Users
from .._testing.writer import Abilities
from .._workload import Shape, Workload
from .bill import Bill, Spending


class _Counter(Backend):
    def __init__(self, workload: Workload, bill: Bill) -> None:
        self._expected, self._bill = workload, bill

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._bill.add("ingest", self._expected.ingest(Shape.of(conversation)))

    def search(self, namespace: str, query: str, limit: int) -> Sequence[Memory]:
        self._bill.add("search", self._expected.search(Question("", namespace, "", query, None)))
        return ()

    def forget(self, namespace: str) -> None:
        pass


def estimate(
    settings: Settings, kind: type[Backend] | None, rules: Iterable[Rule], other_tests: int
) -> dict[str, Spending]:
    """For a backend that passes. Each of the other tests is taken to ingest one conversation."""
    bill = Bill(ModelChoice(settings))
    counter = _Counter(_registry.workload(kind, settings.backend_options(), settings.top_k), bill)
    counter.incremental = bool(kind and kind.incremental)
    for _ in range(other_tests):
        counter.ingest("", FIRST)
        counter.search("", PARROT, 1)
    driver = OwnDriver(settings, Path(), [])
    try:
        driver.start(counter)
        for rule in rules:
            count = settings.limit or HISTORIES
            for writer in histories(rule, settings.seed, count, Abilities(forgets=True)):
                with Users(driver) as users:
                    for step in writer.steps:
                        step.play(users)
    finally:
        driver.close()
    return bill.phases()
