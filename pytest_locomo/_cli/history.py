import json
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from .._analysis.baseline import Baseline
from .._analysis.baseline_reports import as_report
from .._analysis.history import Point, by_scale
from .._analysis.report import FILE_NAME, Report
from .._errors import SetupError
from .._files import write_text
from .._render import history
from .._render.outline import Block, labels
from .._sweep.record import SweepRecord, load_systems
from .output import print_result
from .sources import load_scores, run_folder
from .versions import is_shallow, versions


def run(arguments: Namespace) -> None:
    folder: Path = arguments.report_dir
    points: list[Point] = []
    gaps: list[str] = []
    every_run = sorted(str(path.parent.absolute()) for path in folder.glob(f"*/{FILE_NAME}"))
    for source in arguments.sources or every_run:
        try:
            points += _points(source, arguments, gaps)
        except SetupError as error:
            if arguments.sources:
                raise
            gaps.append(f"Left out: {error}")
    if not points:
        raise SetupError(f"There are no runs in {folder}. Name a baseline file, or --report-dir.")
    series = by_scale(points)
    page = arguments.html or folder / "history.html"
    write_text(page, history.page(series, gaps))
    runs = [point for own in series for point in own]
    document = {"format": 1, "runs": runs, "notes": gaps, "page": str(page)}
    closing = Block(lines=gaps, tone="warn", command=str(page))
    print_result(arguments, document, *map(history.table, series), closing)


def _points(source: str, arguments: Namespace, gaps: list[str]) -> list[Point]:
    path = Path(source) if Path(source).is_file() else run_folder(source, arguments)
    if sweep := SweepRecord.read(path):
        systems, _ = load_systems(sweep, path.absolute().parent)
        return [_point(report, sweep.date) for system in systems for report in system.runs]
    report = load_scores(source, arguments)
    modified = datetime.fromtimestamp(path.stat().st_mtime)
    if not report.from_baseline:
        return [_point(report, modified)]
    committed = list(_committed(path.resolve(), gaps))
    points = [_point(version, modified) for version in reversed(committed)]
    # Compared as they were read, since git may change line ends when it checks a file out.
    if not committed or dict(committed[0]) | {"commit": None, "date": None} != dict(report):
        points.append(_point(report, max([modified.astimezone(), *(p.date for p in points)])))
        points[-1].labels.append("not committed")
    return points


def _committed(path: Path, gaps: list[str]) -> Iterator[Report]:
    if is_shallow(path):
        gaps.append("This clone lacks older commits. For all of them, run: git fetch --unshallow")
    for commit, date, content in versions(path):
        try:
            report = as_report(Baseline.parse(json.loads(content), path), path.name)
        except (ValueError, SetupError):
            gaps.append(f"Left out: {path.name} is no readable baseline at commit {commit[:7]}.")
        else:
            yield report.model_copy(update={"commit": commit, "date": date})


def _point(report: Report, date: datetime) -> Point:
    return Point.of(report, date, [*labels(report), *(flaw.label for flaw in report.flaws)])
