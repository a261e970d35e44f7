"""Scripts that put no spaces between words, such as Chinese and Thai.

Finding their words would take a dictionary, so characters and pairs of them are used instead.
"""

import re
import unicodedata

_CHARACTERS = (
    "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
"""Chinese characters and kana, each of which is about a syllable."""
_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Myanmar and Khmer, where one letter says too little."""
RUN = re.compile(f"[{_CHARACTERS}]+|[{_LETTERS}]+")
WORD = f"[{_CHARACTERS}]{{1,2}}|[{_LETTERS}]{{1,5}}"
"""A pattern for about as much as one word."""
OTHER_LETTER = rf"[^\W\d_{_CHARACTERS}{_LETTERS}]"
"""A pattern for a letter of any script that has spaces."""
_OF_LETTERS = re.compile(f"[{_LETTERS}]")
_PUNCTUATION = re.compile("[\u3001-\u3004\u3008-\u301f\u30fb\u201c\u201d,!?;:()]")


def found_in(text: str) -> bool:
    return not text.isascii() and bool(RUN.search(text))


def composed(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def pairs(run: str) -> list[str]:
    """Each pair of neighbouring characters. A single character is returned alone."""
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


def tokens(run: str) -> list[str]:
    return pairs(run) if _OF_LETTERS.match(run) else list(run)


def terms(run: str) -> list[str]:
    """For matching: the tokens, and also the pairs, since most Chinese words are pairs."""
    return list(dict.fromkeys([*tokens(run), *pairs(run)]))


def spaced(text: str) -> str:
    """With a space between tokens, for measures that split at spaces. Other text is unchanged."""
    if not found_in(text):
        return text
    text = _PUNCTUATION.sub(" ", composed(text))
    return RUN.sub(lambda run: f" {' '.join(tokens(run[0]))} ", text)
