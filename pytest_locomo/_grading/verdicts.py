"""Reading a judge's reply as models really write it. Anything doubtful is unusable."""

import re
from collections.abc import Iterator
from typing import Any

from .._llm.objects import Pairs, split_objects
from .._llm.protocol import UnusableReply
from .._text import brief
from . import verdict_prose as prose
from .verdict_prose import Verdicts

_VERDICT_KEY = re.compile(r"(?:final|is)?(?:label|verdict|grade|judge?ment|(?:answer)?correct)")
# These may also hold an explanation or a confidence, so only a plain value counts.
_LOOSE_KEY = re.compile(
    r"(?:final|is)?(?:result|decision|evaluation|assessment|correctness|score|outcome|status"
    r"|match(?:es)?|pass(?:ed)?|equivalent|accurate|accepted|valid)"
)
_INVERTED_KEY = re.compile(r"(?:is)?(?:wrong|incorrect)")
_REASON_KEY = re.compile(r"reason\w*|explanation|rationale|justification")
_SCORE_KEY = re.compile(r"(?:final)?score")
_SCORE_LINE = re.compile(
    r"^\W*(?:final )?score\W*?[:=](.*)$|\A[*`\s]*([\d.]+)[*`\s]*\Z", re.I | re.M
)
_SCORE = re.compile(r"[\s*`\"']*(\d+(?:\.\d+)?|\.\d+)[\s*`\"'.,]*")


def read_verdict(text: str) -> tuple[bool, str]:
    """The verdict and its reason."""
    objects, around = split_objects(text)
    verdicts: Verdicts = {verdict for found in objects for verdict in _verdicts(found)}
    if verdicts:
        verdicts |= prose.stated(around) - {None}
        reason = _reason(objects)
    else:
        verdicts, reason = prose.read(around), text
    if verdicts not in ({True}, {False}):
        fault = "contradictory" if verdicts >= {True, False} else "unreadable"
        raise UnusableReply(f"the verdict was {fault}: {brief(text, 120)}")
    return verdicts == {True}, reason


def read_score(text: str) -> tuple[float, str]:
    """The marks for one item of a rubric, which are 0, 0.5 or 1, and their reason."""
    objects, around = split_objects(text)
    values = [value for key, value in _fields(objects) if _SCORE_KEY.fullmatch(key)]
    reason = _reason(objects) if values else text
    values += ["".join(groups) for groups in _SCORE_LINE.findall(around) if any(groups)]
    if not values:  # A user's own prompt may ask for a verdict.
        correct, reason = read_verdict(text)
        return float(correct), reason
    numbers = (_SCORE.fullmatch(str(value)) for value in values)
    scores = {float(number[1]) if number else None for number in numbers}
    for score in (0.0, 0.5, 1.0):
        if scores == {score}:
            return score, reason
    raise UnusableReply(f"the score was not one of 0, 0.5 and 1: {brief(text, 120)}")


def read_relevant(text: str, count: int) -> tuple[int, ...]:
    """The places, from 0, of the memories that a model found relevant."""
    valid = {str(number): number - 1 for number in range(1, count + 1)}
    for key, numbers in _fields(split_objects(text)[0]):
        if key == "relevant" and type(numbers) is list and set(map(str, numbers)) <= valid.keys():
            return tuple(sorted({valid[str(number)] for number in numbers}))
    raise UnusableReply(f"the list of relevant memories was unreadable: {brief(text, 120)}")


def _fields(objects: list[Pairs]) -> Iterator[tuple[str, Any]]:
    """With keys in one spelling, so that ``is_correct`` and ``isCorrect`` are the same."""
    for found in objects:
        for key, value in found:
            yield re.sub(r"[\W_]", "", key.lower()), value


def _reason(objects: list[Pairs]) -> str:
    return next((str(value) for key, value in _fields(objects) if _REASON_KEY.fullmatch(key)), "")


def _verdicts(found: Pairs) -> Iterator[bool | None]:
    fields = [(key, value) for key, value in _fields([found]) if not _REASON_KEY.fullmatch(key)]
    for key, value in fields:
        names_verdict, may_name_it = _VERDICT_KEY.fullmatch(key), _LOOSE_KEY.fullmatch(key)
        plain = prose.plain_value(str(value))
        if isinstance(value, Pairs):
            # Other nested objects judge a part, as in {"year": {"correct": true}}.
            if names_verdict or may_name_it:
                yield from _verdicts(value)
        elif names_verdict:
            yield from prose.value(value) if isinstance(value, str) else {plain}
        elif _INVERTED_KEY.fullmatch(key) and plain:
            yield False
        # Beside other fields, "answer" may repeat the answer that is being judged.
        elif plain is not None and (may_name_it or (key == "answer" and len(fields) == 1)):
            yield plain
