"""Session times as people write them."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_LOCOMO = "%I:%M %p on %d %B, %Y"


def parse_time(value: object) -> datetime:
    """The wall-clock time, without a zone. Raises ValueError rather than guess."""
    if isinstance(value, int | float) and 1e8 < value < 1e13:
        seconds = value / 1000 if value > 1e11 else value
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
    return _parse(str(value).strip())


@lru_cache(maxsize=4096)
def _parse(text: str) -> datetime:
    try:
        return datetime.strptime(text, _LOCOMO)
    except ValueError:
        pass

    from dateutil import parser

    remedy = "Write it like 2023-05-08 13:56"
    year_first = bool(re.search(r"\b\d{4}[-/.]\d", text) or re.match(r"\d{8}", text))
    try:
        # Two readings that differ show that a part is missing, or that the order is a guess.
        first = parser.parse(text, default=datetime(2000, 1, 1), ignoretz=True)
        padded = parser.parse(text, default=datetime(2004, 3, 3), ignoretz=True)
        swapped = parser.parse(text, dayfirst=not year_first, ignoretz=True)
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:80]!r} is not a date. {remedy}") from None
    if first != padded:
        raise ValueError(f"{text!r} lacks its day, month or year. {remedy}")
    if first != swapped:
        raise ValueError(f"{text!r} can be read day first or month first. {remedy}")
    return first
