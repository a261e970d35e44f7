"""Session times as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

_LOCOMO = "%I:%M %p on %d %B, %Y"
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(?: \(\w+\))?[ T](\d\d:\d\d\S*)")
_DIGITS_ALONE = re.compile(
    r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])(?:[0-5]\d){0,2})"
    r"(?:\.0)?"
)
_SHORT_YEAR = re.compile(r"(?<![\d:])\d\d[-/. ]\d\d?[-/. ]\d\d(?![\d:])|^\d{6}(?!\d)")
_ALL_NUMBERS = re.compile(
    r"(?P<before>\D*(?:\d\d?:[\d:]+\D+)?)(?P<date>\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d))(?![\d:])"
)
"""A date such as 05/02/2024, which does not show by itself which number is the day."""
_ORDERS = ("dmy", "mdy", "ymd")
_REMEDY = "Write it like 2023-05-08 13:56"
_EAST_ASIAN_DATE = re.compile(r"(\d{4})\s*[年년]\s*(\d\d?)\s*[月월]\s*(\d\d?)\s*[日号일]")
_EAST_ASIAN_CLOCK = re.compile(
    r"(\d\d?)\s*[时時点시](?:\s*(\d\d?)\s*[分분]?)?(?:\s*(\d\d?)\s*[秒초])?"
)
_EAST_ASIAN_WEEKDAY = re.compile(r"\(\w\)|(?:星期|周|週)[一二三四五六日天]|\w曜日|\w요일")
_EAST_ASIAN_HALVES = {"上午|早上|午前|오전": "am", "下午|晚上|午後|오후": "pm"}


def parse_time(value: object) -> datetime:
    """The wall-clock time, without a zone. Raises ValueError rather than guess."""
    return parse_moment(value).replace(tzinfo=None)


def needs_order(value: object) -> bool:
    return isinstance(value, str) and bool(_ALL_NUMBERS.match(value))


def date_order(column: Iterable[object]) -> str | None:
    """The one order of day, month and year that fits all of a column's dates, if there is one."""
    found = (_ALL_NUMBERS.match(value) for value in column if isinstance(value, str))
    fits = {
        frozenset(order for order in _ORDERS if _in_order(numbers, order))
        for numbers in {match["date"] for match in found if match}
    }
    # A value that is no date in any order gets an error of its own, so it is not counted here.
    orders = set(_ORDERS).intersection(*filter(None, fits))
    return orders.pop() if len(orders) == 1 else None


@lru_cache(maxsize=4096)
def _in_order(numbers: str, order: str) -> date | None:
    parts = dict(zip(order, re.findall(r"\d+", numbers), strict=True))
    year = "%Y" if len(parts["y"]) == 4 else "%y"
    with suppress(ValueError):
        return datetime.strptime("{y} {m} {d}".format(**parts), f"{year} %m %d").date()
    return None


def parse_moment(value: object, order: str | None = None) -> datetime:
    """With its zone, or UTC where none is given, so that moments can be put in order.

    ``order`` is the ``date_order`` of the value's column.
    """
    text = str(value).strip()
    if order and (match := _ALL_NUMBERS.match(text)) and (day := _in_order(match["date"], order)):
        text = f"{match['before']}{day}{text[match.end() :]}"
    if digits := _DIGITS_ALONE.fullmatch(text):
        if len(digits[1]) == len("2024050813"):
            raise ValueError(f"{text!r} can be read as Unix time or as a date and hour. {_REMEDY}")
        value = text = digits[1]
    elif re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
        value = float(text)
    if isinstance(value, int | float) and (1e8 < value < 1e10 or 1e11 < value < 1e13):
        return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    moment = _parse(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@lru_cache(maxsize=4096)
def _parse(text: str) -> datetime:
    # Most dates have one of these two forms, and dateutil takes a hundred times as long.
    with suppress(ValueError):
        if match := _YEAR_FIRST.fullmatch(text):
            return datetime.fromisoformat("{}-{}-{} {}".format(*match.groups()))
        return datetime.strptime(text, _LOCOMO)

    from dateutil import parser

    plain = _western(text)
    year_first = bool(re.search(r"\b\d{4}[-/.]\d", plain) or re.match(r"\d{8}", plain))
    try:
        # dateutil guesses in silence. If other defaults or orders change the result, it guessed.
        first = parser.parse(plain, default=datetime(2000, 1, 1), tzinfos=_offset)
        padded = parser.parse(plain, default=datetime(2004, 3, 3), tzinfos=_offset)
        swapped = parser.parse(plain, dayfirst=not year_first, tzinfos=_offset)
        reordered = parser.parse(plain, yearfirst=True, tzinfos=_offset)
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:80]!r} is not a date. {_REMEDY}") from None
    if first != padded:
        raise ValueError(f"{text!r} lacks its day, month or year. {_REMEDY}")
    if first != reordered and _SHORT_YEAR.search(plain):
        raise ValueError(f"{text!r} can be read year first or year last. {_REMEDY}")
    if first != swapped:
        raise ValueError(f"{text!r} can be read day first or month first. {_REMEDY}")
    return first


def _offset(name: str | None, seconds: int | None) -> int:
    """A zone's name, such as CST, can mean several offsets, so only a stated one counts."""
    return seconds if seconds and abs(seconds) < 24 * 3600 else 0


def _western(text: str) -> str:
    """A Chinese, Japanese or Korean date, such as 2024年5月8日 13点, as dateutil reads it."""
    text, found = _EAST_ASIAN_DATE.subn(r"\1-\2-\3 ", unicodedata.normalize("NFKC", text))
    if not found:
        return text
    text = _EAST_ASIAN_WEEKDAY.sub("", text)
    text = _EAST_ASIAN_CLOCK.sub(lambda match: ":".join(match.groups("00")), text)
    for words, half in _EAST_ASIAN_HALVES.items():
        text = re.sub(rf"(?:{words})\s*([\d:]+)", rf" \1 {half}", text)
    return text
