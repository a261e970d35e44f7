"""Word overlap with the gold answer."""

import math
import re
import string
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import Any

from .._model import Question, has_wording, marking
from .porter import stem
from .unspaced import spaced

# Stands in for Punkt, which needs a download. Three letters rule out initials and most titles.
_SENTENCE_END = re.compile(r"\s(?<=\w{3}[.!?]\s)\s*")
_RUN_TOGETHER = {"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"}
_APART = r" \g<0> "
# The Penn Treebank's conventions. In this order they give the tokens of NLTK's word tokenizer.
_TOKEN_RULES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        ("[\xab\u201c\u2018\u201e]|``?", _APART),
        ('^"', " `` "),
        (r"""(?<=[ (\[{<])("|'')""", " `` "),
        (r"""(?<=[^.])\.(?=[\])}>"'\xbb\u201d\u2019 ]*$)""", _APART),  # Only the last full stop.
        (r"([:,])(\D|$)", r" \1 \2"),
        (r"\.\.+|[;@#$%&?!\u2012-\u2015]", _APART),
        ("(?<=[^'])' ", _APART),
        (r"[*()\[\]{}<>\xbb\u201d\u2019]|--", _APART),
        ("\"|''", " '' "),
        ("(?<=[^' ])'(?a:[smd])?(?= |$)", _APART),
        ("(?<=[^' ])('ll|'re|'ve|n't)(?= |$)", _APART),
        (r"\b(can(?=not\b)|gon(?=na\b)|got(?=ta\b)|(?:gim|lem)(?=me\b))(\w+)", r" \1 \2 "),
        (r"\b(d(?='ye\b)|more(?='n\b))('\w+)", r" \1 \2 "),
        (r"\b(wan)(na)(?= |$)", r" \1 \2 "),
        (r"(?:^| )('t)(is)\b", r" \1 \2 "),
        (r"(?:^| )('t)(was)\b", r" \1 \2 "),
    )
]
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_FILLERS = re.compile(r"\b(?:a|an|the|and)\b")


def scores(question: Question, answer: str) -> dict[str, Any]:
    """Empty for a question whose right answer has no wording."""
    if question.gold is None or not has_wording(question):
        return {}
    answer, gold = spaced(answer), spaced(question.gold)
    return {
        "f1": f1(answer, gold),
        "bleu": bleu(answer, gold),
        "paper_f1": paper_f1(answer, gold, marking(question).style),
    }


def f1(answer: str, gold: str) -> float:
    """As in the published tables: over sets of tokens."""
    found, wanted = (set(re.sub(r"[.,!?]", " ", text.lower()).split()) for text in (answer, gold))
    return _count_f1([*found], [*wanted])


def bleu(answer: str, gold: str) -> float:
    """BLEU-1, equal to the last digit to NLTK's ``sentence_bleu``."""
    found, wanted = words(answer), words(gold)
    if not (shared := _shared(found, wanted)):
        return 0.0
    brevity = min(math.exp(1 - len(wanted) / len(found)), 1)
    return brevity * math.exp(math.log(shared / len(found)))


def paper_f1(answer: str, gold: str, style: str) -> float:
    """As in the LoCoMo paper: over counts of stems."""
    if style == "list":
        offered = [_stems(part) for part in answer.split(",")]
        wanted = [_stems(part) for part in gold.split(",")]
        return fmean(max(_count_f1(found, part) for found in offered) for part in wanted)
    if style == "reasoned":
        gold = gold.partition(";")[0]
    return _count_f1(_stems(answer), _stems(gold))


def words(text: str) -> list[str]:
    """NLTK's tokens. The rules are slow, so they are applied word by word, and remembered."""
    tokens: list[str] = []
    for sentence in _SENTENCE_END.split(text.lower()):
        if chunks := sentence.split():
            tokens += chain.from_iterable(map(_split, chunks[:-1]))
            tokens += _split(chunks[-1], ends_sentence=True)
    return tokens


@lru_cache(maxsize=50_000)
def _split(chunk: str, *, ends_sentence: bool = False) -> Sequence[str]:
    closes = chunk[-1] in (".,:!?" if ends_sentence else ",:!?")
    word = chunk[:-1] if closes else chunk
    if word.isalnum() and word not in _RUN_TOGETHER:
        return (word, chunk[-1]) if closes else (word,)
    text = chunk if ends_sentence else f"{chunk} x"
    for pattern, replacement in _TOKEN_RULES:
        text = pattern.sub(replacement, text)
    return text.split() if ends_sentence else text.split()[:-1]


def _stems(text: str) -> list[str]:
    return list(map(stem, _FILLERS.sub(" ", _PUNCTUATION.sub("", text.lower())).split()))


def _count_f1(found: Sequence[str], wanted: Sequence[str]) -> float:
    return 2 * shared / (len(found) + len(wanted)) if (shared := _shared(found, wanted)) else 0.0


def _shared(found: Sequence[str], wanted: Sequence[str]) -> int:
    """The tokens that both have, each as often as it stands in both."""
    return sum(min(found.count(token), wanted.count(token)) for token in {*found} & {*wanted})
