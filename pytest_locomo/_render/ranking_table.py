"""A ranking as columns with a cell for each system. Every format picks its tables from these."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from .._analysis.ranking import Figure, Ranking
from .._analysis.report import Report
from .._provenance import spell
from .._text import counted
from . import figures, ranking_text
from .outline import Block, top_k
from .terms import floors, heading, label

_PUBLISHED_METRICS = ("judge", "f1", "bleu")
_MOST_ACROSS = 7
_FLOOR = "longest_option"
_WHOLE = "{:,.0f}".format
_ORIGINS: dict[str, Callable[[Report], object]] = {
    "backend": lambda run: run.settings.backend or run.settings.answers,
    "options": lambda run: spell(run.settings.backend_options or {}).removesuffix("none"),
    "top k": lambda run: top_k(run.settings),
    "max context": lambda run: run.settings.max_context,
    "answers": lambda run: ranking_text.answerer(run.settings),
    "judged by": lambda run: ranking_text.judge(run.settings),
    "dataset": lambda run: run.settings.dataset,
    "questions": lambda run: run.overall.count,
    "date": lambda run: run.date and f"{run.date:%Y-%m-%d}",
    "commit": lambda run: run.commit,
}


@dataclass(frozen=True)
class Column:
    header: str
    cells: Sequence[Figure | tuple[float, float] | str | None]
    """A figure, an interval or a text for each system. None is not measured."""
    form: Callable[[float], str] | None = None
    """How a figure is written. Without it, it is a score, and is written as a percentage."""
    key: str = ""
    """Its name in a CSV table."""

    def text(self, place: int, digits: int = 1) -> str:
        cell = self.cells[place]
        if isinstance(cell, tuple):
            return figures.interval(cell, digits)
        if not isinstance(cell, Figure):
            return cell or "-"
        write = self.form or (lambda share: figures.percent(share, digits))
        spread = "" if cell.spread is None else f" ±{write(cell.spread)}"
        return write(cell.mean) + spread + ("+" if cell.is_partial else "")

    def texts(self, digits: int = 1) -> list[str]:
        return [self.text(place, digits) for place in range(len(self.cells))]


class RankingTable:
    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking
        self.systems = systems = ranking.systems
        self.lead = lead = ranking.metrics[0]
        benchmarks = " and ".join(dict.fromkeys(run.benchmark.title for run in ranking.runs))
        counts = [len(system.averaged.marks(lead)) for system in systems]
        self.questions = [Column("questions", list(map(Figure, counts)), _WHOLE)]
        if len(set(counts)) == 1:  # What holds for every row goes in the title.
            self.questions = []
            benchmarks += f", {counted(counts[0], 'question')}"
        self._judge_label = label("judge", *ranking.runs)
        self.title = f"{benchmarks}: {counted(len(systems), 'system')} by {self.label(lead)}"
        self.claim = ranking_text.claim(ranking)
        self.reservations = list(ranking_text.reservations(ranking))

        # A label that every row has moves to the title.
        rows = [ranking_text.row_labels(ranking, system) for system in systems]
        everyones = [word for word in rows[0] if all(word in row for row in rows)]
        common = [caveat.label for caveat in ranking_text.common_caveats(ranking) if caveat.label]
        self.labels = [*everyones, *common]
        self.row_labels = [[word for word in row if word not in everyones] for row in rows]

        ranks = [standing.rank for standing in ranking.standings]
        self.rank = Column("rank", [_rank_text(rank, ranks.count(rank)) for rank in ranks])
        self.score = self.overall(lead)
        self.interval = Column("95% interval", [system.interval(lead) for system in systems])
        self.floors = measured(map(self.overall, floors(lead)))
        median, p95 = (
            [s.measure("context_characters", p) for s in systems] for p in ("p50", "p95")
        )
        self.context = [
            Column("median chars", median, _WHOLE, "context_characters"),
            Column("p95 chars", p95, _WHOLE, "context_p95"),
            Column("max chars", [s.largest_context for s in systems], _WHOLE, "context_max"),
        ]
        self.cost = Column("cost", [s.known_cost for s in systems], figures.dollars, "cost_usd")
        self.paid = Column("paid", [s.known_paid for s in systems], figures.dollars, "paid_usd")

    @property
    def full_title(self) -> str:
        return _labelled(self.title, self.labels)

    @property
    def metrics(self) -> list[str]:
        """Those compared, each with the figures that belong beside it, then the published ones."""
        names = []
        for metric in self.ranking.metrics:
            beside = floors(metric)
            if metric == "judge" and self.ranking.runs[0].benchmark.task_averaged:
                beside = [*beside, "task_averaged"]
            names += [metric, *(name for name in beside if any(self.overall(name).cells))]
        return list(dict.fromkeys([*names, *_PUBLISHED_METRICS]))

    def label(self, metric: str) -> str:
        return self._judge_label if metric == "judge" else label(metric)

    def overall(self, metric: str) -> Column:
        return Column(self.label(metric), [s.score(metric) for s in self.systems], key=metric)

    def by_category(self, metric: str) -> list[Column]:
        return measured(
            Column(name, [s.score(metric, name) for s in self.systems], key=f"{name}.{metric}")
            for name in self.ranking.categories
        )

    def latency(self, step: str, statistic: str) -> Column:
        cells = [system.measure(f"{step}_seconds", statistic, 1000) for system in self.systems]
        key = f"{step}_{statistic}_ms"
        return Column(f"{step} {statistic}", cells, lambda ms: figures.duration(ms / 1000), key)

    def essentials(self) -> list[Column]:
        """What a choice between systems rests on, beside their score."""
        search = replace(self.latency("search", "p50"), header="search")
        return [*self._cost_if_any(), *measured([*self.context, search])]

    def expenses(self) -> list[Column]:
        times = [self.latency(step, p) for step in ("search", "answer") for p in ("p50", "p95")]
        return [*times, *self.context, self.cost, self.paid]

    def origins(self) -> list[Column]:
        """What was run, and when."""
        found = []
        for name, read in _ORIGINS.items():
            values = (filter(None, map(read, system.runs)) for system in self.systems)
            found.append(Column(name, [", ".join(dict.fromkeys(map(str, own))) for own in values]))
        return [*found, Column("repeats", [str(len(system.runs)) for system in self.systems])]

    def block(self, caption: str, shown: Sequence[Column], digits: int = 1) -> Block:
        rows = [["system", *(column.header for column in shown)]]
        for place, system in enumerate(self.systems):
            name = _labelled(system.name, self.row_labels[place])
            rows.append([name, *(column.text(place, digits) for column in shown)])
        return Block(caption, table=rows)

    def category_block(self, metric: str, digits: int = 1) -> Block:
        whole = replace(self.overall(metric), header="overall")
        shown = measured([whole, *self.by_category(metric)])
        block = self.block(f"{heading(self.label(metric))} by category (%)", shown, digits)
        # The systems are scored on the same questions, so one row holds the floor of them all.
        holder = next((system for system in self.systems if system.score(_FLOOR)), None)
        if not (holder and metric == "judge"):
            return block
        floor = [holder.averaged.rows_by_scope.get(column.header) for column in shown]
        cells = [figures.percent(row.longest_option if row else None, digits) for row in floor]
        return replace(block, table=[*block.table, [label(_FLOOR), *cells]])

    def blocks(self, digits: int, *, turn: bool = False) -> list[Block]:
        """Every table of the ranking, for a page or a paper."""
        ties = Column("ties", [standing.groups for standing in self.ranking.standings])
        standings = [self.rank, ties, self.score, self.interval, *self.questions]
        standings += [*measured(map(self.overall, self.metrics[1:])), *self._cost_if_any()]
        metrics = dict.fromkeys([*self.ranking.metrics, *_PUBLISHED_METRICS])
        by_category = [self.category_block(metric, digits) for metric in metrics]
        found = [
            self.block("Overall scores (%)", standings, digits),
            *(map(turned, by_category) if turn else by_category),
            self.block("Latency, context and cost", measured(self.expenses())),
            self.block("What was run", measured(self.origins())),
        ]
        return [block for block in found if len(block.table[0]) > 1]

    def _cost_if_any(self) -> list[Column]:
        is_paid = any(system.known_cost and system.known_cost.mean for system in self.systems)
        return [self.cost] if is_paid else []


def measured(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def turned(block: Block) -> Block:
    """A table by category, with the categories down the side if there are many."""
    header, *body = block.table
    rows = list(zip(["category", *header[1:]], *body, strict=True))
    return replace(block, table=rows) if len(header) > max(len(body), _MOST_ACROSS) else block


def _rank_text(rank: int | None, holders: int) -> str | None:
    if rank is None:
        return None
    return f"{rank}=" if holders > 1 else str(rank)


def _labelled(name: str, labels: Sequence[str]) -> str:
    return f"{name} ({', '.join(labels)})" if labels else name
