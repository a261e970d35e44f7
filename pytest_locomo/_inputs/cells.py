"""A spreadsheet's cell as it was typed. The file holds 15% as 0.15, and a format beside it."""

import re
from datetime import datetime, time
from fractions import Fraction

# Quoted or escaped text, a currency as in [$€-407], a colour or padding, and then any character.
_PART = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
_DIGITS = re.compile(r"([#0?,]*)(?:\.([#0?]*))?")


def as_typed(value: object, number_format: str) -> str:
    if isinstance(value, datetime):
        return _date(value, _split(number_format)[1].lower())
    if isinstance(value, time):
        return _time(value, number_format.lower())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value, *_split(number_format))
    return "" if value is None else str(value)


def _split(number_format: str) -> tuple[str, str, str]:
    """The format for a positive value: the text before its codes, those, and the text after."""
    before = codes = after = ""
    for part in _PART.finditer(number_format.partition(";")[0]):
        text = "".join(filter(None, part.groups()))
        if part[4] and (text.isascii() and text not in "$ "):
            codes, after = codes + after + text, ""
        elif codes:
            after += text
        else:
            before += text
    return before, codes, after


def _date(moment: datetime, codes: str) -> str:
    """A spreadsheet makes up the day of "May 2024", and the year of "7 May"."""
    if moment.time() != time():
        return str(moment)
    if codes in ("ddd", "dddd"):
        return f"{moment:%A}"
    if "m" in codes and "d" not in codes:
        return f"{moment:%B %Y}"
    if "m" in codes and "y" not in codes:
        return f"{moment.day} {moment:%B}"
    return moment.date().isoformat()


def _time(moment: time, codes: str) -> str:
    seconds = f":{moment:%S}" if moment.second else ""
    if "am/pm" not in codes:
        return f"{moment:%H:%M}{seconds}"
    minutes = f":{moment:%M}" if moment.minute or seconds else ""
    return f"{moment.hour % 12 or 12}{minutes}{seconds} {moment:%p}"


def _number(value: float, before: str, codes: str, after: str) -> str:
    """It is never rounded, since a cell may show less than was typed."""
    if codes.endswith("%"):
        return f"{value * 100:.15g}%"
    sign, size = "-" * (value < 0), abs(value)
    text = f"{int(size)}" if size % 1 == 0 else f"{size:.15g}"
    if "?/" in codes and size % 1 and (part := Fraction(size).limit_denominator(999) % 1):
        return sign + f"{int(size)} {part}".removeprefix("0 ")
    if re.fullmatch(r"0+(-0+)+", codes) and text.isdigit() and len(text) <= codes.count("0"):
        digits = iter(text.zfill(codes.count("0")))  # As in the postal code 02134-1234.
        return re.sub("0", lambda _: next(digits), codes)
    if "e" in text or not (places := _DIGITS.fullmatch(codes)):
        return sign + text
    whole, _, fraction = text.partition(".")
    if fraction or before or after:  # A bare whole number may be an id, so it gets no decimals.
        fraction = fraction.ljust((places[2] or "").count("0"), "0")
    number = ".".join(filter(None, [whole.zfill(places[1].count("0")), fraction]))
    return f"{sign}{before}{number}{after}".strip()
