"""Questions with options. Each option begins with its label, such as "(c)"."""

import re
from collections.abc import Sequence

from .._errors import StepFailed
from .._llm.protocol import UnusableReply
from .._model import Memory, Question
from .._text import brief
from .language import keywords

INSTRUCTION = "Choose the one option that fits best. Reply with its letter alone, in parentheses."
REMINDER = "Name exactly one option, by its letter in parentheses and nothing else."
_LABEL = re.compile(r"\(([a-z])\)")
# A letter without its parentheses must stand alone, or the article "a" would be a choice.
_LETTER = re.compile(r"\W*(?:(?:final |the )?(?:answer|option|choice)(?: is)?\W+)?([a-z])\W*")
_RULED_OUT = re.compile(r"(?:\bnot|n['\u2019]t|\bcannot)(?: \w+)? \([a-z]\)")
_FINAL = re.compile(r"\A.*<final_answer>|</final_answer>", re.S)


def label(place: int) -> str:
    return f"({chr(ord('a') + place)})"


def wording(text: str, options: Sequence[str]) -> str:
    """The question as an answerer or an agent gets it."""
    return "\n\n".join([text, "\n".join(options), INSTRUCTION]) if options else text


def chosen(reply: str, options: Sequence[str]) -> int | None:
    """The place of the one option that a reply names, by its letter or by all of its text."""
    said = _FINAL.sub("", reply.lower()).strip()
    texts = (option.lower() for option in options)
    named = {n for n, text in enumerate(texts) if said in (text, text[len(label(n)) :].strip())}
    if not (named or _RULED_OUT.search(said)):
        letters = _LABEL.findall(said) or ([m[1]] if (m := _LETTER.fullmatch(said)) else [])
        named = {n for n in range(len(options)) if label(n)[1] in letters}
    return named.pop() if len(named) == 1 else None


def read_choice(reply: str, options: Sequence[str]) -> int:
    if (place := chosen(reply, options)) is None:
        raise UnusableReply
    return place


def require_choice(answer: str, options: Sequence[str]) -> int:
    if (place := chosen(answer, options)) is None:
        raise StepFailed(f"the answer names no single option: {brief(answer, 120)!r}")
    return place


def mark(question: Question, answer: str) -> tuple[float, str]:
    option = question.options[require_choice(answer, question.options)]
    return float(option == question.gold), f"It chose {option}"


def by_shared_words(options: Sequence[str], memories: Sequence[Memory]) -> str:
    """With no model: the label of the option whose own words the memories hold most fully."""
    found = frozenset[str]().union(*(keywords(memory.text) for memory in memories))
    words = [keywords(option[len(label(n)) :]) for n, option in enumerate(options)]
    common = frozenset.intersection(*words)
    shares = [len((own - common) & found) / max(len(own - common), 1) for own in words]
    return label(shares.index(max(shares)))


def longest_is_right(question: Question) -> float | None:
    """What choosing the longest option scores, which takes no memory at all."""
    return float(max(question.options, key=len) == question.gold) if question.options else None
