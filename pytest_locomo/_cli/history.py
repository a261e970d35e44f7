"""``locomo history``: scores by commit, from stored runs or from a baseline file's past in git."""

import json
import os
import subprocess
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from .._analysis.baseline import Baseline, as_report
from .._analysis.history import Scorecard, by_scale
from .._analysis.report import FILE_NAME, Report
from .._errors import SetupError
from .._files import write_text
from .._render import history
from .._render.folder import read_scorecard, scorecard
from .._render.outline import Block
from .._sweep.record import SweepRecord, load_systems
from .output import print_result
from .sources import load_scores, run_folder


def run(arguments: Namespace) -> None:
    folder: Path = arguments.report_dir
    cards: list[Scorecard] = []
    gaps: list[str] = []
    every_run = sorted(str(path.parent.absolute()) for path in folder.glob(f"*/{FILE_NAME}"))
    for source in arguments.sources or every_run:
        try:
            cards += _cards(source, arguments, gaps)
        except SetupError as error:
            if arguments.sources:
                raise
            gaps.append(f"Left out: {error}")
    if not cards:
        raise SetupError(f"There are no runs in {folder}. Name a baseline file, or --report-dir.")
    series = by_scale(cards)
    page = arguments.html or folder / "history.html"
    write_text(page, history.page(series, gaps))
    runs = [_as_json(card) for own in series for card in own]
    document = {"format": 1, "runs": runs, "notes": gaps, "page": str(page)}
    closing = Block(lines=gaps, tone="warn", command=str(page))
    print_result(arguments, document, *map(history.table, series), closing)


def _as_json(card: Scorecard) -> dict[str, object]:
    own = {"name", "commit", "date", "whole", "scores", "labels", "scale"}
    return card.model_dump(mode="json", include=own) | {
        "dataset": card.settings.dataset,
        "judge": card.judge,
        "backend": card.settings.backend,
        "count": card.overall.count,
        "longest_option": card.overall.longest_option,
    }


def _cards(source: str, arguments: Namespace, gaps: list[str]) -> list[Scorecard]:
    path = Path(source) if Path(source).is_file() else run_folder(source, arguments)
    if sweep := SweepRecord.read(path):
        systems, _ = load_systems(sweep, path.absolute().parent)
        return [scorecard(report, path) for system in systems for report in system.runs]
    if (path / FILE_NAME).is_file():
        return [read_scorecard(path)]
    report = load_scores(source, arguments)
    if not report.from_baseline:
        return [scorecard(report, path)]
    committed = list(_committed(path.resolve(), gaps))
    cards = [scorecard(version, path) for version in reversed(committed)]
    # Compared as they were read, since git may change line ends when it checks a file out.
    if not committed or dict(committed[0]) | {"commit": None, "date": None} != dict(report):
        cards.append(latest := scorecard(report, path))
        latest.date = max(card.date for card in cards)
        latest.labels.append("not committed")
    return cards


def _committed(path: Path, gaps: list[str]) -> Iterator[Report]:
    if _git(path, "rev-parse", "--is-shallow-repository").strip() == b"true":
        gaps.append("This clone lacks older commits. For all of them, run: git fetch --unshallow")
    for commit, date, content in _versions(path):
        try:
            report = as_report(Baseline.parse(json.loads(content), path), path.name)
        except (ValueError, SetupError):
            gaps.append(f"Left out: {path.name} is no readable baseline at commit {commit[:7]}.")
        else:
            yield report.model_copy(update={"commit": commit, "date": date})


def _versions(path: Path) -> Iterator[tuple[str, datetime, bytes]]:
    """Each commit, its date and the content, newest first and across renames. Without git, none."""
    options = ("--follow", "--no-show-signature", "--name-status", "-z", "--format=%x01%H %ct")
    log = _git(path, "log", *options, "--", f":(literal){path.name}")
    for record in os.fsdecode(log).split("\x01")[1:]:
        header, *change = record.strip("\0").split("\0")
        status = change[0].strip() if change else ""
        if status[:1] in ("", "D"):
            continue
        commit, seconds = header.split()
        content = _git(path, "cat-file", "blob", f"{commit}:{change[-1]}")
        yield commit, datetime.fromtimestamp(int(seconds)).astimezone(), content
        if status.startswith("C"):
            return  # git took it for a copy of another file, whose history is not this one's.


def _git(path: Path, *arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=path.parent, capture_output=True).stdout
    except OSError:
        return b""
