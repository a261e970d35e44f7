"""Runs side by side, paired question by question."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

from .._errors import SetupError
from .report import Pairing, Report
from .statistics import SIGNIFICANCE, mcnemar, resampled_interval


class Comparison(Pairing):
    a: str
    b: str
    tie: bool
    ruler_differences: list[str]


def pair(report: Report, other: Mapping[str, bool]) -> Pairing | None:
    own = report.verdicts()
    shared = [entry for entry in report.questions if entry.id in own and entry.id in other]
    if not shared:
        return None
    won = [entry.id for entry in shared if entry.correct and not other[entry.id]]
    lost = [entry.id for entry in shared if other[entry.id] and not entry.correct]
    counts = Counter(entry.conversation for entry in shared)
    nets: Counter[str] = Counter()
    for entry in shared:
        nets[entry.conversation] += own[entry.id] - other[entry.id]
    return Pairing(
        count=len(shared),
        difference=(len(won) - len(lost)) / len(shared),
        interval=resampled_interval([(nets[key], count) for key, count in counts.items()]),
        wins=len(won),
        losses=len(lost),
        p_value=mcnemar(len(won), len(lost)),
        won=won,
        lost=lost,
    )


def compare(reports: Sequence[Report]) -> list[Comparison]:
    comparisons = []
    for a, b in combinations(reports, 2):
        asked = {entry.id: entry.question for entry in a.questions}
        # Two datasets may give one id to different questions.
        same = {entry.id for entry in b.questions if asked.get(entry.id) == entry.question}
        pairing = pair(a, {key: verdict for key, verdict in b.verdicts().items() if key in same})
        if pairing is None:
            raise SetupError(
                f"{a.run} and {b.run} have no graded question of ids 1 to 4 in common. "
                "Compare judged runs of the same dataset."
            )
        comparisons.append(
            Comparison(
                **dict(pairing),
                a=a.run,
                b=b.run,
                tie=pairing.p_value >= SIGNIFICANCE,
                ruler_differences=a.settings.differences(b.settings),
            )
        )
    return comparisons
