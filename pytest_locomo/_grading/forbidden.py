"""Finds a text that must not come back, however a backend has cased, spaced or punctuated it."""

import json
import re
import unicodedata
from functools import lru_cache

from . import unspaced

_ESCAPED_SPACE = re.compile(r"\\[nrt]")  # As in a memory that is stored as JSON.
_ESCAPED_LETTERS = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class _Spacing(dict[int, str]):
    """For ``str.translate``: a line for each clause, with spaces between its words."""

    def __missing__(self, code: int) -> str:
        character, kind = chr(code), unicodedata.category(chr(code))
        if kind == "Cf" or character in "\u0307\ufe0f":
            spaced = ""  # Invisible, or the dot that lower case leaves on a Turkish i.
        elif unspaced.found_in(character) or "\uac00" <= character <= "\ud7a3":
            spaced = f" {character} "  # Korean has spaces, but joins its particles to the word.
        elif kind[0] in "LNM":
            spaced = "i" if character == "\u0131" else character
        elif (kind[0] == "S" and character not in "|<>=`~") or character in "#%":
            spaced = f" {character} "
        else:
            spaced = " " if kind == "Zs" or character in "'\u2019" else "\n"
        self[code] = spaced
        return spaced


_SPACING = _Spacing()


def _spaced(text: str) -> str:
    text = _ESCAPED_LETTERS.sub(lambda escaped: json.loads(f'"{escaped[0]}"'), text)
    return unspaced.composed(_ESCAPED_SPACE.sub("\n", text)).casefold().translate(_SPACING)


def clauses(text: str) -> list[list[str]]:
    """Its ``words``, split at punctuation."""
    return [line.split() for line in _spaced(text).split("\n")]


@lru_cache(maxsize=1024)
def words(text: str) -> str:
    """Its words in lower case, with one space around each, so that ``in`` finds whole words.

    Punctuation is left out. A symbol is a word, as is each character of a script without spaces.
    """
    return f" {' '.join(_spaced(text).split())} "


def holds(text: str, phrase: str) -> bool:
    """Whether the text has the phrase as whole words, in any letter case."""
    wanted = words(phrase)
    return wanted in words(text) if wanted.strip() else phrase in text
