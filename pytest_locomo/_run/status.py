"""How far a run is, and how long the rest may take."""

import time
from collections.abc import Collection

from .._analysis.costs import Meter
from .._analysis.statistics import mean
from .._model import Record
from .pipeline import Pipeline
from .selection import Selection
from .snapshots import Status


def measure(
    pipeline: Pipeline, selection: Selection, records: Collection[Record], meter: Meter
) -> Status:
    plan, seconds_left = pipeline.plan, None
    selected = 0 if plan.settings.ingest_only else len(selection.questions)
    fresh = sum(record.question.id in pipeline.worked_on for record in records)
    if pipeline.began_at and fresh:
        seconds_left = (time.monotonic() - pipeline.began_at) / fresh * (selected - len(records))
    return Status(
        ingested=len(pipeline.ingestions.ended),
        to_ingest=len(pipeline.ingestions.begun),
        finished=len(records),
        selected=selected,
        score=mean(r.score for r in records if plan.dataset.benchmark.counts(r.question)),
        seconds_left=seconds_left,
        is_limited=pipeline.pool.is_limited,
        dollars=meter.dollars,
    )
