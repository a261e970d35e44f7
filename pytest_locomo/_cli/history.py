"""``locomo history``: scores by commit, from stored runs or from a baseline file's past in git."""

import json
import os
import subprocess
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from .._analysis.baseline import Baseline, as_report, match_questions
from .._analysis.history import HistoryRow, Scorecard, by_scale, largest_change
from .._analysis.ranking import System, rank
from .._analysis.report import FILE_NAME, Report
from .._analysis.scores import OVERALL
from .._errors import SetupError
from .._files import write_text
from .._render import history
from .._render.comparison_page import comparison_page
from .._render.folder import folder_for_page, read_report, read_scorecard, scorecard
from .._render.outline import Block
from .._sweep.record import FILE_NAME as SWEEP_FILE
from .._sweep.record import SweepRecord
from .output import print_result
from .sources import load_scores, run_folder


class _Source(NamedTuple):
    """A scorecard, and the way to its whole report."""

    card: Scorecard
    load: Callable[[], Report]


def run(arguments: Namespace) -> None:
    folder: Path = arguments.report_dir
    sources: list[_Source] = []
    gaps: list[str] = []
    for name in arguments.sources or _runs_outside_sweeps(folder, gaps):
        try:
            sources += _read(name, arguments, gaps)
        except SetupError as error:
            if arguments.sources:
                raise
            gaps.append(f"Left out: {error}")
    if not (sources or gaps):
        raise SetupError(f"There are no runs in {folder}. Name a baseline file, or --report-dir.")
    series = by_scale(source.card for source in sources)
    steps = [step for own in series for step in own]
    page = arguments.html or folder / "history.html"
    questions, link = None, ""
    if step := largest_change(steps):
        fall = largest_change(own for own in steps if own.verdict == "fell")
        told = [step, fall] if fall and fall is not step else [step]  # No rise may hide a fall.
        answer = [history.finding(own, _subject(own.card.commit)) for own in told]
        questions = _write_questions(step, sources, page)
        view = {"first": "before", "second": "after", "category": OVERALL, "answers": "disagree"}
        link = f"{quote(questions.relative_to(page.parent).as_posix())}#{urlencode(view)}"
    elif any(step.before for step in steps):
        answer = ["No score changed by more than chance explains."]
    else:
        answer = ["There are no two runs to compare yet."]
    write_text(page, history.page(series, answer, link, gaps))
    runs = list(map(_as_json, steps))
    print_result(
        arguments,
        {"format": 1, "findings": answer, "runs": runs, "notes": gaps, "page": str(page)},
        Block(lines=answer, command=str(questions) if questions else None),
        *map(history.table, series),
        Block(lines=[history.KEY] if steps else []),
        Block(lines=gaps, tone="warn", command=str(page)),
    )


def _runs_outside_sweeps(folder: Path, gaps: list[str]) -> list[str]:
    runs = {path.parent for path in folder.glob(f"*/{FILE_NAME}")}
    for path in sorted(folder.glob(f"*/{SWEEP_FILE}")):
        with suppress(SetupError):
            if sweep := SweepRecord.read(path.parent):
                runs -= {folder / cell.run for cell in sweep.cells}
                gaps.append(f"Left out: {_no_trend(path.parent)}")
    return sorted(str(path.absolute()) for path in runs)


def _no_trend(sweep: Path) -> str:
    return f"{sweep.name} is a sweep, whose runs are no trend. Give its name to locomo compare."


def _read(name: str, arguments: Namespace, gaps: list[str]) -> list[_Source]:
    path = Path(name) if Path(name).is_file() else run_folder(name, arguments)
    if (path / SWEEP_FILE).is_file():
        raise SetupError(_no_trend(path))
    if (path / FILE_NAME).is_file():
        return [_Source(read_scorecard(path), partial(read_report, path))]
    report = load_scores(name, arguments)
    latest = _Source(scorecard(report, path), report.model_copy)
    if not report.from_baseline:
        return [latest]
    sources = list(_committed(path.resolve(), gaps))[::-1]
    # Compared as they were read, since git may change line ends when it checks a file out.
    if not sources or sources[-1].load() != report:
        sources.append(latest)
        latest.card.date = max(source.card.date for source in sources)
        latest.card.labels.append("not committed")
    return sources


def _write_questions(step: HistoryRow, sources: Sequence[_Source], page: Path) -> Path:
    """A page that sets the two runs side by side."""
    reports = [next(e.load() for e in sources if e.card is own) for own in (step.before, step.card)]
    match_questions(reports)
    systems = [System("before", reports[:1]), System("after", reports[1:])]
    path = folder_for_page(page.parent, reports) / f"{page.stem}-change.html"
    write_text(path, comparison_page(rank(systems, [step.metric])))
    return path


def _as_json(step: HistoryRow) -> dict[str, object]:
    card, own = step.card, {"name", "commit", "date", "whole", "scores", "labels", "scale"}
    change = {n: getattr(step, n) for n in ("metric", "difference", "worse", "better", "verdict")}
    return card.model_dump(mode="json", include=own) | {
        "dataset": card.settings.dataset,
        "judge": card.judge,
        "backend": card.settings.backend,
        "count": card.overall.count,
        "longest_option": card.overall.longest_option,
        "change": change if step.before else None,
    }


def _committed(path: Path, gaps: list[str]) -> Iterator[_Source]:
    if _git(path, "rev-parse", "--is-shallow-repository").strip() == b"true":
        gaps.append("This clone lacks older commits. For all of them, run: git fetch --unshallow")
    for commit, date, content in _versions(path):
        try:
            baseline = Baseline.parse(json.loads(content), path)
            card = scorecard(as_report(baseline, path.name), path)
        except (ValueError, SetupError):
            gaps.append(f"Left out: {path.name} is no readable baseline at commit {commit[:7]}.")
            continue
        card.date = date
        if not card.commit:  # The file does not say at which commit its run was made.
            card.commit = commit
            card.labels.append("commit that saved it")
        yield _Source(card, partial(as_report, baseline, path.name))


def _subject(commit: str | None) -> str:
    name = (commit or "").removesuffix("-dirty")
    if not name.isalnum():
        return ""
    subject = _git(Path(), "log", "-1", "--no-show-signature", "--format=%s", name, "--")
    return subject.decode(errors="replace").strip()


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
