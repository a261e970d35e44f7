"""``locomo compare``: rank runs, sweeps, baselines and result files."""

import sys
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._analysis.baseline import match_questions
from .._analysis.ranking import Figure, Ranking, Standing, System, rank
from .._errors import SetupError
from .._files import write_text
from .._render import ranking_text, ranking_writers
from .._render.comparison_page import comparison_page
from .._render.folder import folder_for_page
from .._render.outline import Block
from .._sweep.record import FILE_NAME, SweepRecord, load_systems
from .._text import digest, slug
from .output import print_result
from .sources import load_scores, run_folder

_SUMMARY = {"run", "complete", "subset", "settings", "overall", "categories", "measures"}
_IDS: dict[str, Any] = {"won": True, "lost": True}
_LONGEST_NAME = 100


def run(arguments: Namespace) -> None:
    if arguments.json and arguments.format:
        raise SetupError("--json and --format each choose what is printed. Drop one.")
    systems, absent = _load(arguments)
    names = arguments.sources if len(arguments.sources) == 1 else [s.name for s in systems]
    runs = [run for system in systems for run in system.runs]
    path = arguments.html or folder_for_page(arguments.report_dir, runs) / _page_name(names)
    systems = _named_apart(systems)
    ranking = rank(systems, arguments.metric, absent)
    write_text(path, comparison_page(ranking))
    if arguments.format:
        sys.stdout.buffer.write(ranking_writers.FORMATS[arguments.format](ranking).encode())
    else:
        blocks = [*ranking_writers.to_terminal(ranking, detailed=True), Block(command=str(path))]
        print_result(arguments, _document(ranking, systems, path), *blocks)


def _load(arguments: Namespace) -> tuple[list[System], dict[str, str]]:
    """The systems, and what became of those in a sweep that have no score."""
    systems: list[System] = []
    absent: dict[str, str] = {}
    for source in arguments.sources:
        path = Path(source)
        folder = path.parent if path.name == FILE_NAME else run_folder(source, arguments)
        if sweep := SweepRecord.read(folder):
            found, missing = load_systems(sweep, folder.absolute().parent)
            systems += found
            absent |= missing
        elif len(arguments.sources) < 2:
            raise SetupError("A comparison needs a sweep, or two or more runs or files.")
        else:
            report = load_scores(source, arguments)
            systems.append(System(report.run, [report]))
    if not systems:
        name, why = next(iter(absent.items()))
        raise SetupError(
            f"Nothing has a score yet. For {name}: {why.rstrip('.')}. Resume the sweep."
        )
    match_questions([run for system in systems for run in system.runs])
    return systems, absent


def _page_name(names: list[str]) -> str:
    name = slug("-".join(names))
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}-{digest(names)[:8]}"
    return f"compare-{name}.html"


def _named_apart(systems: list[System]) -> list[System]:
    """Two sweeps may have systems of one name, and two folders may have runs of one name."""
    for pattern in ("{run}", "{run} ({place})"):
        counts = Counter(system.name for system in systems)
        systems = [
            replace(system, name=pattern.format(run=system.runs[0].run, place=place))
            if counts[system.name] > 1
            else system
            for place, system in enumerate(systems, 1)
        ]
    return systems


def _document(ranking: Ranking, systems: list[System], page: Path) -> dict[str, Any]:
    pairs = ranking.comparisons
    without_ids = _IDS | {"metrics": {"__all__": _IDS}}
    return {
        "format": 1,
        **(pairs[0].model_dump(mode="json") if pairs else {}),
        "pairs": [p.model_dump(mode="json", exclude=without_ids) for p in pairs],
        "runs": [system.averaged.model_dump(mode="json", include=_SUMMARY) for system in systems],
        "ranking": [_standing(standing, ranking) for standing in ranking.standings],
        "verdict": " ".join([ranking_text.claim(ranking), *ranking_text.reservations(ranking)]),
        "page": str(page),
    }


def _standing(standing: Standing, ranking: Ranking) -> dict[str, Any]:
    def whole(cost: Figure | None) -> float | None:
        return cost.mean if cost and not cost.is_partial else None

    system = standing.system
    scores = {metric: system.score(metric) for metric in ranking.metrics}
    return {
        "system": system.name,
        "rank": standing.rank,
        "ties": standing.groups,
        "runs": [run.run for run in system.runs],
        "scores": {
            m: own and {"mean": own.mean, "spread": own.spread} for m, own in scores.items()
        },
        "cost": whole(system.known_cost),
        "paid": whole(system.known_paid),
        "caveats": [caveat.clause for caveat in ranking_text.own_caveats(system)],
    }
