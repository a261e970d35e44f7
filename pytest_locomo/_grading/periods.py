"""Finding the dates and periods that a text names, so that answers can be compared by them."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

from .language import WEEKDAYS, normalise, with_digits

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SEASONS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_PARTS = {
    **dict.fromkeys(("early", "beginning", "start"), (1, 12)),
    **dict.fromkeys(("mid", "middle"), (10, 21)),
    **dict.fromkeys(("late", "end"), (20, 31)),
    "first week": (1, 7),
    "second week": (7, 14),
    "third week": (14, 21),
    "last week": (22, 31),
    "first weekend": (1, 8),
    "last weekend": (22, 31),
}
_ANY_YEAR = 2000  # A leap year, so that 29 February parses.

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
_DAYS = (
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
    r"(?:\s*(?:[-\u2013]|to|and)\s*(?P<until>\d\d?)(?:st|nd|rd|th)?)?(?!\d)"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_THEN_YEAR = rf"(?:[\s,(]*(?:of\s+)?{_YEAR})"
_PART = rf"(?:(?P<part>{'|'.join(sorted(_PARTS, key=len, reverse=True))})[\s-]+(?:of\s+)?)?"
_UNTIL = r"(?:[-\u2013\u2014]|to|until|till|through)"
# The most exact form is tried first. What it matches is overwritten with \0, so that no later form
# reads a part of it again.
_FORMS = [
    re.compile(rf"\b{form}")
    for form in (
        rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
        rf"(?P<day>\d\d?)[./](?P<month>\d\d?)[./]{_YEAR}",
        rf"{_DAYS}\s*(?:of\s+)?{_MONTH}{_THEN_YEAR}?",
        rf"{_MONTH}\s*(?:the\s+)?{_DAYS}{_THEN_YEAR}?",
        rf"{_PART}{_MONTH}{_THEN_YEAR}",
        rf"(?P<season>{'|'.join(_SEASONS)}){_THEN_YEAR}",
        rf"{_PART}(?!may\b|mar\b){_MONTH}",
        # Alone, "may" is a verb. At one end of a range it is the month.
        rf"(?P<month>may)(?= ?(?:{_UNTIL}|and) ?\0)",
        r"(?<=\0 to )(?P<month>may)\b",
        _YEAR,
    )
]
_ANY_DATE = re.compile(rf"\d{{4}}|\b(?=[adfjmnos]){_MONTH}")
_OFFSET = re.compile(
    r"(?:\b(?P<count>\d{1,3}|few|couple of|several)\s+)?"
    rf"\b(?P<unit>{'|'.join(WEEKDAYS)}|weekend|day|week|month|year)s?\s+"
    r"(?P<way>before|prior to|preceding|after|following|of)\s+(?:the\s+)?$"
)


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date
    has_year: bool = True

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def overlaps(self, gold: "Period") -> bool:
        if self.has_year and gold.has_year:
            return self.first <= gold.last and gold.first <= self.last
        # Any year will do, and either period may run across New Year.
        years = range(gold.first.year - 1, gold.last.year + 1)
        moved = (self.starting_in(year) for year in years)
        return any(each.first <= gold.last and gold.first <= each.last for each in moved)

    def starting_in(self, year: int) -> "Period":
        shift = date(year, self.first.month, 1) - self.first.replace(day=1)
        return Period(self.first + shift, self.last + shift, self.has_year)


def periods_of(time: datetime | str) -> list[Period]:
    """The day of a time, or the periods that a text names."""
    return find_periods(time)[0] if isinstance(time, str) else [Period(time.date(), time.date())]


@lru_cache(maxsize=256)  # Many memories have the same heading or time.
def find_periods(text: str) -> tuple[list[Period], str]:
    """The periods, and the text without them."""
    rest = with_digits(normalise(text))
    if not _ANY_DATE.search(rest):
        return [], rest
    found: list[tuple[int, int, Period]] = []
    for form in _FORMS:
        for match in form.finditer(rest):
            if period := _period(match.groupdict()):
                start, end = match.span()
                if offset := _OFFSET.search(rest, max(start - 40, 0), start):
                    start, period = offset.start(), _shifted(period, offset)
                found.append((start, end, period))
                rest = rest[:start] + "\0" * (end - start) + rest[end:]
    return _with_ranges(sorted(found, key=lambda item: item[0]), rest), rest.replace("\0", " ")


def _period(parts: dict[str, str | None]) -> Period | None:
    year = int(parts.get("year") or _ANY_YEAR)
    if season := parts.get("season"):
        first = date(year, _SEASONS[season], 1)
        return Period(first, first + timedelta(days=91))
    if not (name := parts.get("month")):
        return Period(date(year, 1, 1), date(year, 12, 31))
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    start, end = _PARTS.get(parts.get("part") or "", (1, 31))
    if day := parts.get("day"):
        start, end = int(day), int(parts.get("until") or day)
        if month > 12:  # Written month first.
            month, start, end = start, month, month
    try:
        last = date(year, month, min(max(start, end), monthrange(year, month)[1]))
        return Period(date(year, month, start), last, bool(parts.get("year")))
    except ValueError:
        return None


def _shifted(anchor: Period, offset: re.Match[str]) -> Period:
    """The period that "the Friday before", "two weeks after" or "the weekend of" a date means."""
    unit, way, count = offset["unit"], offset["way"], offset["count"] or "1"
    if way == "of":
        margin = timedelta(days={"week": 6, "weekend": 2}.get(unit, 0))
        return Period(anchor.first - margin / 2, anchor.last + margin, anchor.has_year)
    step = 1 if way in ("after", "following") else -1
    origin = anchor.last if step > 0 else anchor.first
    fewest, most = (int(count), int(count)) if count.isdigit() else (2, 5)
    if unit in WEEKDAYS or unit == "weekend":
        weekday = WEEKDAYS.index(unit) if unit in WEEKDAYS else 5 if step > 0 else 6
        near = ((weekday - origin.weekday()) * step % 7 or 7) + 7 * (fewest - 1)
        far = near + (unit == "weekend") + 7 * (most - fewest)
    else:
        length = _UNIT_DAYS[unit]
        near, far = length * (fewest - 1) + 1, length * most + length // 2
    ends = sorted(origin + timedelta(days=step * days) for days in (near, far))
    return Period(ends[0], ends[1], anchor.has_year)


def _with_ranges(found: list[tuple[int, int, Period]], text: str) -> list[Period]:
    """Join "between A and B" and "A to B" into one period."""
    periods: list[Period] = []
    previous_start = previous_end = 0
    for start, end, period in found:
        link = text[previous_end:start].strip(" ,")
        between = link == "and" and text[:previous_start].rstrip().endswith("between")
        if periods and (between or re.fullmatch(_UNTIL, link)):
            period = _range(periods.pop(), period)
        periods.append(period)
        previous_start, previous_end = start, end
    return periods


def _range(opening: Period, closing: Period) -> Period:
    """An end without a year takes it from the other, as in "28 December to 3 January 2023"."""
    new_years = 1 if opening.first.month > closing.last.month else 0
    if not closing.has_year:
        closing = closing.starting_in(opening.first.year + new_years)
    elif not opening.has_year:
        opening = opening.starting_in(closing.first.year - new_years)
    first, last = min(opening.first, closing.first), max(opening.first, closing.last)
    return Period(first, last, opening.has_year or closing.has_year)
