"""The columns of a ranking's tables, with a cell for each system."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._analysis.ranking import Figure, Ranking, System
from .._analysis.report import Report
from .._provenance import spell
from . import caveats
from .outline import interval

TABLE_METRICS = ("judge", "f1", "bleu")
STEPS = ("search", "answer")
_LABELS = {
    "f1": "F1",
    "bleu": "BLEU",
    "random_coverage": "random",
    "task_averaged": "task-averaged",
}


@dataclass(frozen=True)
class Column:
    header: str
    cells: Sequence[Figure | str | None]
    form: str = ".4f"
    unit: str = ""

    def texts(self, *, spread: bool = True) -> list[str]:
        return [self._text(cell, spread) for cell in self.cells]

    def _text(self, cell: Figure | str | None, spread: bool) -> str:
        if not isinstance(cell, Figure):
            return cell or "-"
        ending = f" ±{cell.spread:{self.form}}" if spread and cell.spread is not None else ""
        return f"{cell.mean:{self.form}}{ending}"


def label(metric: str) -> str:
    return _LABELS.get(metric, metric)


def heading(metric: str) -> str:
    return _LABELS.get(metric, metric.capitalize())


def measured(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def ranked_metrics(ranking: Ranking) -> list[str]:
    """Each with the figure that must stand beside it."""
    beside = {"coverage": ["random_coverage"]}
    if any(system.averaged.benchmark.task_averaged for system in ranking.systems):
        beside["judge"] = ["task_averaged"]
    return [name for metric in ranking.metrics for name in (metric, *beside.get(metric, ()))]


def names(ranking: Ranking) -> Column:
    """With a star where the verdict has a caveat about the system."""
    systems = ranking.systems
    return Column("system", [s.name + "*" * bool(caveats.own_caveats(s)) for s in systems])


def places(ranking: Ranking) -> list[Column]:
    sharers = Counter(standing.rank for standing in ranking.standings)
    ranks = [
        f"{s.rank}{'=' * (sharers[s.rank] > 1)}" if s.rank else None for s in ranking.standings
    ]
    return [Column("rank", ranks), Column("ties", [s.groups for s in ranking.standings])]


def lead_interval(ranking: Ranking, form: str = ".4f") -> Column:
    ends = [system.interval(ranking.metrics[0]) for system in ranking.systems]
    return Column("95% interval", [pair and interval(pair, form) for pair in ends])


def overall(ranking: Ranking, metric: str) -> Column:
    return Column(label(metric), [system.score(metric) for system in ranking.systems])


def categories(ranking: Ranking) -> list[str]:
    """Those that the overall score leaves out come last."""
    runs = [run for system in ranking.systems for run in system.runs]
    counted = {name: run.counts(name) for run in runs for name in run.categories}
    return sorted(counted, key=lambda name: not counted[name])


def by_category(ranking: Ranking, metric: str) -> list[Column]:
    return measured(
        [
            Column(name, [system.score(metric, name) for system in ranking.systems])
            for name in categories(ranking)
        ]
    )


def latencies(ranking: Ranking) -> list[Column]:
    systems = ranking.systems
    return [
        Column(
            f"{step} {p}", [s.measure(f"{step}_seconds", p, 1000) for s in systems], ",.1f", "ms"
        )
        for step in STEPS
        for p in ("p50", "p95")
    ]


def size_and_cost(ranking: Ranking) -> list[Column]:
    systems = ranking.systems
    sizes = [system.measure("context_characters", "p50") for system in systems]
    return [
        Column("context", sizes, ",.0f", "characters"),
        Column("cost", [system.cost for system in systems], unit="usd"),
        Column("paid", [system.paid for system in systems], unit="usd"),
    ]


def origins(ranking: Ranking) -> list[Column]:
    """What was run, and when."""
    readers: dict[str, Callable[[Report], object]] = {
        "backend": lambda run: run.settings.backend or run.settings.answers,
        "options": lambda run: spell(run.settings.backend_options or {}).removesuffix("none"),
        "top k": lambda run: caveats.top_k(run.settings),
        "answers": lambda run: caveats.answerer(run.settings),
        "judged by": lambda run: caveats.judge(run.settings),
        "dataset": lambda run: run.settings.dataset,
        "questions": lambda run: run.overall.count,
        "date": lambda run: run.date and f"{run.date:%Y-%m-%d}",
        "commit": lambda run: run.commit,
    }

    def cell(system: System, read: Callable[[Report], object]) -> str:
        return ", ".join(dict.fromkeys(str(value) for value in map(read, system.runs) if value))

    systems = ranking.systems
    return [
        *(Column(name, [cell(s, read) for s in systems]) for name, read in readers.items()),
        Column("repeats", [str(len(system.runs)) for system in systems]),
    ]
