"""Systems in the order of their scores, with those that cannot be told apart grouped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import Self

from more_itertools import map_reduce

from .._errors import SetupError
from .._model import PASS_MARK
from .comparison import Comparison, compare, compared_metrics
from .metrics import SOURCED_METRICS, Metrics
from .report import Report, Usage
from .scores import SIZES, Entry, Identity
from .statistics import mean, score_interval


@dataclass(frozen=True)
class Figure:
    mean: float
    spread: float | None
    """The standard deviation over repeats, if there were any."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        if not (known := [value for value in values if value is not None]):
            return None
        return cls(fmean(known), stdev(known) if len(known) > 1 else None)


@dataclass(frozen=True)
class System:
    name: str
    runs: Sequence[Report]
    """One report for each time that it was run."""
    problems: Sequence[str] = ()
    """What went wrong in running it, beyond what its reports tell."""
    shared: frozenset[Identity] | None = None
    """If the ranked systems were asked different questions, those that all of them were asked."""

    @cached_property
    def scored(self) -> Sequence[Report]:
        """Its repeats, with only the shared questions."""
        if (shared := self.shared) is None:
            return self.runs
        return [_with(run, [e for e in run.questions if e.identity in shared]) for run in self.runs]

    @cached_property
    def averaged(self) -> Report:
        """One report in the system's name, with each question's scores averaged over the repeats.

        Repeats ask the same questions, so pooling their rows would overstate the evidence.
        """
        report = self.scored[0].model_copy(update={"run": self.name})
        if len(self.runs) == 1:
            return report
        repeats = map_reduce((e for run in self.scored for e in run.questions), lambda e: e.id)
        return _with(report, [_averaged(repeats[entry.id]) for entry in report.questions])

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)

    def is_hollow(self, metric: str) -> bool:
        """Whether the metric trusts sources that its text does not bear out."""
        return metric in SOURCED_METRICS and any(run.sources_are_hollow for run in self.runs)

    def score(self, metric: str, category: str | None = None) -> Figure | None:
        rows = (run.categories.get(category) if category else run.overall for run in self.scored)
        return Figure.of(getattr(row, metric) for row in rows if row)

    def interval(self, metric: str) -> tuple[float, float] | None:
        return score_interval(marks) if (marks := self.averaged.marks(metric)) else None

    def measure(self, name: str, statistic: str, scale: float = 1) -> Figure | None:
        if name in SIZES and any(run.unshown for run in self.scored):
            return None
        spreads = (run.measures.get(name) for run in self.scored)
        return Figure.of(scale * getattr(spread, statistic) for spread in spreads if spread)

    @property
    def cost(self) -> Figure | None:
        """One run's cost with nothing cached or shared, so the order of runs does not matter."""
        return self._bill(uncached)

    @property
    def paid(self) -> Figure | None:
        return self._bill(lambda usage: usage.cost)

    def _bill(self, read: Callable[[Usage], float | None]) -> Figure | None:
        totals = []
        for run in self.runs:
            prices = [read(usage) for usage in run.usage.values()]
            if None in prices or run.settings.answerer == "file" or run.from_baseline:
                return None
            totals.append(sum(filter(None, prices)))
        return Figure.of(totals)


@dataclass(frozen=True)
class Standing:
    system: System
    rank: int | None
    """Tied neighbours share one. None for a control, an incomplete run, or hollow sources."""
    groups: str
    """Two systems are tied exactly if they have a letter in common."""


@dataclass(frozen=True)
class Ranking:
    metrics: Sequence[str]
    """The systems are ordered by the first of these."""
    standings: Sequence[Standing]
    comparisons: Sequence[Comparison]
    """Every two systems, in the order in which they were given."""
    absent: Mapping[str, str]
    """Why each system that was meant to be ranked has no score."""

    @property
    def systems(self) -> list[System]:
        return [standing.system for standing in self.standings]

    def between(self, one: System, other: System) -> Comparison:
        return next(c for c in self.comparisons if {c.a, c.b} == {one.name, other.name})


def rank(
    systems: Sequence[System], metrics: Sequence[str] = (), absent: Mapping[str, str] | None = None
) -> Ranking:
    """The systems' names must differ."""
    systems = _on_shared_questions(systems)
    reports = [system.averaged for system in systems]
    names = compared_metrics(reports, metrics)
    comparisons = compare(reports, metrics) if len(reports) > 1 else []
    ties = {system.name: {system.name} for system in systems}
    for comparison in comparisons:
        if comparison.lead.tie:
            ties[comparison.a].add(comparison.b)
            ties[comparison.b].add(comparison.a)

    def is_sound(system: System) -> bool:
        # A system that crashes on the hard questions scores well on the rest.
        return system.complete and not system.is_hollow(names[0])

    def order(system: System) -> list[float]:
        scores = [-figure.mean if (figure := system.score(name)) else 1 for name in names]
        return [not is_sound(system), *scores]

    ordered = sorted(systems, key=order)
    entrants = [s for s in ordered if not s.averaged.settings.control] or ordered
    ranks = shared_ranks([s.name for s in entrants if is_sound(s)], ties)
    letters = tie_letters([system.name for system in ordered], ties)
    standings = [Standing(s, ranks.get(s.name), letters[s.name]) for s in ordered]
    return Ranking(names, standings, comparisons, absent or {})


def shared_ranks(ordered: Sequence[str], ties: Mapping[str, set[str]]) -> dict[str, int]:
    """Tied neighbours share a rank, and the next one is skipped: 1, 1, 3."""
    ranks: dict[str, int] = {}
    first = 0
    for place, name in enumerate(ordered):
        if not ties[name].issuperset(ordered[first:place]):
            first = place
        ranks[name] = first + 1
    return ranks


def tie_letters(ordered: Sequence[str], ties: Mapping[str, set[str]]) -> dict[str, str]:
    """Letters that tied systems share. Unlike ranks, they can show B tied with unequal A and C."""
    groups: list[set[str]] = []
    for place, name in enumerate(ordered):
        partners = [other for other in ordered[place + 1 :] if other in ties[name]]
        for partner in [*partners, name]:
            if not any({name, partner} <= group for group in groups):
                groups.append(group := {name, partner})
                for other in ordered:
                    if group <= ties[other]:
                        group.add(other)
    labels = (f"{letter}{lap or ''}" for lap in count() for letter in ascii_lowercase)
    labelled = list(zip(labels, groups, strict=False))
    return {name: "".join(label for label, group in labelled if name in group) for name in ordered}


def _on_shared_questions(systems: Sequence[System]) -> Sequence[System]:
    """Keeps the questions that all were asked, so that ranks, figures and tests agree."""
    runs = [run for system in systems for run in system.runs]
    asked = [frozenset(entry.identity for entry in run.questions) for run in runs]
    if len(set(asked)) < 2:
        return systems
    shared = frozenset.intersection(*asked)
    if not any(e.identity in shared and runs[0].counts(e.category) for e in runs[0].questions):
        *most, last = (system.name for system in systems)
        raise SetupError(
            f"{' and '.join(filter(None, [', '.join(most), last]))} have no graded question in "
            "common that counts in the overall score. Compare judged runs of the same questions."
        )
    return [replace(system, shared=shared) for system in systems]


def _with(run: Report, questions: list[Entry]) -> Report:
    changed = run.model_copy(update={"questions": questions})
    changed.add_up()
    return changed


def _averaged(repeats: Sequence[Entry]) -> Entry:
    if not (graded := [entry for entry in repeats if entry.value("judge") is not None]):
        return repeats[0]
    means = {name: mean(entry.value(name) for entry in graded) for name in Metrics.model_fields}
    score = fmean(entry.judge or 0 for entry in graded)
    return graded[0].model_copy(update=means | {"score": score, "correct": score >= PASS_MARK})


def uncached(usage: Usage) -> float | None:
    """What a phase costs with no cache. The first release did not price cached calls."""
    known = usage.uncached_cost is not None or usage.cached_calls
    return usage.uncached_cost if known else usage.cost
