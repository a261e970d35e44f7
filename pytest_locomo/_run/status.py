"""How far a run is, and how long the rest may take."""

import time
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from .._analysis.costs import Meter
from .._model import Record
from .._workload import Shape
from .pipeline import Pipeline
from .selection import Selection

_CONVERSATIONS_SIZED = 10
_LEAST_SHARE_LEFT = 0.01
_RECENT_SECONDS = 100


@dataclass(frozen=True, kw_only=True)
class Status:
    """How far a run is."""

    ingested: int
    to_ingest: int
    finished: int
    selected: int
    metric: str
    score: float | None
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
        self._seen: deque[tuple[float, int]] = deque()
        """How many questions had been finished at each recent moment."""
        self._totals: dict[str, float] = defaultdict(int)
        """Each record is added once, so that a status costs no more as a long run goes on."""

    def status(self, records: Collection[Record]) -> Status:
        pipeline, plan = self._pipeline, self._pipeline.plan
        selected = 0 if plan.settings.ingest_only else len(self._selection.questions)
        is_offline = plan.provenance.offline
        totals = self._totals
        for record in islice(records, int(totals["records"]), None):
            totals["records"] += 1
            totals["fresh"] += record.question.id in pipeline.worked_on
            mark = _recall(record) if is_offline else record.score
            if mark is not None and plan.dataset.benchmark.counts(record.question):
                totals["marked"] += 1
                totals["marks"] += mark
        # If no memory has named any evidence, only the report can tell the recall.
        is_known = totals["marks" if is_offline else "marked"]
        waits = (self._by_conversations(), self._by_questions(selected - len(records)))
        by_counts = max((wait for wait in waits if wait is not None), default=None)
        return Status(
            ingested=len(self._namespaces.ended),
            to_ingest=len(self._namespaces.begun),
            finished=len(records),
            selected=selected,
            metric="recall" if is_offline else "judge",
            score=totals["marks"] / totals["marked"] if is_known else None,
            seconds_left=self._by_tokens() or by_counts,
            is_limited=pipeline.pool.is_limited,
            dollars=self._meter.dollars,
        )

    def _by_tokens(self) -> float | None:
        """For ingestion whose size can be foreseen, since conversations may all end together."""
        ingestions = self._namespaces
        tokens = self._meter.ingested - self._ingested_before
        if ingestions.ended >= ingestions.begun or not tokens["paid"]:
            return None
        expected = self._tokens_a_conversation * len(ingestions.begun)
        left = max(expected - tokens.total(), expected * _LEAST_SHARE_LEFT)
        # Replies from the cache take next to no time.
        return (time.monotonic() - self._began_at) / tokens["paid"] * left if expected else None

    def _by_conversations(self) -> float | None:
        ended, begun = len(self._namespaces.ended), len(self._namespaces.begun)
        if not 0 < ended < begun:
            return None
        return (time.monotonic() - self._began_at) / ended * (begun - ended)

    def _by_questions(self, left: int) -> float | None:
        """At the recent pace, since the first questions had to wait for their conversations."""
        pipeline, now, seen = self._pipeline, time.monotonic(), self._seen
        fresh = int(self._totals["fresh"])
        if not (pipeline.began_at and fresh):
            return None
        seen.extend([(now, fresh)] if seen else [(pipeline.began_at, 0), (now, fresh)])
        while seen[1][0] < now - _RECENT_SECONDS and seen[1][1] < fresh:
            seen.popleft()
        since, done_then = seen[0]
        return (now - since) / (fresh - done_then) * left

    @cached_property
    def _tokens_a_conversation(self) -> float:
        plan = self._pipeline.plan
        keys = list(islice(self._namespaces.begun, _CONVERSATIONS_SIZED))
        shapes = (Shape.of(plan.dataset.conversations[key]) for key in keys)
        ingest = plan.workload.ingest
        return sum(calls.read for shape in shapes for calls in ingest(shape) or ()) / len(keys)


def _recall(record: Record) -> float | None:
    """By the turns that its memories name."""
    if record.memories is None or not (evidence := set(record.question.evidence)):
        return None
    own = (memory for n, memory in enumerate(record.memories) if n not in record.foreign)
    return len(evidence & {turn for memory in own for turn in memory.sources}) / len(evidence)
