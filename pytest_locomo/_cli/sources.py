"""A report, from a run's name or folder or from a result file."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._analysis.baseline import Baseline, as_report
from .._analysis.report import FILE_NAME, Report, open_report
from .._benchmarks.base import Dataset
from .._benchmarks.registry import load_dataset
from .._errors import SetupError
from .._files import read_bytes
from .._render.folder import read_report
from .._results.answers import AnswerFile, read_answers
from .._results.fields import FieldNames
from .._results.joining import read_errata
from .._run.store import FILE_NAME as STORE_FILE
from .._run.store import Store
from .._text import counted


class Unreported(SetupError):
    """The run was killed, or has only ingested."""


def load_report(source: str, arguments: Namespace) -> Report:
    if (report := load_scores(source, arguments)).from_baseline:
        raise SetupError(f"{source} is a baseline, with no answers. Name its run instead.")
    return report


def load_scores(source: str, arguments: Namespace) -> Report:
    """As ``load_report``, but it takes a baseline file too."""
    path = Path(source)
    if path.is_file():
        return _from_file(path, arguments)
    folder = run_folder(source, arguments)
    if (folder / FILE_NAME).is_file():
        return read_report(folder)
    if not folder.is_dir():
        raise SetupError(
            f"{source!r} is neither a file nor a run in {arguments.report_dir}. "
            "Check the name, or give --report-dir."
        )
    if folder == path and not (folder / STORE_FILE).exists():
        return score_files([path], arguments)
    with Store(folder) as store:
        selected = counted(len(store.facts.selected), "question")
        graded = len(store.questions_with("judge"))
        raise Unreported(
            f"INCOMPLETE: the run {folder.name} has no report yet, with {graded:,} "
            f"of {selected} graded. To finish it, run: {store.facts.command}"
        )


def run_folder(source: str, arguments: Namespace) -> Path:
    named: Path = arguments.report_dir / source
    return named if named.is_dir() or not Path(source).is_dir() else Path(source)


def load_answers(
    paths: Path | Sequence[Path], arguments: Namespace, *, verdicts_alone: bool = False
) -> tuple[AnswerFile, Dataset]:
    dataset = load_dataset(arguments.dataset, [Path.cwd()], arguments.questions)
    fields = FieldNames(arguments.question_field, arguments.answer_field, arguments.verdict_field)
    return read_answers(paths, dataset, fields, verdicts_alone=verdicts_alone), dataset


def score_files(paths: Sequence[Path], arguments: Namespace) -> Report:
    from .._analysis.published import score_file

    file, dataset = load_answers(paths, arguments, verdicts_alone=True)
    errata = getattr(arguments, "errata", None)
    return score_file(file, dataset, read_errata(errata, dataset) if errata else None)


def _from_file(path: Path, arguments: Namespace) -> Report:
    with suppress(ValueError, RecursionError):
        match json.loads(read_bytes(path)):
            case ({"format": _, "overall": _} as document) | {"locomo": {"format": _} as document}:
                return open_report(document, path)
            case {"kind": "baseline"} as document:
                return as_report(Baseline.parse(document, path), path.name)
    return score_files([path], arguments)
