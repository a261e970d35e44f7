"""Numbers and lists, as people read them."""

from collections.abc import Sequence

_LISTED = 5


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
    return commit[:7] + "+" * commit.endswith("-dirty") if commit else "-"


def some(items: Sequence[str], most: int = _LISTED) -> str:
    """As "a, b and c", or "a, b and 7 more"."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."
