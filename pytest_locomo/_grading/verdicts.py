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
_SCALE_KEY = re.compile(
    r"max(?:imum)?(?:score|points|marks?)?|scoremax|outof|total|(?:score)?scale"
)
_SCORE_LINE = re.compile(
    r"^\W*(?:final )?score\W*?[:=](.*)$|\A[*`\s]*([\d.]+)[*`\s]*\Z|<score>([^<]*)</score>",
    re.I | re.M,
)
_SCORE = re.compile(r"[\s*`\"']*(\d+(?:\.\d+)?|\.\d+)[\s*`\"'.,]*")
_HALF_MARK = re.compile(r"(?<![\d.])0?\.50*(?!\d)")
_QUOTATION = re.compile(r"[\"`\u201c]([^\"`\u201c\u201d\n]*)[\"`\u201d]")


def read_verdict(text: str, answer: str = "") -> tuple[bool, str]:
    """The verdict on ``answer``, and its reason."""
    objects, around = _own_words(text, answer)
    verdicts: Verdicts = {verdict for found in objects for verdict in _verdicts(found)}
    if verdicts:
        verdicts |= prose.stated(around) - {None}
        reason = _reason(objects)
    else:
        verdicts, reason = prose.read(around), text
    if verdicts == {True} and _is_disputed(objects, around):
        verdicts.add(False)
    if verdicts not in ({True}, {False}):
        fault = "contradictory" if verdicts >= {True, False} else "unreadable"
        raise UnusableReply(f"the verdict was {fault}: {brief(text, 120)}")
    return verdicts == {True}, reason


def read_score(text: str, answer: str = "") -> tuple[float, str]:
    """The marks for one item of a rubric, which are 0, 0.5 or 1, and their reason."""
    objects, around = _own_words(text, answer)
    values = list(_scores(objects))
    reason = _reason(objects) if values else text
    values += ["".join(groups) for groups in _SCORE_LINE.findall(around) if any(groups)]
    if not values:  # A user's own prompt may ask for a verdict.
        correct, reason = read_verdict(text, answer)
        marks = [str(value) for key, value in _leaves(objects) if key != "confidence"]
        if not (correct and (_HALF_MARK.search(around) or any(map(_HALF_MARK.fullmatch, marks)))):
            return float(correct), reason
    numbers = (_SCORE.fullmatch(str(value)) for value in values)
    scores = {float(number[1]) if number else None for number in numbers}
    if scores not in ({0.0}, {0.5}, {1.0}) or _has_another_scale(objects):
        raise UnusableReply(f"the score was not one of 0, 0.5 and 1: {brief(text, 120)}")
    verdicts = prose.stated(around).union(*map(_verdicts, objects))
    if (scores == {0.0} and True in verdicts) or (
        scores == {1.0} and (False in verdicts or _is_disputed(objects, around))
    ):
        raise UnusableReply(f"the score was contradictory: {brief(text, 120)}")
    return scores.pop() or 0.0, reason


def read_relevant(text: str, count: int) -> tuple[int, ...]:
    """The places, from 0, of the memories that a model found relevant."""
    valid = {str(number): number - 1 for number in range(1, count + 1)}
    for key, numbers in _fields(split_objects(text)[0]):
        if key == "relevant" and type(numbers) is list and set(map(str, numbers)) <= valid.keys():
            return tuple(sorted({valid[str(number)] for number in numbers}))
    raise UnusableReply(f"the list of relevant memories was unreadable: {brief(text, 120)}")


def _own_words(text: str, answer: str) -> tuple[list[Pairs], str]:
    """The reply's objects and prose, without any approval that it repeats from the answer."""
    objects, around = split_objects(text)
    judged = _squeezed(answer)

    def unless_repeated(quotation: re.Match[str]) -> str:
        words = _squeezed(quotation[1])
        return "..." if "correct" in words and words in judged else quotation[0]

    own = [
        found
        for found in objects
        if not (_spelt(found) in judged and (True in _verdicts(found) or any(_scores([found]))))
    ]
    return own, _QUOTATION.sub(unless_repeated, around)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\"'\\]", "", text.lower())


def _spelt(value: Any) -> str:
    if isinstance(value, Pairs):
        return "{" + ",".join(f"{_squeezed(key)}:{_spelt(inner)}" for key, inner in value) + "}"
    return _squeezed(str(value))


def _is_disputed(objects: list[Pairs], around: str) -> bool:
    """Whether something that is no verdict by itself speaks against an approval."""
    # Without a field that names the verdict, any other might be it.
    named = any(_VERDICT_KEY.fullmatch(key) for key, _ in _fields(objects))
    for key, value in _leaves(objects):
        may_name_it = _LOOSE_KEY.fullmatch(key) or _VERDICT_KEY.fullmatch(key) or key == "answer"
        if prose.is_rejection(str(value)) and not (named and "answer" in key):
            return True
        if may_name_it and key != "answer" and prose.disputes(str(value)):
            return True
        if may_name_it and not named and prose.plain_value(str(value)) is False:
            return True
    return prose.disputes(around)


def _has_another_scale(objects: list[Pairs]) -> bool:
    """As in {"score": 1, "max_score": 5}, where 1 is no full mark."""
    scales = (str(value) for key, value in _leaves(objects) if _SCALE_KEY.fullmatch(key))
    return any(float(top) > 1 for scale in scales for top in re.findall(r"\d+(?:\.\d+)?", scale))


def _scores(objects: list[Pairs]) -> Iterator[Any]:
    for key, value in _fields(objects):
        if _SCORE_KEY.fullmatch(key):
            yield value
        elif isinstance(value, Pairs) and (
            _VERDICT_KEY.fullmatch(key) or _LOOSE_KEY.fullmatch(key)
        ):
            yield from _scores([value])


def _leaves(objects: list[Pairs]) -> Iterator[tuple[str, Any]]:
    """The fields at every depth, but for reasons."""
    for key, value in _fields(objects):
        if _REASON_KEY.fullmatch(key):
            continue
        if isinstance(value, Pairs):
            yield from _leaves([value])
        else:
            yield key, value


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
        elif (
            (names_verdict or may_name_it)
            and str(value) in ("1", "1.0")
            and _has_another_scale([found])
        ):
            yield None
        elif names_verdict:
            yield from prose.value(value) if isinstance(value, str) else {plain}
        elif _INVERTED_KEY.fullmatch(key) and plain:
            yield False
        # Beside other fields, "answer" may repeat the answer that is being judged.
        elif plain is not None and (may_name_it or (key == "answer" and len(fields) == 1)):
            yield plain
