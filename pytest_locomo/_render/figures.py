"""Numbers, lists, names and answers as people read them. Workers import it, so it stays light."""

import re
from collections.abc import Sequence

from more_itertools import longest_common_prefix

_LISTED = 5
# A word or a number, with the separators after it.
# A short number stays with its word, as in "window-2", since alone it would mean nothing.
_NAME_PART = re.compile(r"(?:[^\s/:_.-]|(?<=\d)\.(?=\d)|(?<=\D)-(?=\d{1,4}\b))+[\s/:_.-]*|.")


def number(value: float | None, form: str = ".4f", missing: str = "-") -> str:
    return missing if value is None else format(value, form)


def percent(share: float | None, digits: int = 1, sign: str = "") -> str:
    """Without the percent sign, which a table leaves out."""
    return "-" if share is None else f"{100 * share:{sign}z.{digits}f}"


def interval(ends: tuple[float, float] | None, digits: int = 1, sign: str = "") -> str:
    return " to ".join(percent(end, digits, sign) for end in ends) if ends else "-"


def dollars(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"


def short_commit(commit: str | None) -> str:
    """A plus stands for changes that were not committed."""
    if not commit:
        return "-"
    return f"{commit[:7]}+" if commit.endswith("-dirty") else commit[:7]


def some(items: Sequence[str], most: int = _LISTED) -> str:
    """As "a, b and c", or "a, b and 7 more"."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."


def short_names(names: Sequence[str], width: int) -> list[str]:
    """Long names, cut down to what tells them apart, and numbered if nothing does."""
    long = [name for name in names if len(name) > width]
    cut = [_elide(_own_parts(name, long), width) if name in long else name for name in names]
    if len(set(cut)) == len(cut):
        return cut
    return [_elide(f"{place}. {name}", width) for place, name in enumerate(cut, 1)]


def _own_parts(name: str, names: Sequence[str]) -> str:
    """Without the words that all similar names share or, if there are none, their common start."""
    alike = [other for other in names if other[:3] == name[:3]]
    if len(alike) < 2:
        return name
    common = set.intersection(*(set(_NAME_PART.findall(other)) for other in alike))
    kept = "".join("…" if part in common else part for part in _NAME_PART.findall(name))
    if kept == name:
        kept = f"…{name.removeprefix(''.join(longest_common_prefix(alike)))}"
    return re.sub(r"[\s/:_.-]*…+", "…", kept) if kept.strip("…") else name


def _elide(name: str, width: int) -> str:
    head = (width - 1) // 2
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"


def answer_lines(question: str, gold: str | None, answer: str | None, why: str | None) -> list[str]:
    reason, *story = (why or "-").split("\n")
    return [
        f"question: {question}",
        f"gold:     {gold or '(none: decline, or correct the premise)'}",
        f"answer:   {'-' if answer is None else answer}",
        f"reason:   {reason}",
        *(f"          {line}" for line in story if line.strip()),
    ]
