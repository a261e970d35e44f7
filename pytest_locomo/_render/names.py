"""Long names of systems, cut down to what tells them apart."""

import re
from collections.abc import Sequence
from itertools import takewhile

_PART = re.compile(r"(?:[^\s/:_.-]|(?<=\d)\.(?=\d))+[\s/:_.-]*|.")


def short_names(names: Sequence[str], width: int) -> list[str]:
    """Each name within this width. Names that would come out equal are numbered."""
    long = [name for name in names if len(name) > width]
    cut = [
        _elide(_own_parts(name, [other for other in long if other[:3] == name[:3]]), width)
        if name in long
        else name
        for name in names
    ]
    if len(set(cut)) == len(cut):
        return cut
    return [_elide(f"{place}. {name}", width) for place, name in enumerate(cut, 1)]


def _own_parts(name: str, alike: Sequence[str]) -> str:
    """Leave out the words that all these names share. If there are none, their common start."""
    if len(alike) < 2:
        return name
    common = set.intersection(*(set(_PART.findall(other)) for other in alike))
    kept = "".join("…" if part in common else part for part in _PART.findall(name))
    if kept == name:
        start = takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False))
        kept = f"…{name[len(list(start)) :]}"
    return re.sub(r"[\s/:_.-]*…+", "…", kept) if kept.strip("…") else name


def _elide(name: str, width: int) -> str:
    head = (width - 1) // 2
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"
