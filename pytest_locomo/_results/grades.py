"""Verdicts and part marks, as result files spell them."""

import re
from statistics import fmean

from .._inputs.nodes import clean
from .._inputs.rows import field_name

_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "correct", "right", "pass", "passed"), 1.0),
    **dict.fromkeys(("false", "no", "n", "incorrect", "wrong", "fail", "failed"), 0.0),
    **dict.fromkeys(("partial", "partially correct", "partly correct", "half"), 0.5),
}
_UNDECIDED = ("", "null", "none", "nan", "n/a", "na", "-", "error", "skipped", "unknown")
_VOTER = re.compile(
    r"(?:(?:llm_?)?(?:judge?(?:ment)?|vote|verdict|grader?|rater|run|trial|round|attempt)_?)?"
    r"(?:\d+|[a-z])|(?:\w+/)?(?:gpt|o\d|claude|gemini|llama|qwen|mistral|deepseek)[\w.:]*"
)


def as_text(value: object) -> str:
    parts = value if isinstance(value, list) else [] if value is None else [value]
    return clean(", ".join(map(str, parts)))


def read_grades(value: object) -> tuple[float, ...]:
    """A mark for each time that the answer was judged. ValueError holds a value that is none."""
    # An object is a set of votes only if its keys name judges, unlike "confidence" or "weight".
    if isinstance(value, dict) and not all(_VOTER.fullmatch(field_name(key)) for key in value):
        raise ValueError(f"{{{', '.join(value)}}}")
    values = list(value.values()) if isinstance(value, dict) else value
    words = (as_text(each).lower() for each in (values if isinstance(values, list) else [values]))
    return tuple(_grade(word) for word in words if word not in _UNDECIDED)


def _grade(word: str) -> float:
    if (plain := re.sub(r"[\s_-]+", " ", word).strip(" .")) in _WORDS:
        return _WORDS[plain]
    if number := re.fullmatch(r"(\d*[.,]?\d+(?:e[-+]?\d{1,3})?)\s*(%?)", word):
        grade = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if grade <= 1:
            return grade
    raise ValueError(word)


def combined(grades: tuple[float, ...]) -> float | None:
    """The majority of verdicts, of which a tie is none, or else the mean of part marks."""
    if any(0 < grade < 1 for grade in grades):
        return fmean(grades)
    lead = 2 * sum(grades) - len(grades)
    return float(lead > 0) if lead else None
