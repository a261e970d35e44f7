"""Long names of systems, cut down to what tells them apart."""

import re
from collections.abc import Sequence

from more_itertools import longest_common_prefix

_PART = re.compile(r"(?:[^\s/:_.-]|(?<=\d)\.(?=\d))+[\s/:_.-]*|.")


def short_names(names: Sequence[str], width: int) -> list[str]:
    """Each name within this width. Names that would come out equal are numbered."""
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
    common = set.intersection(*(set(_PART.findall(other)) for other in alike))
    kept = "".join("…" if part in common else part for part in _PART.findall(name))
    if kept == name:
        kept = f"…{name.removeprefix(''.join(longest_common_prefix(alike)))}"
    return re.sub(r"[\s/:_.-]*…+", "…", kept) if kept.strip("…") else name


def _elide(name: str, width: int) -> str:
    head = (width - 1) // 2
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"
