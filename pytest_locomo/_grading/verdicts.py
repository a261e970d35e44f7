"""Reading a verdict as models really write it."""

import json
import re
from typing import Any

from .._llm.protocol import UnusableReply
from .._text import brief

_WORD = r"(?P<word>incorrect|correct|wrong)\b"
_NEGATION = (
    r"(?P<negation>(?:\bnot|n['\u2019]t|\bnever|\bcannot|\bneither|\bnor|\bnon|\bhardly"
    r"|\bnothing|\bfar from|\bless than|\banything but|\bno longer|\bfails? to be)"
    r"(?:[^\w.,;:!?]+\w+){0,4}?[^\w.,;:!?]+)?"
)
_HEDGE = (
    r"(?P<hedge>\b(?:part(?:ial)?ly|half|almost|nearly|somewhat|semi|whether|if|unless|might|maybe"
    r"|perhaps|may be|could be|unsure|doubt)\b[^.,;:]{0,40}?)?"
)
_MENTION = re.compile(rf"{_HEDGE}{_NEGATION}(?<![a-z]){_WORD}", re.I)
_LABELLED = re.compile(
    r"\b(?:label|verdict|grade|judge?ment)[\"'*`]*\s*(?:[:=]|\bis\b)[\s\"'*`:]*([^\n\"}.,;(]*)",
    re.I,
)
# In "the correct answer is Oslo" the word describes the gold answer, and judges nothing.
_ATTRIBUTIVE = re.compile(r"\b(?:the|no)\s+correct\s+(?=\w)", re.I)
_CHOICES = re.compile(r"\bcorrect\W*(?:or|/|\|)\W*(?:wrong|incorrect)\b", re.I)


def read_verdict(text: str) -> tuple[bool, str]:
    """The verdict and its reason. Anything doubtful is unusable, and never a guess."""
    objects = _json_objects(text)
    labels = [str(value) for found in objects for key, value in found if key.lower() == "label"]
    reasons = [str(v) for found in objects for key, v in found if key.lower().startswith("reason")]
    verdicts: set[bool | None] = set()
    for label in labels:
        verdicts |= _mentions(label) or {None}
    verdicts = verdicts or _labelled(text) or _prose(text)
    if verdicts not in ({True}, {False}):
        fault = "contradictory" if len(verdicts) > 1 else "unreadable"
        raise UnusableReply(f"the verdict was {fault}: {brief(text, 120)}")
    return verdicts == {True}, reasons[0] if reasons else "" if labels else text


def read_relevant(text: str, count: int) -> tuple[int, ...]:
    """The places, from 0, of the memories that a model found relevant."""
    for key, numbers in (pair for found in _json_objects(text) for pair in found):
        if key == "relevant" and isinstance(numbers, list):
            valid = {str(number): number - 1 for number in range(1, count + 1)}
            if all(str(number) in valid for number in numbers):
                return tuple(sorted({valid[str(number)] for number in numbers}))
    raise UnusableReply(f"the list of relevant memories was unreadable: {brief(text, 120)}")


def _json_objects(text: str) -> list[list[tuple[str, Any]]]:
    """As lists of pairs, because a dict would hide a label that is given twice."""
    decoder = json.JSONDecoder(object_pairs_hook=list, strict=False)
    objects, start = [], text.find("{")
    while start >= 0:
        try:
            found, end = decoder.raw_decode(text, start)
            objects.append(found)
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)
    return objects


def _labelled(text: str) -> set[bool | None]:
    return {verdict for label in _LABELLED.findall(text) for verdict in _mentions(label)}


def _prose(text: str) -> set[bool | None]:
    text = _ATTRIBUTIVE.sub("", _CHOICES.sub("", text.replace("_", " ")))
    # Capitals mark the label, so "a wrong spelling, but CORRECT" is no contradiction.
    shouted = {_meaning(match) for match in _MENTION.finditer(text) if match["word"].isupper()}
    return shouted or _mentions(text)


def _mentions(text: str) -> set[bool | None]:
    return {_meaning(match) for match in _MENTION.finditer(text.replace("_", " "))}


def _meaning(match: re.Match[str]) -> bool | None:
    approves = match["word"].lower() == "correct"
    wonders = re.search(r"\b(?:whether|if)\b", match["negation"] or "", re.I)
    if match["hedge"] or wonders or match.string[match.end() :].startswith("?"):
        return None
    if match["negation"]:
        return False if approves else None  # "Not wrong" stops short of correct.
    return approves
