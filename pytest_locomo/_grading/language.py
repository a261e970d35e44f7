"""As much English as answering and judging without a model need."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain

import Stemmer

from . import unspaced

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {
    **{word: number for number, word in enumerate(_COUNTING.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), 2)},
    "once": 1,
    "twice": 2,
    "thrice": 3,
    "dozen": 12,
    "hundred": 100,
}
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n\u3002]")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(NUMBERS)})\b")
_CONTRACTION = re.compile(r"'(?:s|d|ll|re|ve|m)\b")
_THOUSANDS_COMMA = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+[+#]*")
_FUNCTION_WORDS = """
    a about after all also am an and another any are around as at be because been before being both
    but by can could did do does doing done during each either for from get gets getting got had has
    have having he her hers herself him himself his how i if in including into is it its itself
    just like likely many may me might more most much my myself of off on only onto or other our out
    over own per possibly presumably probably really s she should since so some something such than
    that the their theirs them themselves then there these they thing things this those through to
    too toward towards up upon us very via was we were what when where whether which while who whom
    whose why will with within would you your yourself"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())
_IRREGULAR = """
    ate:eat began:begin bought:buy broke:break broken:break brought:bring built:build caught:catch
    children:kid child:kid chose:choose dad:father drew:draw drove:drive felt:feel flew:fly
    found:find gave:give given:give grew:grow kept:keep left:leave lost:lose made:make men:man
    met:meet mom:mother mum:mother paid:pay ran:run rode:ride sang:sing saw:see seen:see sent:send
    sold:sell spent:spend spoke:speak swam:swim taken:take taught:teach told:tell took:take went:go
    women:woman won:win written:write wrote:write"""
_BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR.split())
_STEMMER = Stemmer.Stemmer("english", maxCacheSize=0)  # _stem has a quicker cache.


@lru_cache(maxsize=256)
def normalise(text: str) -> str:
    """Lower case, without accents or contractions."""
    text = text.casefold().replace("\u2019", "'")
    if not text.isascii():
        text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    text = text.replace("n't", " not").replace("cannot", "can not")
    return _THOUSANDS_COMMA.sub("", _CONTRACTION.sub("", text))


def with_digits(text: str) -> str:
    """Normalised text, with "twenty-one" as 21."""
    text = _NUMBER_WORD.sub(lambda word: str(NUMBERS[word[0]]), text)
    return re.sub(r"\b([2-9])0-([1-9])\b", r"\1\2", text) if "0-" in text else text


def stems(text: str) -> list[str]:
    return list(map(_stem, _words(text)))


@lru_cache(maxsize=16_384)  # Room for all of LoCoMo's texts, which the report needs again.
def keywords(text: str) -> frozenset[str]:
    """The stems of the words that carry meaning."""
    chunks = (unspaced.composed(text) if unspaced.found_in(text) else text).split()
    return frozenset(chain.from_iterable(map(_keywords_in, chunks)))


@lru_cache(maxsize=50_000)
def _keywords_in(chunk: str) -> tuple[str, ...]:
    """The key words in text without spaces. Such chunks recur often, so caching them pays."""
    return tuple([_stem(word) for word in _words(chunk) if word not in _STOP_WORDS])


def _words(text: str) -> list[str]:
    word = text.rstrip(" .,!?:;]").lower()
    if word.isascii() and word.isalpha() and word not in NUMBERS and "cannot" not in word:
        return [word]  # Most calls are for one plain word, which none of the rules would change.
    if unspaced.found_in(text):
        text = unspaced.composed(text)
        terms = [term for run in unspaced.RUN.findall(text) for term in unspaced.terms(run)]
        return _words(unspaced.RUN.sub(" ", text)) + terms
    return _WORD.findall(with_digits(normalise(text)))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(_STEMMER.stemWord(_BASE_FORMS.get(word, word)))
