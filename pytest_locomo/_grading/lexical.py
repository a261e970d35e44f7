"""The lexical judge, which marks an answer with no model: by refusals, dates, numbers and words.

``mark`` picks the rule for the kind of question. ``judge_fact`` is the rule for most of them.
"""

import re
from collections.abc import Set
from dataclasses import replace
from difflib import SequenceMatcher
from statistics import fmean

from .._model import Question, marking, unanswerable
from . import unspaced
from .language import keywords, normalise, stems
from .periods import Period, find_periods

VERSION = 1
"""Users' baselines hold it. Only a plainly wrong verdict may be corrected without raising it."""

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
"""The last zeros of $20.00 or $20.50. Only prices lose them: version 3.10 is not 3.1."""
_ENDS = 300
"""The characters at each end of an answer that are searched for a refusal. The middle of a long
answer may say "not sure" by chance."""
_NEARLY_ALL = 0.75
_HALF = 0.5
_SOME = 0.25
Finding = tuple[bool, str]
_LONG_ANSWER = 12  # With so many key words, an answer is not vague even if it says "various".

_REFUSAL = re.compile(
    r"\b(?:not|never) (?:\w+ly |been |be )?"
    r"(?:say|said|tell|told|mention|specif|stated?\b|provid|known?\b|clear|determin|discuss|answer"
    r"|indicat|contain|given|availab|enough (?:info|context)|have (?:\w+ )?info|sure|recall|find)"
    r"|\bno (?:\w+ ){0,2}(?:information|mention|record|evidence|detail|indication|memor|idea\b)"
    r"|\bun(?:known|clear|specified|answerable|able to)\b|\binsufficient\b|^n/a\b"
)
_CORRECTION = re.compile(
    r"^no\b(?! \w)|\b(?:did|does|was|has|is|had|were) +(?:not|no|never)\b"
    r"|\bit (?:was|is) \w+(?:,? not \w+,?)? who\b|, not \w+|\bfalse premise\b|\bnever\b"
)
_YES_NO_QUESTION = re.compile(
    r"(?:^|, )(?:is|are|was|were|do|does|did|has|have|had|would|will|could|can|should)\b"
)
_LEADING = r"^\W*(?:(?:most |very )?(?:likely|probably|presumably|possibly)\W+)?"
_YES = re.compile(_LEADING + r"(?:yes|yeah|true)\b|^\W*(?:likely|probably)\W*(?:[,;.]|$)")
_NO = re.compile(_LEADING + r"(?:no(?= *(?:[^\w ]|$))|nope|false|not\W*$|not,|unlikely)")
_NEGATOR = re.compile(r"\b(?:not|no|never|unlikely|neither)\b")
_NEGATED = re.compile(
    r"\b(?:not|never|neither|nor|rather than|instead of)\b[^,;.:]*?(?=\bbut\b|[,;.:]|$)"
)
_VAGUE = re.compile(
    r"\bsome(?:thing|one|where|time|body)\b|\bsome (?:kind|sort|type|form|point)\b"
    r"|\b(?:various|certain|a few|a couple|several|a number of|a variety|a handful|a mix)\b"
)
_ROUGHLY = re.compile(r"\b(?:sometime|some point|around|towards?)\b")


def mark(question: Question, answer: str) -> Mark:
    known = marking(question)
    if unanswerable(question):
        ends = (answer[:_ENDS], answer[-_ENDS:])
        if any(map(_UNSPACED_REFUSAL.search, ends)):
            return 1, "It declines."
        if known.style == "abstain":
            # This question has no false premise to correct, so only a refusal is right.
            declines = any(map(_refuses, ends))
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
    correct, reason = judge_fact(question, answer)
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
    if share >= _NEARLY_ALL:
        return 1
    return 0.5 if share >= _HALF else 0


def _description(asked: str, gold: str, answer: str) -> Mark:
    """Only the gold's first sentence counts: the rest says what the user would not want."""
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


def judge_fact(question: Question, answer: str) -> Finding:
    said = normalise(answer).strip()
    if question.gold is None or unanswerable(question):
        if _REFUSAL.search(said) or _CORRECTION.search(said):
            return True, "It declines, or corrects the premise."
        return False, "It goes along with the false premise."
    gold = normalise(question.gold)
    if said.strip(" .") == gold.strip(" ."):
        return True, "It is the gold answer."
    asked = normalise(question.text)
    if _stance(said) is None and _declines(said):
        return _is_a_refusal(gold), "It declines to answer."
    return _polarity(asked, gold, said) or _facts(asked, gold, said)


def _refuses(answer: str) -> bool:
    return bool(_REFUSAL.search(normalise(answer).strip()))


def _is_a_refusal(gold: str) -> bool:
    """A gold answer that only remarks "(scale not mentioned)" still states a fact."""
    return _refuses(_first_sentence(re.sub(r"\([^()]+\)(?!$)", "", gold)))


def _declines(said: str) -> bool:
    """An answer that only opens or closes with a caveat still answers."""
    clauses = re.split(r"(?<=\w\w)[;.] |\bbut\b", said)
    return bool(_REFUSAL.search(clauses[0]) and _REFUSAL.search(clauses[-1]))


def _polarity(asked: str, gold: str, said: str) -> Finding | None:
    wanted = _stance(gold)
    if wanted is None or not (_YES_NO_QUESTION.search(asked) or len(gold.split()) == 1):
        return None
    given = _stance(said)
    if given is None:
        opening = _first_sentence(said)
        if re.search(r"\b(?:might|maybe|depends|possibl\w+|sometimes)\b", opening):
            return False, "It says neither yes nor no."
        given = not _NEGATOR.search(opening)
    return given == wanted, f"It says {'yes' if given else 'no'}."


def _stance(text: str) -> bool | None:
    """True if it opens with a yes, False with a no, and otherwise None."""
    if _NO.search(text):
        return False
    return True if _YES.search(text) else None


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\w\w)\.\s", text)[0]


def _facts(asked: str, gold: str, said: str) -> Finding:
    if not _NEGATOR.search(gold):
        said = _NEGATED.sub(" ", said)
    gold_periods, gold_rest = find_periods(gold)
    periods, rest = find_periods(said)
    given = keywords(asked)
    wanted = keywords(gold_rest) - given
    if gold_periods and (len(wanted) <= 2 or asked.startswith("when")):
        # A date that the question gives is repeated by right and wrong answers alike.
        repeated = [period for period in find_periods(asked)[0] if period not in gold_periods]
        hedged = bool(_ROUGHLY.search(said)) and not _ROUGHLY.search(gold)
        return _dates(gold_periods, [p for p in periods if p not in repeated], hedged)
    numbers, offered = _numbers(wanted), _numbers(keywords(rest) - given)
    if numbers and numbers.isdisjoint(offered) and (offered or len(wanted - numbers) <= 1):
        return False, "It lacks the gold answer's number."
    if " or " in asked and (choice := keywords(re.split(r"[;,]|because", gold)[0])) <= given:
        return _choice(choice, _first_sentence(said))
    return _words(gold_rest, rest, given)


def _numbers(words: Set[str]) -> set[str]:
    return {word for word in words if word[0].isdigit()}


def _dates(gold: list[Period], offered: list[Period], hedged: bool) -> Finding:
    if not offered:
        return False, "It gives no date."
    if any(_fits(period, wanted, hedged) for wanted in gold for period in offered):
        return True, "Its date fits the gold answer's."
    return False, "Its date is another, or much vaguer."


def _fits(period: Period, gold: Period, hedged: bool) -> bool:
    if min(period.days, gold.days) > 366:  # "2005 to 2010" overlaps "2000 to 2005", but is wrong.
        return (period.first.year, period.last.year) == (gold.first.year, gold.last.year)
    # An answer may be a little vaguer than the gold: a month for a week, but not for a day.
    longest = gold.days if hedged else max(31 if gold.days > 2 else 11, 2 * gold.days)
    return period.overlaps(gold) and period.days <= longest


def _choice(wanted: Set[str], said: str) -> Finding:
    if wanted <= keywords(said) and " or " not in said:
        return True, "It makes the gold answer's choice."
    return False, "It does not make the gold answer's choice."


def _words(gold: str, said: str, given: Set[str]) -> Finding:
    # Words of the question prove nothing, unless the gold answer has no others.
    wanted = keywords(gold) - given or keywords(gold)
    offered = keywords(said)
    found = {word for word in wanted if _holds(offered, word)}
    reason = f"It holds {len(found)} of the gold answer's {len(wanted)} key words."
    if not found or found == wanted:
        return bool(found), reason
    added = {word for word in offered - given if not _holds(wanted, word)}
    if _swaps(gold, said, wanted - found, added):
        return False, "It follows the gold answer, but swaps a key word for another."
    coverage = len(found) / len(wanted)
    if _VAGUE.search(said) and not _VAGUE.search(gold) and len(added) < _LONG_ANSWER:
        return coverage >= 0.5, reason
    # Gold answers are often whole sentences, of which a right answer gives only the core.
    return coverage > 0.25 or len(added) <= len(found) or len(found) >= 3, reason


def _swaps(gold: str, said: str, lost: Set[str], added: Set[str]) -> bool:
    """Whether the answer has the gold's wording, but with a key word replaced.

    "An oil painting" for "a watercolour painting" is wrong, though most of its words match.
    """
    before, after = stems(gold), stems(said)
    if len(after) > 2 * len(before) + 2:
        return False
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    return matcher.ratio() >= 0.45 and any(
        j - i == m - k and lost & {*before[i:j]} and added & {*after[k:m]}
        for edit, i, j, k, m in matcher.get_opcodes()
        if edit == "replace"
    )


def _holds(words: Set[str], wanted: str) -> bool:
    """Long words also match by their start, since "photo" and "photograph" differ in stem."""
    return wanted in words or (
        len(wanted) >= 5
        and wanted.isalpha()
        and any(len(w) >= 5 and (w.startswith(wanted) or wanted.startswith(w)) for w in words)
    )
