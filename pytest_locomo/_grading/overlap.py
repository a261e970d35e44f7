"""F1 and BLEU, computed as published tables compute them. The only module that imports nltk."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

from nltk.stem import PorterStemmer
from nltk.tokenize import NLTKWordTokenizer

from .._model import Question, has_wording, marking
from .unspaced import spaced

_TOKENIZER = NLTKWordTokenizer()
# Newer NLTK splits a quote off the word that it opens. The published scores were made without.
_TOKENIZER.STARTING_QUOTES = _TOKENIZER.STARTING_QUOTES[:4]
# NLTK's sentence splitter needs a download, so this stands in for it. Asking for three letters
# before the full stop keeps initials and "Dr." from ending a sentence.
_SENTENCE_END = re.compile(r"\s(?<=\w{3}[.!?]\s)\s*")
_RUN_TOGETHER = {"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"}
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_FILLERS = re.compile(r"\b(?:a|an|the|and)\b")
_stem = lru_cache(maxsize=50_000)(PorterStemmer().stem)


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
    return _harmonic(len(found & wanted), len(found), len(wanted))


def bleu(answer: str, gold: str) -> float:
    """BLEU-1, equal to the last digit to NLTK's ``sentence_bleu``, which is far slower."""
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
    """NLTK's tokens. NLTK takes 0.5 ms a sentence, so it only gets unusual words, with a cache."""
    tokens: list[str] = []
    for sentence in _SENTENCE_END.split(text.lower()):
        chunks = sentence.split()
        for place, chunk in enumerate(chunks, 1):
            ends_sentence = place == len(chunks)
            closes = chunk[-1] in (".,:!?" if ends_sentence else ",:!?")
            word = chunk[:-1] if closes else chunk
            if word.isalnum() and word not in _RUN_TOGETHER:
                tokens += (word, chunk[-1]) if closes else (word,)
            else:
                tokens += _split(chunk, ends_sentence=ends_sentence)
    return tokens


@lru_cache(maxsize=50_000)
def _split(chunk: str, *, ends_sentence: bool) -> tuple[str, ...]:
    # NLTK splits off a full stop only at a text's end. The added word keeps it from doing so.
    tokens = _TOKENIZER.tokenize(chunk) if ends_sentence else _TOKENIZER.tokenize(f"{chunk} x")[:-1]
    return tuple(tokens)


def _stems(text: str) -> list[str]:
    return list(map(_stem, _FILLERS.sub(" ", _PUNCTUATION.sub("", text.lower())).split()))


def _count_f1(found: Sequence[str], wanted: Sequence[str]) -> float:
    return _harmonic(_shared(found, wanted), len(found), len(wanted))


def _harmonic(shared: int, found: int, wanted: int) -> float:
    return 2 * shared / (found + wanted) if shared else 0.0


def _shared(found: Sequence[str], wanted: Sequence[str]) -> int:
    """The tokens that both have, each as often as it stands in both."""
    counts = Counter(found)
    return sum(min(count, counts[token]) for token, count in Counter(wanted).items())
