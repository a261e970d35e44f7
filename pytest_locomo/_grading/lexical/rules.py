"""Marking an answer of any kind. Rubrics, abstentions and unspaced scripts have rules here."""

import re
from dataclasses import replace
from statistics import fmean

from ..._model import Question, marking, unanswerable
from .. import unspaced
from ..language import keywords, normalise
from . import english

Mark = tuple[float, str]
"""From 0 to 1, with the reason."""

_ITEM_OPENING = re.compile(r"^(?:the )?(?:llm )?response should \w+:?", re.I)
_DESCRIBING = keywords("user would prefer responses suggestions related specifically not")
_UNSPACED_REFUSAL = re.compile(
    "不知道|不清楚|不确定|不確定|[没沒未][有]?(?:提[到及供]|说|說|记录|記錄|相关|相關)|[无無]法"
    "|[わ分]かりません|不明|情報[はが]ありません"
)
_UNSPACED_NEGATED = re.compile(r"(?:不|没|沒|并非|並非)\w*")
_CURRENCY = re.compile("[$€£¥]")
_IDLE_ZEROS = re.compile(r"(?<=\d)\.00\b|(?<=\d\.\d)0\b")
"""Zeros that do not change a price. They are kept elsewhere, since version 3.10 is not 3.1."""
_ENDS = 300  # In characters. The middle of a long text has "not sure" by chance.
_NEARLY_ALL = 0.75
_HALF = 0.5
_SOME = 0.25


def mark(question: Question, answer: str) -> Mark:
    known = marking(question)
    if unanswerable(question):
        ends = (answer[:_ENDS], answer[-_ENDS:])
        if any(map(_UNSPACED_REFUSAL.search, ends)):
            return 1, "It declines."
        if known.style == "abstain":
            # Unlike LoCoMo's, such a question has no false premise that a "never" might correct.
            declines = any(map(english.refuses, ends))
            return float(declines), "It declines." if declines else "It does not decline."
    elif not any(map(str.isalnum, answer)):
        return 0, "It is empty."
    elif known.items:
        marks = [_item(question.text, item, answer) for item in known.items]
        return fmean(marks), f"By key words, its rubric items get {listed(marks)}."
    elif known.style == "description":
        return _description(question.text, question.gold or "", answer)
    elif unspaced.found_in(question.gold or ""):
        return _unspaced(question.text, question.gold or "", answer)
    elif _CURRENCY.search(question.gold or ""):
        question = replace(question, gold=_IDLE_ZEROS.sub("", question.gold or ""))
        answer = _IDLE_ZEROS.sub("", answer)
    correct, reason = english.judge(question, answer)
    return float(correct), reason


def listed(marks: list[float]) -> str:
    return ", ".join(f"{each:g}" for each in marks)


def _item(asked: str, item: str, answer: str) -> float:
    offered = keywords(answer)
    stated = keywords(_ITEM_OPENING.sub("", item))
    wanted = stated - keywords(asked) or stated
    if not wanted or any(word[0].isdigit() for word in wanted - offered):
        return 0
    share = len(wanted & offered) / len(wanted)
    return 1 if share >= _NEARLY_ALL else 0.5 if share >= _HALF else 0


def _description(asked: str, gold: str, answer: str) -> Mark:
    """What the user wants comes first in a description, and what they do not want after it."""
    liked = re.split(r"\. ", gold)[0]
    wanted = keywords(liked) - keywords(asked) - _DESCRIBING or keywords(gold)
    found = wanted & keywords(answer)
    reason = f"It holds {len(found)} of {len(wanted)} key words of what the user would want."
    return float(len(found) > _SOME * len(wanted)), reason


def _unspaced(asked: str, gold: str, answer: str) -> Mark:
    def parts(text: str) -> set[str]:
        words = keywords(unspaced.RUN.sub(" ", text))
        return {*words, *(p for run in unspaced.RUN.findall(text) for p in unspaced.pairs(run))}

    asked, gold, said = (unspaced.composed(normalise(text)) for text in (asked, gold, answer))
    if not _UNSPACED_NEGATED.search(gold):
        said = _UNSPACED_NEGATED.sub(" ", said)
    wanted = parts(gold) - parts(asked) or parts(gold)
    found = wanted & keywords(said)
    if any(part[0].isdigit() for part in wanted - found):
        return 0, "It lacks the gold answer's number."
    reason = f"It holds {len(found)} of the gold answer's {len(wanted)} words and character pairs."
    return float(len(found) >= _NEARLY_ALL * len(wanted)), reason
