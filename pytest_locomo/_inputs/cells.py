"""A spreadsheet's cell as it was typed. The file holds 15% as 0.15, and a format beside it."""

import re
from datetime import datetime, time

# Quoted or escaped text, a currency as in [$€-407], a colour or padding, and then any character.
_PART = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
_DIGITS = re.compile(r"([#0?,]*)(?:\.([#0?]*))?")


def as_typed(value: object, number_format: str) -> str:
    if isinstance(value, datetime):
        return _date(value, _split(number_format)[1].lower())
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
    if "m" in codes and "d" not in codes:
        return f"{moment:%B %Y}"
    if "m" in codes and "y" not in codes:
        return f"{moment.day} {moment:%B}"
    return moment.date().isoformat()


def _number(value: float, before: str, codes: str, after: str) -> str:
    """It is never rounded, since a cell may show less than was typed."""
    if codes.endswith("%"):
        return f"{value * 100:.15g}%"
    text = f"{abs(value):.15g}"
    if "e" in text or not (digits := _DIGITS.fullmatch(codes)):
        return f"{value:.15g}"
    whole, _, fraction = text.partition(".")
    if fraction:
        fraction = "." + fraction.ljust((digits[2] or "").count("0"), "0")
    sign = "-" * (value < 0)
    return f"{sign}{before}{whole.zfill(digits[1].count('0'))}{fraction}{after}".strip()
