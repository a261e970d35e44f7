"""How far a run is, and how long the rest may take."""

import time
from collections.abc import Collection
from functools import cached_property
from itertools import islice

from .._analysis.costs import Meter
from .._analysis.statistics import mean
from .._model import Record
from .pipeline import Pipeline
from .selection import Selection
from .snapshots import Status
from .workloads import Shape, workload

_CONVERSATIONS_SIZED = 10
_LEAST_SHARE_LEFT = 0.01


class Gauge:
    """Made when work begins. It goes by the pace of this invocation, and not by stored work."""

    def __init__(self, pipeline: Pipeline, selection: Selection, meter: Meter) -> None:
        self._pipeline = pipeline
        self._selection = selection
        self._meter = meter
        self._began_at = time.monotonic()
        self._ingested_before = meter.ingested.copy()

    def status(self, records: Collection[Record]) -> Status:
        pipeline, plan = self._pipeline, self._pipeline.plan
        selected = 0 if plan.settings.ingest_only else len(self._selection.questions)
        waits = (self._ingestion_left(), self._questions_left(records, selected))
        return Status(
            ingested=len(pipeline.ingestions.ended),
            to_ingest=len(pipeline.ingestions.begun),
            finished=len(records),
            selected=selected,
            score=mean(r.score for r in records if plan.dataset.benchmark.counts(r.question)),
            seconds_left=max((wait for wait in waits if wait is not None), default=None),
            is_limited=pipeline.pool.is_limited,
            dollars=self._meter.dollars,
        )

    def _questions_left(self, records: Collection[Record], selected: int) -> float | None:
        pipeline = self._pipeline
        fresh = sum(record.question.id in pipeline.worked_on for record in records)
        if not (pipeline.began_at and fresh):
            return None
        return (time.monotonic() - pipeline.began_at) / fresh * (selected - len(records))

    def _ingestion_left(self) -> float | None:
        """By tokens where they can be foreseen, since conversations may all end together."""
        ended, begun = len(self._pipeline.ingestions.ended), len(self._pipeline.ingestions.begun)
        if ended == begun:
            return None
        seconds = time.monotonic() - self._began_at
        tokens = self._meter.ingested - self._ingested_before
        if tokens["paid"] and (expected := self._tokens_a_conversation * begun):
            left = max(expected - tokens.total(), expected * _LEAST_SHARE_LEFT)
            return seconds / tokens["paid"] * left  # Replies from the cache take next to no time.
        return seconds / ended * (begun - ended) if ended else None

    @cached_property
    def _tokens_a_conversation(self) -> float:
        plan = self._pipeline.plan
        keys = list(islice(self._pipeline.ingestions.begun, _CONVERSATIONS_SIZED))
        shapes = (Shape.of(plan.dataset.conversations[key]) for key in keys)
        ingest = workload(plan).ingest
        return sum(calls.read for shape in shapes for calls in ingest(shape) or ()) / len(keys)
