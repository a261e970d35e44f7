"""Runs side by side, paired question by question."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

from .._errors import SetupError
from .._provenance import SCALE, Provenance
from .._text import digest
from .metrics import FREE_METRICS, LEVELLED_METRICS, metric_name
from .pairing import Paired, Pairing, pair
from .report import Report
from .scores import Identity
from .statistics import SIGNIFICANCE, holm, margin_of_chance

_LOADED_CODE = ("backend_packages", "backend_code", "backend_arguments")


class Contrast(Pairing):
    """A difference between two runs. It is a tie if its interval, where it has one, holds zero."""

    adjusted_p_value: float
    """Raised to allow for the other pairs and metrics that were tested with it."""
    tie: bool

    @property
    def explanation(self) -> str:
        """Why it is a tie, or why it is not."""
        if not self.tie:
            return "chance is unlikely to explain the difference"
        if self.adjusted_p_value < SIGNIFICANCE:
            return "the lead rests on a few conversations"
        if self.p_value < SIGNIFICANCE:
            return "among so many tests, chance could explain the difference"
        return "chance could explain the difference"


class Comparison(Contrast):
    """Two runs. The top-level figures are for the first metric asked for, or else the judge."""

    a: str
    b: str
    metrics: dict[str, Contrast]
    """By metric, starting with the one that ranks the runs."""
    ruler_differences: list[str]
    """How the two runs' settings differ, under the key that the JSON was released with."""

    @property
    def lead(self) -> Contrast:
        return next(iter(self.metrics.values()))

    def ahead(self, contrast: Contrast) -> str:
        """The run that scores higher on one of its metrics."""
        return self.a if contrast.difference > 0 else self.b


def compare(reports: Sequence[Report], metrics: Sequence[str] = ()) -> list[Comparison]:
    """Every two of the reports. False alarms stay at 5% over all the pairs and metrics."""
    names = compared_metrics(reports, metrics)
    couples = list(combinations(reports, 2))
    marked = [{name: _Marks.of(report, name) for name in names} for report in reports]
    pairings = [_pairing(a[n], b[n], n) for a, b in combinations(marked, 2) for n in names]
    found = iter(contrasts(pairings))
    comparisons = []
    for a, b in couples:
        by_metric = {name: next(found) for name in names}
        lead = dict(by_metric[names[0] if metrics or "judge" not in names else "judge"])
        differing = Provenance.differences(*recorded_by_both(a.settings, b.settings))
        comparisons.append(
            Comparison(**lead, a=a.run, b=b.run, metrics=by_metric, ruler_differences=differing)
        )
    return comparisons


def recorded_by_both(a: Provenance, b: Provenance) -> tuple[Provenance, Provenance]:
    """The two settings, less the modules and packages that only one of them lists.

    Which modules get loaded varies from run to run, so that alone is no difference.
    """

    def trimmed(own: Provenance, other: Provenance) -> Provenance:
        kept = {
            name: {k: v for k, v in found.items() if k in (getattr(other, name) or {})} or None
            for name in _LOADED_CODE
            if (found := getattr(own, name)) is not None
        }
        return own.model_copy(update=kept)

    return trimmed(a, b), trimmed(b, a)


def judge_of(report: Report) -> str:
    """A hash of the judge, its model, its parameters and its prompt."""
    return digest([getattr(report.settings, n) or None for n in SCALE if n.startswith("judge")])


def dataset_of(report: Report) -> str:
    """A team's own questions may change, so they are matched one by one, under any name."""
    is_own = any(entry.fingerprint for entry in report.questions)
    return "own" if is_own else report.settings.dataset_fingerprint or ""


def compared_metrics(reports: Sequence[Report], asked: Sequence[str]) -> list[str]:
    """The metrics asked for, or else the leading ones that mean the same in every report."""
    lead, *rest = list(dict.fromkeys(map(metric_name, asked))) or [
        name
        for name in reports[0].leading_metrics
        if all(name in report.leading_metrics for report in reports) and _is_level(name, reports)
    ]
    one_judge = len(set(map(judge_of, reports))) == 1
    return [lead, *(name for name in rest if name != "judge" or one_judge)]


def unjudged_metrics(reports: Sequence[Report]) -> list[str]:
    """The main metrics that all the reports have, and that no judge has a part in."""
    # An offline answer only quotes a memory, so its F1 tells less than its search does.
    is_quoted = any(report.settings.answerer == "extractive" for report in reports)
    return [
        name
        for name in ((*FREE_METRICS, "f1") if is_quoted else ("f1", *FREE_METRICS))
        if all(getattr(report.overall, name) is not None for report in reports)
        and _is_level(name, reports)
    ]


def _is_level(metric: str, reports: Sequence[Report]) -> bool:
    """Recall by turn and recall by session are different figures."""
    return metric not in LEVELLED_METRICS or len({r.retrieval_level for r in reports}) == 1


def contrasts(pairings: Sequence[Pairing]) -> list[Contrast]:
    """A lead must pass the test by question and the resampling of conversations, or is a tie."""
    found = []
    for pairing, p_value in zip(pairings, holm([p.p_value for p in pairings]), strict=True):
        ends, by_chance = pairing.interval, p_value >= SIGNIFICANCE
        if ends and by_chance and not ends[0] <= 0 <= ends[1]:
            # Resampling conversations misses the luck within each, which is large with few
            # questions. So the interval is widened to what the test of the questions implies.
            margin = margin_of_chance(pairing.difference, p_value)
            low, high = pairing.difference - margin, pairing.difference + margin
            ends = max(min(ends[0], low, 0), -1), min(max(ends[1], high, 0), 1)
        tie = ends[0] <= 0 <= ends[1] if ends else by_chance
        fields = dict(pairing.model_copy(update={"interval": ends}))
        found.append(Contrast(**fields, adjusted_p_value=p_value, tie=tie))
    return found


class _Marks(NamedTuple):
    """One report's values of one metric, read once for all the pairs that it is in."""

    report: Report
    values: dict[Identity, tuple[str, float]]
    """The conversation and the value of each question that counts."""

    @classmethod
    def of(cls, report: Report, metric: str) -> Self:
        values = {
            entry.identity: (entry.conversation, value)
            for entry in report.questions
            if report.counts(entry.category) and (value := entry.value(metric)) is not None
        }
        return cls(report, values)


def _pairing(one: _Marks, other: _Marks, metric: str) -> Pairing:
    a, b = one.report, other.report
    pairs = [
        Paired(identity[0], conversation, value, other.values[identity][1])
        for identity, (conversation, value) in one.values.items()
        if identity in other.values
    ]
    if not pairs:
        lacking = [report.run for report in (a, b) if getattr(report.overall, metric) is None]
        if lacking and metric != "judge":
            raise SetupError(f"{lacking[0]} has no {metric}. Choose another --metric.")
        raise SetupError(
            f"{a.run} and {b.run} have no graded question in common that counts in the overall "
            "score. Compare judged runs of the same dataset."
        )
    if metric in LEVELLED_METRICS and a.retrieval_level != b.retrieval_level:
        raise SetupError(
            f"{metric} is by {a.retrieval_level} in {a.run}, and by {b.retrieval_level} in "
            f"{b.run}. Use --metric coverage or --metric session_recall."
        )
    return pair(metric, pairs)
