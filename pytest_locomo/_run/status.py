"""How far a run is, and how long the rest may take."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from .._analysis.costs import Meter
from .._analysis.statistics import mean
from .._model import Record
from .._workload import Shape
from .pipeline import Pipeline
from .selection import Selection

_CONVERSATIONS_SIZED = 10
_LEAST_SHARE_LEFT = 0.01


@dataclass(frozen=True, kw_only=True)
class Status:
    ingested: int
    to_ingest: int
    finished: int
    selected: int
    accuracy: float | None
    """None offline, where the headline is a figure that only the report works out."""
    seconds_left: float | None
    is_limited: bool
    dollars: float | None


class Gauge:
    """Made when work begins. It goes by the pace of this invocation, and not by stored work."""

    def __init__(self, pipeline: Pipeline, selection: Selection, meter: Meter) -> None:
        self._pipeline = pipeline
        self._namespaces = pipeline.ingestions.namespaces
        self._selection = selection
        self._meter = meter
        self._began_at = time.monotonic()
        self._ingested_before = meter.ingested.copy()

    def status(self, records: Collection[Record]) -> Status:
        pipeline, plan = self._pipeline, self._pipeline.plan
        selected = 0 if plan.settings.ingest_only else len(self._selection.questions)
        scores = (r.score for r in records if plan.dataset.benchmark.counts(r.question))
        ended, begun = len(self._namespaces.ended), len(self._namespaces.begun)
        fresh = sum(record.question.id in pipeline.worked_on for record in records)
        by_counts = max(
            _at_this_pace(self._began_at, ended, begun - ended),
            _at_this_pace(pipeline.began_at, fresh, selected - len(records)),
        )
        return Status(
            ingested=ended,
            to_ingest=begun,
            finished=len(records),
            selected=selected,
            accuracy=None if plan.provenance.offline else mean(scores),
            seconds_left=self._by_tokens() or by_counts or None,
            is_limited=pipeline.pool.is_limited,
            dollars=self._meter.dollars,
        )

    def _by_tokens(self) -> float:
        """Conversations are ingested side by side, so their count may stay at 0 for hours."""
        begun, tokens = self._namespaces.begun, self._meter.ingested - self._ingested_before
        if self._namespaces.ended >= begun or not tokens["paid"]:
            return 0
        expected = self._tokens_a_conversation * len(begun)
        left = max(expected - tokens.total(), expected * _LEAST_SHARE_LEFT)
        # Only paid tokens set the pace, since replies from the cache take next to no time.
        return _at_this_pace(self._began_at, tokens["paid"], left)

    @cached_property
    def _tokens_a_conversation(self) -> float:
        """0 if the backend does not declare its calls."""
        plan = self._pipeline.plan
        keys = list(islice(self._namespaces.begun, _CONVERSATIONS_SIZED))
        shapes = (Shape.of(plan.dataset.conversations[key]) for key in keys)
        ingest = plan.workload.ingest
        return sum(calls.read for shape in shapes for calls in ingest(shape) or ()) / len(keys)


def _at_this_pace(began_at: float | None, done: float, left: float) -> float:
    """The seconds that the rest will take, or 0 while there is no pace to go by."""
    return (time.monotonic() - began_at) / done * left if began_at and done else 0
