"""Words each gate's outcome for people. The report's own ``detail`` has the p-values."""

from collections.abc import Iterator

from .._analysis.checks import BaselineCheck, CeilingCheck, DropTest, FloorCheck, GateCheck
from .._analysis.metrics import SOURCED_METRICS
from .._analysis.report import Report
from .._analysis.scores import LEAKS, MEASURES, OVERALL, Entry
from .._text import brief, counted
from .figures import percent, sentence, some
from .outline import Block, metric_title

_CHANGES_NAMED = 2


def blocks(report: Report) -> list[Block]:
    """Failed gates come last, beside the questions that they lost."""
    checks = sorted(report.gates, key=lambda check: not check.passed)
    passing = "warn" if report.subset else "good"
    return [Block(lines=[line(c, report)], tone=passing if c.passed else "bad") for c in checks]


def line(check: GateCheck, report: Report) -> str:
    opening = f"Gate {'passed' if check.passed else 'failed'}:"
    remarks = f" ({'; '.join(check.remarks)})" if check.remarks else ""
    match check:
        case GateCheck(obstacle=str(obstacle)):
            return f"{opening} {check.gate} cannot pass: {obstacle}."
        case FloorCheck(value=float(value)):
            # More digits where a failing score would round up to its limit.
            limit = 100 * check.minimum
            digits = 1 if check.passed or round(100 * value, 1) < limit else 3
            figure = f"{_subject(report, check.scope, check.metric)} {percent(value, digits)}%"
            verb = "at least" if check.passed else "under"
            return f"{opening} {figure} is {verb} {limit:g}%{remarks}."
        case CeilingCheck(value=float(value)) if check.measure == LEAKS:
            allowed = f"at most {check.maximum:,.10g}" if check.maximum else "none"
            return f"{opening} {counted(int(value), 'leak')}, with {allowed} allowed{remarks}."
        case CeilingCheck(value=float(value)):
            unit = " s" if check.measure.endswith("_seconds") else ""
            value = round(value, 4 if value < 10 else 1)
            figure = f"{check.statistic} {MEASURES[check.measure].label} {value:,.10g}{unit}"
            verb = "at most" if check.passed else "over"
            return f"{opening} {figure} is {verb} {check.maximum:,.10g}{unit}{remarks}."
        case BaselineCheck():
            return " ".join([opening, *_against_baseline(check, report)])
    return f"{opening} {check.gate} ({check.detail})."


def lead_test(report: Report) -> DropTest | None:
    """Of the tests against the baseline, the one that a summary reports."""
    tests = [t for check in report.gates if isinstance(check, BaselineCheck) for t in check.tests]
    return min(tests, key=_precedence, default=None)


def _precedence(test: DropTest) -> tuple[bool, bool]:
    """Failed tests sort first. Among equals, one where forbidden text newly came back leads."""
    return test.passed, not (test.metric == "clean" and test.gated_lost)


def compared_metric(report: Report) -> str:
    """The metric on which questions are said to be lost or won since the baseline."""
    return test.metric if (test := lead_test(report)) else "judge"


def lost_questions(report: Report) -> list[Entry]:
    """The questions that fell since the baseline, in the tested scope, lowest score first."""
    metric, test = compared_metric(report), lead_test(report)
    scope = test.scope if test and not test.passed else OVERALL
    flips = report.baseline.flips(metric) if report.baseline else {}
    lost = [
        entry
        for entry in report.questions
        if flips.get(entry.id) == "lost"
        and (report.counts(entry.category, metric) if scope == OVERALL else entry.category == scope)
    ]
    return sorted(lost, key=lambda entry: entry.value(metric) or 0)


def loss_words(metric: str) -> tuple[str, str]:
    """What is said of the questions on which this metric fell, and of those where it rose."""
    is_of_search = metric in (*SOURCED_METRICS, "coverage")
    return ("lost evidence", "gained") if is_of_search else ("got worse", "got better")


def _subject(report: Report, scope: str, metric: str) -> str:
    title = metric_title(report, metric)
    return title if scope == OVERALL else f"{scope} {title}"


def _against_baseline(check: BaselineCheck, report: Report) -> Iterator[str]:
    test, *others = sorted(check.tests, key=_precedence)
    subject, points = _subject(report, test.scope, test.metric), percent(abs(test.difference))
    worse, better = loss_words(test.metric)
    lost = counted(test.lost, "question") if test.lost else "no question"
    counts = "; ".join([f"{lost} {worse}, {test.won or 'none'} {better}", *check.remarks])
    if check.unclean:
        new = f"{counted(len(check.unclean), 'new question')} ({some(check.unclean, 2)})"
        yield f"something forbidden came back on {new}."
        if test.passed:
            return
    if not test.count:
        yield f"{'; '.join([str(test.obstacle), *check.remarks])}."
    elif test.difference:
        verb = "fell" if test.difference < 0 else "rose"
        chance = ", which chance could explain" if test.passed and test.difference < 0 else ""
        limit = f", past the allowed {100 * (check.max_drop or 0):g}" if test.too_far else ""
        yield f"{subject} {verb} {points} points from {check.run}{chance}{limit} ({counts})."
        if test.obstacle:
            yield sentence(test.obstacle)
    else:
        yield f"{subject} is as in {check.run} ({counts})."
    if not check.passed:
        yield from _elsewhere(report, test, [own for own in others if not own.passed])
    for name, before, now in check.differences[:_CHANGES_NAMED]:
        change = f"was {brief(before, 40)}, and is {brief(now or '', 40)}" if before else "changed"
        called = "this plugin" if name == "pytest_locomo" else name.removeprefix("backend_options.")
        yield sentence(f"{called.replace('_', ' ')} {change}")
    if rest := check.differences[_CHANGES_NAMED:]:
        yield f"{counted(len(rest), 'more setting')} changed."


def _elsewhere(report: Report, test: DropTest, others: list[DropTest]) -> Iterator[str]:
    """Where the fall is largest, and the other tests that failed."""
    if test.gated_lost < test.lost:
        yield f"Only {test.gated_lost:,} of those count: the baseline failed the others too."
    if test.most_in:
        yield f"Most in {test.most_in}."
    # The offline judge's score follows the search, and is no finding of its own.
    others = [own for own in others if not (report.offline and own.metric == "judge")]
    if names := [_subject(report, own.scope, own.metric) for own in others]:
        yield f"It fails on {some(names, 2)} too."
