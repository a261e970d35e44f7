"""Reading a judge's reply, which must be a JSON object or a bare label.

Prose is never interpreted: "If it said Oslo, it is CORRECT. It says Paris." approves nothing.
"""

import re
from contextlib import suppress
from typing import Any

from .._llm.protocol import UnusableReply
from .._llm.replies import split_objects
from .._text import well_formed

_LABELS = {
    **dict.fromkeys(("correct", "yes", "true"), 1.0),
    **dict.fromkeys(("wrong", "incorrect", "no", "false"), 0.0),
}
_MARKS = {"0": 0.0, "0.0": 0.0, "0.5": 0.5, ".5": 0.5, "1": 1.0, "1.0": 1.0}
_LABEL_KEYS = (
    *("label", "verdict", "correct", "iscorrect"),
    *("grade", "judgment", "judgement", "result"),
)
_REASON_KEYS = ("reason", "reasoning", "explanation", "rationale", "justification")
_FENCE = re.compile(r"```(?:json)?", re.I)
_DECORATION = " \t\r\n*_`\"'.![]"


def read_verdict(text: str) -> bool:
    fields = _fields(text)
    values = [value for key, value in fields if key in _LABEL_KEYS] if fields else [text]
    return _agreed([_LABELS.get(_bare(value)) for value in values]) == 1


def read_score(text: str) -> float:
    """The mark for one item of a rubric: 0, 0.5 or 1. A user's own prompt may ask for a label."""
    fields = _fields(text)
    # Any further field, such as "max_score", may change what the score means.
    if any(key not in ("score", *_LABEL_KEYS, *_REASON_KEYS) for key, _ in fields):
        raise UnusableReply
    values = [value for key, value in fields if key not in _REASON_KEYS] if fields else [text]
    return _agreed([(_MARKS | _LABELS).get(_bare(value)) for value in values])


def read_reason(text: str) -> str:
    """The reason that the JSON gives, or else the whole reply."""
    fields = _fields(text)
    reasons = (str(value) for key, value in fields if key in _REASON_KEYS)
    return well_formed(next(reasons, "" if fields else text))


def read_relevant(text: str, count: int) -> tuple[int, ...]:
    """The places, from 0, of the memories that a model found relevant."""
    valid = {str(number): number - 1 for number in range(1, count + 1)}
    for key, numbers in _fields(text):
        if key == "relevant" and type(numbers) is list and set(map(str, numbers)) <= valid.keys():
            return tuple(sorted({valid[str(number)] for number in numbers}))
    raise UnusableReply


def _fields(text: str) -> list[tuple[str, Any]]:
    """The fields of a reply that is one JSON object and no more, with keys in one spelling."""
    with suppress(UnusableReply):
        objects, around = split_objects(text)
        if len(objects) == 1 and not _FENCE.sub("", around).strip():
            return [(re.sub(r"[\W_]", "", key.lower()), value) for key, value in objects[0]]
    return []


def _bare(value: object) -> str:
    if isinstance(value, list):
        return ""
    return str(value).lower().rstrip(_DECORATION).lstrip(_DECORATION.replace(".", ""))


def _agreed(marks: list[float | None]) -> float:
    if len(set(marks)) != 1 or marks[0] is None:
        raise UnusableReply
    return marks[0]
