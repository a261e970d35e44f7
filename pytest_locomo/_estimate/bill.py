"""An estimate, and the sums and prices behind it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from pydantic import BaseModel

from .._analysis.costs import PHASES
from .._llm.budget import Tally
from .._llm.model import Model
from .._llm.parameters import has_prompt_cache
from .._notes import StoredNote
from .._run.models import ModelChoice
from .._workload import Calls

ESTIMATE_FILE = "_LOCOMO_ESTIMATE_FILE"
"""The variable by which a sweep names a file that the estimate is written to."""
_JUDGED = ("relevance", "judge")


class Spending(BaseModel):
    """None stands for unknown."""

    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @classmethod
    def sum(cls, phases: Iterable["Spending"]) -> Self:
        rows = [dict(phase) for phase in phases]
        columns = {name: [row[name] for row in rows] for name in cls.model_fields}
        return cls(**{name: None if None in c else sum(c) for name, c in columns.items()})


class Estimate(BaseModel):
    format: int = 1
    questions: int
    conversations: int
    phases: dict[str, Spending]
    """Under the names of a report's ``usage``. One with nothing to pay is left out."""
    ingests_with_answering_model: bool | None
    notes: list[StoredNote]

    @property
    def total(self) -> Spending:
        return Spending.sum(self.phases.values())


class Bill:
    def __init__(self, models: ModelChoice, judge: Model | None = None) -> None:
        self.sums: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        """By phase and model. ``cache_read`` is what the provider's cache could serve."""
        self.unknown: dict[str, set[str]] = defaultdict(set)
        """The fields of each phase that cannot be told."""
        self.ingests_with_model = False
        self._model = models.answering_name
        self._tier = models.params.get("service_tier")
        self._judges_tier = judge.params.get("service_tier") if judge else None

    def add(self, phase: str, expected: Iterable[Calls] | None) -> None:
        if expected is None:
            self.unknown[phase].update(Spending.model_fields)
        for calls in expected or ():
            self.ingests_with_model |= phase == "ingest" and calls.model is None
            total = self.sums[phase][calls.model or self._model]
            total.calls += calls.count
            total.read += calls.read
            total.written += calls.written
            total.cache_read += calls.shared

    def phases(self, *, cached: bool = True) -> dict[str, Spending]:
        """Without ``cached``, the prices are those where the provider's cache never hits."""

        def priced(phase: str, model: str, total: Tally) -> Spending:
            tier = self._tier if model == self._model else None
            if not (cached and has_prompt_cache(model)):
                total = replace(total, cache_read=0)
            return Spending(
                calls=round(total.calls),
                input_tokens=round(total.read),
                output_tokens=round(total.written),
                cost=total.price(model, self._judges_tier if phase in _JUDGED else tier),
            )

        found = {}
        for name in (name for name in PHASES if name in self.sums or name in self.unknown):
            known = Spending.sum(priced(name, *own) for own in self.sums.get(name, {}).items())
            found[name] = known.model_copy(update=dict.fromkeys(self.unknown.get(name, ())))
        return found

    def cost(self, *, cached: bool = True) -> float | None:
        return Spending.sum(self.phases(cached=cached).values()).cost
