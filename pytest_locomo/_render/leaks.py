"""What a summary says of leaks, and of the other things that must not come back."""

from .._analysis.report import Report
from .._grading.inspector import FORBIDDEN, FORGOTTEN, OWN_KEY
from .._text import brief, counted, excerpt
from .outline import Block

_SUBJECTS = {
    FORGOTTEN: "A fact that its user had asked to forget",
    OWN_KEY: "A user's own key",
    FORBIDDEN: "A forbidden text",
}


def block(report: Report) -> Block:
    """The count and one example: who asked, what came back, and whose it was."""
    if not (leaked := [(entry, leak) for entry in report.questions for leak in entry.leaks or ()]):
        return Block()
    # A planted value or a forbidden text is shorter than a whole message, and plainer proof.
    entry, leak = min(leaked, key=lambda pair: " " in pair[1].text)
    example = (
        f'{entry.conversation} asked "{brief(entry.question, 80)}" and {leak.holder} came from '
        f'{leak.owner}\'s chat of {leak.day}: "{excerpt(leak.quote, leak.text, 100)}"'
    )
    searches = counted(sum(entry.leaks is not None for entry in report.questions), *_noun(report))
    count = f"Leak: {report.leaks:,} of {searches} held another user's data."
    return Block(lines=[count, example], tone="bad")


def unwanted(report: Report) -> Block:
    """Counts the forbidden texts that came back. A question with a leak counts only as a leak."""
    nouns = [f"other {noun}" if report.leaks else noun for noun in _noun(report)]
    lines = [
        f"{subject} came back in {counted(report.causes[cause], *nouns)}."
        for cause, subject in _SUBJECTS.items()
        if cause in report.causes
    ]
    return Block(lines=lines, tone="warn")


def _noun(report: Report) -> tuple[str, str]:
    is_by_system = report.settings.answerer in ("agent", "file")
    return ("answer", "answers") if is_by_system else ("search", "searches")
