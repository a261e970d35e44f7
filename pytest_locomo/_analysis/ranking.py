"""Systems in the order of their scores, with those that cannot be told apart grouped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, count
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import NamedTuple, Self

from more_itertools import map_reduce

from .._errors import SetupError
from .._model import PASS_MARK
from .comparison import Comparison, compare, compared_metrics, dataset_of, judge_of
from .metrics import Metrics
from .report import Report, Usage
from .scores import SIZES, Entry, Identity
from .statistics import mean, score_interval

OTHER_DATASET, OTHER_JUDGE, FEWER_QUESTIONS = "other dataset", "other judge", "fewer questions"


@dataclass(frozen=True)
class Figure:
    mean: float
    spread: float | None = None
    """The standard deviation over repeats, if there were any."""
    is_partial: bool = False
    """Whether it is a cost that leaves out calls with no known price."""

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
    """The questions that it is scored on, if it was asked others too."""
    apart: str | None = None
    """Why it is compared with no other system: OTHER_DATASET, OTHER_JUDGE or FEWER_QUESTIONS."""

    @cached_property
    def asked(self) -> frozenset[Identity]:
        """The questions that each of its repeats was asked."""
        each = (frozenset(entry.identity for entry in run.questions) for run in self.runs)
        return frozenset.intersection(*each)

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

    @property
    def is_control(self) -> bool:
        return self.runs[0].settings.control

    @property
    def is_sound(self) -> bool:
        """A system that crashes on the hard questions scores well on the rest."""
        return self.complete and not any(run.mixed for run in self.runs)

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

    @cached_property
    def largest_context(self) -> Figure | None:
        """The most characters that one search returned, in any repeat."""
        if not self.measure("context_characters", "mean"):
            return None
        largest = 0
        for run in self.scored:
            sizes = [len(memory.text) for memory in run.memories]
            largest = max(
                largest, *(sum(sizes[i] for i in e.memories or ()) for e in run.questions)
            )
        return Figure(largest)

    @property
    def unpriced(self) -> tuple[str, ...]:
        """The phases whose calls have no known price."""
        usages = (item for run in self.runs for item in run.usage.items())
        return tuple(dict.fromkeys(phase for phase, used in usages if used.uncached_cost is None))

    @property
    def known_cost(self) -> Figure | None:
        """One run's cost with nothing cached or shared, so the order of runs does not matter."""
        return self._bill(lambda usage: usage.uncached_cost)

    @property
    def known_paid(self) -> Figure | None:
        return self._bill(lambda usage: usage.cost)

    def _bill(self, read: Callable[[Usage], float | None]) -> Figure | None:
        # A run of other questions than the ranked ones would look cheaper or dearer than it is.
        if self.shared or self.apart in (OTHER_DATASET, FEWER_QUESTIONS):
            return None
        if any(run.settings.answerer == "file" or run.from_baseline for run in self.runs):
            return None
        bills = [list(map(read, run.usage.values())) for run in self.runs]
        figure = Figure.of(sum(filter(None, prices)) for prices in bills)
        if figure and any(None in prices for prices in bills):
            return replace(figure, is_partial=True) if figure.mean else None
        return figure


@dataclass(frozen=True)
class Standing:
    system: System
    rank: int | None
    """Tied neighbours share one. None if its score cannot be set against the others'."""
    groups: str
    """Two systems are tied exactly if they have a letter in common."""


@dataclass(frozen=True)
class Ranking:
    metrics: Sequence[str]
    """The systems are ordered by the first of these."""
    standings: Sequence[Standing]
    comparisons: Sequence[Comparison]
    """Every two systems that are not apart, in the order in which they were given."""
    absent: Mapping[str, str]
    """Why each system that was meant to be ranked has no score."""

    @property
    def systems(self) -> list[System]:
        return [standing.system for standing in self.standings]

    @property
    def runs(self) -> list[Report]:
        return [run for system in self.systems for run in system.runs]

    @property
    def categories(self) -> list[str]:
        """Those that the overall score leaves out come last."""
        counted = {name: run.counts(name) for run in self.runs for name in run.categories}
        return sorted(counted, key=lambda name: not counted[name])

    @property
    def front(self) -> list[System]:
        """The leader and the runner-up, if any. Ranked systems come first, and controls last."""
        compared = [standing for standing in self.standings if not standing.system.apart]
        compared.sort(key=lambda standing: (not standing.rank, standing.system.is_control))
        return [standing.system for standing in compared[:2]]

    def between(self, one: System, other: System) -> Comparison:
        return next(c for c in self.comparisons if {c.a, c.b} == {one.name, other.name})


def rank(
    systems: Sequence[System], metrics: Sequence[str] = (), absent: Mapping[str, str] | None = None
) -> Ranking:
    """The systems' names must differ."""
    lead = compared_metrics([system.runs[0] for system in systems], metrics)[0]
    systems = _on_equal_terms(systems, by_judge=lead == "judge")
    compared = [system for system in systems if not system.apart]
    reports = [system.averaged for system in compared]
    names = compared_metrics(reports or [system.averaged for system in systems], metrics)
    comparisons = compare(reports, metrics) if len(reports) > 1 else []
    ties = {system.name: {system.name} for system in compared}
    for comparison in comparisons:
        if comparison.lead.tie:
            ties[comparison.a].add(comparison.b)
            ties[comparison.b].add(comparison.a)

    def order(system: System) -> list[float]:
        """Sound systems first, then the highest scores. A missing score comes last."""
        scores = [-figure.mean if (figure := system.score(name)) else 1 for name in names]
        return [not system.is_sound, *scores]

    ordered = sorted(compared, key=order)
    entrants = [system for system in ordered if not system.is_control] or ordered
    ranks = shared_ranks([system.name for system in entrants if system.is_sound], ties)
    letters = tie_letters([system.name for system in ordered], ties)
    standings = [Standing(s, ranks.get(s.name), letters[s.name]) for s in ordered]
    standings += [Standing(system, None, "") for system in systems if system.apart]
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


class _Terms(NamedTuple):
    """What a score was measured on. Scores compare only on equal terms."""

    dataset: str
    judge: str
    questions: frozenset[Identity]

    def shortfall(self, wanted: "_Terms") -> str | None:
        if self.dataset != wanted.dataset:
            return OTHER_DATASET
        if self.judge != wanted.judge:
            return OTHER_JUDGE
        return None if self.questions >= wanted.questions else FEWER_QUESTIONS


def _on_equal_terms(systems: Sequence[System], *, by_judge: bool) -> Sequence[System]:
    """Finds the two systems with the most questions in common, and holds the rest to their terms.

    So a small run, or one with another judge, takes nothing from the comparison of the others.
    """
    if len(systems) < 2:
        return systems
    terms = [
        _Terms(dataset_of(s.runs[0]), judge_of(s.runs[0]) if by_judge else "", s.asked)
        for s in systems
    ]
    counted = {
        e.identity for s in systems for e in s.runs[0].questions if s.runs[0].counts(e.category)
    }
    entries = zip(terms, (s.is_sound and not s.is_control for s in systems), strict=True)
    # For the terms that two systems share: how many of the two can be ranked, and the questions.
    merits: dict[_Terms, tuple[int, int]] = {}
    overlap = False
    # A sweep has many systems on the same terms, so each distinct pair is looked at once.
    for (one, a), (other, b) in dict.fromkeys(combinations(entries, 2)):
        shared = one._replace(questions=one.questions & other.questions)
        size = len(shared.questions & counted)
        overlap = overlap or size > 0
        if size and not other.shortfall(shared):
            merits[shared] = max(merits.get(shared, (0, 0)), (a + b, size))
    if not overlap:
        *most, last = (system.name for system in systems)
        raise SetupError(
            f"{', '.join(most)} and {last} have no graded question in common that counts in the "
            "overall score. Compare judged runs of the same questions."
        )
    if not merits:
        why = OTHER_JUDGE if len({own.dataset for own in terms}) == 1 else OTHER_DATASET
        return [replace(system, apart=why) for system in systems]

    def merit(wanted: _Terms) -> tuple[int, ...]:
        return *merits[wanted], sum(not own.shortfall(wanted) for own in terms)

    best = max(merits, key=merit)
    held = []
    for system, own in zip(systems, terms, strict=True):
        apart = own.shortfall(best)
        has_more = not apart and any(len(r.questions) > len(best.questions) for r in system.runs)
        held.append(replace(system, apart=apart, shared=best.questions if has_more else None))
    return held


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
