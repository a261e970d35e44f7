"""The table of benchmarks, and telling which of them a file belongs to."""

from pathlib import Path

from .._errors import SetupError
from .._inputs.dataset_file import DatasetFile
from . import beam, chats, locomo, longmemeval, personamem, scenarios
from .base import Dataset

BENCHMARKS = (
    personamem.PERSONAMEM,
    longmemeval.LONGMEMEVAL,
    beam.BEAM,
    scenarios.SCENARIOS,
    scenarios.GROWTH,
    chats.CHATS,
    locomo.LOCOMO,
)
"""A file belongs to the first that reads it. LoCoMo takes any file, so it stands last."""


def read_dataset(
    path: Path, name: str | None = None, questions: Path | None = None, seed: int = 0
) -> Dataset:
    if questions and _are_swapped(path, questions):
        raise SetupError(
            f"{questions} seems to hold the chat logs, so the two files may be swapped. Name the "
            "logs with --locomo-dataset, and the questions with --locomo-questions."
        )
    file = DatasetFile(path, name or path.absolute().name, questions, seed)
    dataset = next(filter(None, (each.read(file) for each in BENCHMARKS if each.read)))
    if questions and not dataset.benchmark.takes_questions:
        raise SetupError(
            f"{path} is in {dataset.benchmark.title}'s layout, and has its own questions. "
            "Leave out --locomo-questions."
        )
    return dataset


def _are_swapped(logs: Path, questions: Path) -> bool:
    if not (logs.is_file() and questions.is_file()):
        return False
    first, second = DatasetFile(logs).start, DatasetFile(questions).start
    return '"messages"' in second and '"question"' not in second and '"messages"' not in first
