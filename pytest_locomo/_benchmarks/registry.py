"""The table of benchmarks, and finding the dataset that a user names: by a name, or by a path."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._errors import SetupError, unknown
from .._inputs.dataset_file import DatasetFile
from .._inputs.downloads import LOCAL_FOLDER, Download, cache_folder
from .._notes import Note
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
SOURCES = {name: source for each in BENCHMARKS for name, source in each.sources.items()}
_DEFAULT = "locomo"


def is_named_dataset(choice: str) -> bool:
    """Whether it is a name such as "sample", and so no path."""
    source = SOURCES.get(_name(choice))
    return source is not None and not (isinstance(source, Download) and Path(choice).is_file())


def load_dataset(
    choice: str | None, folders: Sequence[Path], questions: Path | None = None, seed: int = 0
) -> Dataset:
    choice = choice or os.environ.get("LOCOMO_DATASET")
    if choice and not is_named_dataset(choice):
        path = Path(choice).expanduser()
        # pytest's options arrive with their folder already put before them.
        bare = not path.suffix and path.absolute().parent in (Path.cwd(), *folders)
        if bare and not path.exists():
            raise unknown("dataset", path.name, SOURCES)
        return read_dataset(path, questions=questions, seed=seed)
    name = _name(choice or _DEFAULT)
    if questions:
        raise SetupError(
            f"The dataset {name} has its own questions. Name your chat logs with "
            "--locomo-dataset, or leave out --locomo-questions."
        )
    if not isinstance(source := SOURCES[name], Download):
        return source(seed)
    label = source.file if name == _DEFAULT else name
    for copy in (folder / LOCAL_FOLDER / source.file for folder in folders):
        if copy.exists():
            dataset = read_dataset(copy, label)
            if name == _DEFAULT or dataset.sha256 == source.sha256:
                return dataset
            # A report that says "longmemeval-s" must not pass off another file as that one.
            sentence = f"{LOCAL_FOLDER}/{source.file} differs from the published {source.title}."
            return replace(
                dataset, notes=(*dataset.notes, Note.warning("altered dataset", sentence))
            )
    licence = next(each.licence for each in BENCHMARKS if name in each.sources)
    return _downloaded(source, label, licence)


def read_dataset(
    path: Path, name: str | None = None, questions: Path | None = None, seed: int = 0
) -> Dataset:
    file = DatasetFile(path, name or path.absolute().name, questions, seed)
    dataset = next(filter(None, (each.read(file) for each in BENCHMARKS if each.read)))
    if questions and not dataset.benchmark.takes_questions:
        raise SetupError(
            f"{path} is in {dataset.benchmark.title}'s layout, and has its own questions. "
            "Leave out --locomo-questions."
        )
    return dataset


def _name(choice: str) -> str:
    return choice.strip().lower().replace("_", "-")


def _downloaded(source: Download, label: str, licence: str | None) -> Dataset:
    target = cache_folder() / source.file

    def published() -> Dataset | None:
        # The reader's own hash is checked, since hashing 2.7 GB at each start would be slow.
        with suppress(SetupError):
            if (dataset := read_dataset(target, label)).sha256 == source.sha256:
                return dataset
        if source.members and all((target / file).exists() for file in source.members):
            shutil.rmtree(target, ignore_errors=True)  # One of its files has changed.
        return None

    if dataset := published():
        return dataset
    print(f"Downloading {source.title}, whose licence is {licence}.", file=sys.stderr)
    source.fetch(target.parent)
    if not source.members:
        return read_dataset(target, label)
    if dataset := published():
        return dataset
    raise source.failure()
