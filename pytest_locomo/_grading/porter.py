"""Porter's stems in NLTK's variant, which the LoCoMo paper's F1 uses and PyStemmer lacks.

Importing NLTK would take longer than scoring a whole run. The tests compare the two.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

_INVARIABLE = {"sky", "news", "inning", "outing", "canning", "howe", "proceed", "exceed", "succeed"}
_IRREGULAR = {"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"}
_IRREGULAR |= {f"{word}s": word for word in ("inning", "outing", "canning")}
# While a word is stemmed, a y that is a consonant is written as Y.
_CONSONANT_Y = re.compile("(^|[aeiouy])y")
_CLOSED_VOWEL = re.compile("[aeiouy][^aeiouy]")
_SHORT_SYLLABLE = re.compile("^[aeiouy][^aeiouy]$|[^aeiouy][aeiouy][^aeiouywxY]$")
_PLURAL = re.compile("(?<=ss)es$|(?<!^.i)(?<=i)es$|(?<!s)s$")
_PARTICIPLE = re.compile("(.*[aeiouy].*)(?:ed|ing)")
_FINAL_Y = re.compile("(?<=.[^aeiouy])y$")
_LONG_FORMS = """
    ational:ate ation:ate ator:ate ization:ize izer:ize alism:al aliti:al biliti:ble bli:ble
    iveness:ive iviti:ive fulness:ful fulli:ful ousness:ous ousli:ous tional:tion enci:ence
    anci:ance entli:ent eli:e"""
_DOUBLE_SUFFIXES = dict(pair.split(":") for pair in _LONG_FORMS.split())
_SUFFIXES = {"icate": "ic", "iciti": "ic", "ical": "ic", "alize": "al"}
_SUFFIXES |= dict.fromkeys(("ative", "ful", "ness"), "")
_LAST_SUFFIX = re.compile(
    "(?:[ae]nce|[ai]ble|[ae]nt|e?ment|(?<=[st])ion|ous?|i[vz]e|al|ate|er|ic|ism|iti)$"
)


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Of a word in lower case, without punctuation."""
    if len(word) <= 2 or word in _INVARIABLE or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    word = _CONSONANT_Y.sub(lambda match: f"{match[1]}Y", word)
    word = _FINAL_Y.sub("i", _without_tense(_PLURAL.sub("", word)))
    word = _shortened(word, {"alli": "al"})
    if word.endswith("logi") and _syllables(word[:-3]):
        word = word[:-1]
    word = _shortened(_shortened(word, _DOUBLE_SUFFIXES), _SUFFIXES)
    if (suffix := _LAST_SUFFIX.search(word)) and _syllables(word[: suffix.start()]) > 1:
        word = word[: suffix.start()]
    if word.endswith("e") and _syllables(word) and not _is_short(word[:-1]):
        word = word[:-1]
    if word.endswith("ll") and _syllables(word) > 1:
        word = word[:-1]
    return word.lower()


def _without_tense(word: str) -> str:
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return _shortened(word, {"eed": "ee"})
    if not (match := _PARTICIPLE.fullmatch(word)):
        return word
    root = match[1]
    if root[-2:-1] == root[-1].lower() and root[-1] not in "aeiouylsz":
        return root[:-1]
    return f"{root}e" if root.endswith(("at", "bl", "iz")) or _is_short(root) else root


def _shortened(word: str, suffixes: Mapping[str, str]) -> str:
    """With its longest suffix replaced, if a syllable stands before that."""
    if not word.endswith(tuple(suffixes)):
        return word
    suffix = max(filter(word.endswith, suffixes), key=len)
    root = word.removesuffix(suffix)
    return root + suffixes[suffix] if _syllables(root) else word


def _syllables(word: str) -> int:
    """Porter's measure, which counts only those that end in a consonant."""
    return len(_CLOSED_VOWEL.findall(word))


def _is_short(word: str) -> bool:
    return _syllables(word) == 1 and bool(_SHORT_SYLLABLE.search(word))
