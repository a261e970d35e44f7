"""Single questions: why each fell short, and the evidence that its search lacked."""

import shlex
from collections.abc import Iterable, Iterator

from .._analysis.causes import BY_AMOUNT_FOUND, DISPUTED, NOT_DECLINED, cause_of
from .._analysis.report import Report
from .._analysis.scores import Entry
from .._benchmarks.scenarios.rules import JUDGE
from .._model import DIAGNOSED_DEPTH
from . import gates
from .figures import answer_lines, percent
from .outline import Block
from .terms import label

_CUT_AT = 140  # Characters, which fill about two lines of a terminal.
_EVIDENCE_SHOWN = 2
_INDENT = len("question: ")
_SCORES = ("recall", "coverage", "judge", "f1", "clean")
_BY_WORDING = ("coverage", "random_coverage", "f1", "bleu")


def cause(entry: Entry, metric: str) -> str | None:
    """Why the question fell short on this metric, or None if it did not."""
    return "error" if entry.error else cause_of(entry, metric)


def listed(report: Report, failed: Iterable[Entry], metric: str, *, whole: bool) -> Iterator[Block]:
    """Leaks come first, then questions lost since the baseline, errors, and those that count."""
    lost = {entry.id for entry in gates.lost_questions(report)}

    def order(entry: Entry) -> tuple[bool, ...]:
        counts = report.counts(entry.category)
        return not entry.leaks, entry.id not in lost, not entry.error, not counts

    for entry in sorted(failed, key=order):
        why = entry.named_cause or cause(entry, metric) or entry.cause
        title = f"{entry.id}: {why}"
        if entry.id in lost:
            title += ", lost since the baseline"
        if story := story_of(report, entry):
            yield Block(title, story + diagnosis(entry), command=shrinking(report, entry))
            continue
        lines, lacking = _answered(entry), missed_evidence(report, entry)
        if metric != "judge" and not entry.error:
            del lines[2:]  # Only the search is scored, so the answer and its verdict are left out.
        lines += [f"evidence: {text}" for text in (lacking if whole else lacking[:_EVIDENCE_SHOWN])]
        lines = (lines if whole else shortened(lines)) + diagnosis(entry)
        yield Block(title, lines, indent=_INDENT, command=shrinking(report, entry))


def in_full(report: Report, entry: Entry) -> list[Block]:
    found = []
    for place, index in enumerate(entry.memories or ()):
        memory = report.memories[index]
        mark = " EVIDENCE" if place in entry.relevant else ""
        mark += "".join(
            f" LEAK from {own.owner}" for own in entry.leaks or () if own.memory == place
        )
        origin = " ".join(map(str, filter(None, [memory.time, *memory.sources[:3]])))
        found += [f"{place + 1}.{mark} {origin}", *(f"  {ln}" for ln in memory.text.split("\n"))]
    day = [f"asked on: {entry.asked_at:%Y-%m-%d}"] if entry.asked_at else []
    scores = [
        f"{label(m, report)} {percent(v)}%" for m, v in scores_of(report, entry, _SCORES).items()
    ]
    why = cause(entry, report.headline) or entry.cause or entry.outcome
    told = story_of(report, entry) or [*_answered(entry), *day, ", ".join(scores)]
    blocks = [
        Block(f"{entry.id}: {why}", told + diagnosis(entry), indent=_INDENT),
        Block("Options", entry.options),
        Block("Rubric", [f"{item.mark:g}: {item.text} ({item.reason})" for item in entry.rubric]),
        Block("Evidence", [_evidence(report, entry, turn) for turn in entry.evidence]),
        Block("Retrieved", found),
    ]
    return [*(block for block in blocks if block.lines), Block(command=shrinking(report, entry))]


def scores_of(report: Report, entry: Entry, metrics: Iterable[str]) -> dict[str, float]:
    """The scores it has. A scenario asks for an exact value, so shared words tell nothing."""
    hidden = _BY_WORDING if report.settings.judge == JUDGE.name else ()
    return {m: v for m in metrics if m not in hidden and (v := entry.value(m)) is not None}


def story_of(report: Report, entry: Entry) -> list[str]:
    """A failed scenario's reason: what was said, what was asked, what came back, and the rule."""
    is_told = report.settings.judge == JUDGE.name and entry.correct is False
    return entry.reason.split("\n") if is_told and entry.reason else []


def diagnosis(entry: Entry) -> list[str]:
    """What ``--locomo-diagnose`` found out about each turn that the search missed."""
    lines = [
        f"{turn} was not stored: even its own text misses it." for turn in entry.not_stored or ()
    ]
    for turn, rank in (entry.ranks or {}).items():
        place = f"at rank {rank}" if rank else f"not among the first {DIAGNOSED_DEPTH}"
        lines.append(f"{turn} was stored, and for this question it is {place}.")
    return lines


def shrinking(report: Report, entry: Entry) -> str | None:
    """The command that makes a test of it, if the fault is the backend's."""
    if entry.error:
        is_backends = entry.memories is None
    else:
        causes = {cause(entry, metric) for metric in (report.headline, "judge")}
        excused = {None, DISPUTED, NOT_DECLINED}
        if report.settings.answerer != "agent":
            excused |= {BY_AMOUNT_FOUND["all"], BY_AMOUNT_FOUND[None]}
        is_backends = bool(causes - excused)
    return shrink_command(report.run, entry.id) if is_backends and report.settings.backend else None


def shrink_command(run: str, question: str) -> str:
    return shlex.join(["locomo", "shrink", run, question])


def missed_evidence(report: Report, entry: Entry) -> list[str]:
    """What the baseline still found comes first."""
    lost = report.baseline.lost_evidence.get(entry.id, []) if report.baseline else []
    turns = dict.fromkeys([*lost, *filter(misses(entry).__contains__, entry.evidence)])
    return [_evidence(report, entry, turn) for turn in turns]


def misses(entry: Entry) -> dict[str, str]:
    """How each turn of evidence failed to come back."""
    ways = {"missed": entry.missed, "fact lost": entry.fact_lost, "not stored": entry.not_stored}
    return {turn: how for how, turns in ways.items() for turn in turns or ()}


def shortened(lines: Iterable[str], most: int = _CUT_AT) -> list[str]:
    return [line if len(line) <= most else f"{line[:most]}..." for line in lines]


def _answered(entry: Entry) -> list[str]:
    return answer_lines(entry.question, entry.gold, entry.answer, entry.error or entry.reason)


def _evidence(report: Report, entry: Entry, turn: str) -> str:
    text = report.turns.get(entry.conversation, {}).get(turn)
    return " ".join(filter(None, [turn, misses(entry).get(turn, "").upper(), text]))
