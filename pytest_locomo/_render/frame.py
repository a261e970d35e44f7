"""A run as a pandas DataFrame. pandas is slow to import, so no run imports this."""

import os
from pathlib import Path

import pandas as pd

from .._analysis.metrics import Metrics
from .._analysis.report import FILE_NAME, open_report
from .._analysis.scores import Entry
from .._errors import SetupError
from .._files import read_json
from .._model import Memory

_SCORES = ["judge", "score", *Metrics.model_fields]


def load(run: str | os.PathLike[str]) -> pd.DataFrame:
    """A run's questions, one a row, with the keys that they have in ``report.json``.

    ``run`` is the name of a run in ``reports``, a run's folder, or its ``report.json``. The column
    ``counts`` marks the questions in the overall score, so ``frame[frame.counts].judge.mean()`` is
    that score. ``memories`` holds each search's list of ``Memory``, best first, with times as text.
    """
    places = (Path("reports", run, FILE_NAME), Path(run, FILE_NAME), Path(run))
    if (path := next(filter(Path.is_file, places), None)) is None:
        raise SetupError(
            f"{os.fspath(run)!r} is no run with a report. Give a name that `locomo list` shows, "
            "or the path of the run's folder."
        )
    report = open_report(read_json(path), path)
    memories = [Memory(found.text, found.time, found.sources) for found in report.memories]
    scored = {entry.id for entry in report.scored}
    rows = [
        entry.model_dump()
        | {
            "counts": entry.id in scored and report.counts(entry.category),
            "memories": None if entry.memories is None else [memories[i] for i in entry.memories],
            # The report's means leave out a question that was searched but never graded.
            **{name: getattr(entry, name) if entry.id in scored else None for name in _SCORES},
        }
        for entry in report.questions
    ]
    fields = [name for name in Entry.model_fields if name not in (*_SCORES, "fingerprint")]
    frame = pd.DataFrame(rows, columns=[*fields, "counts", *_SCORES])
    return frame.astype({"correct": "boolean", **dict.fromkeys(_SCORES, "float64")})
