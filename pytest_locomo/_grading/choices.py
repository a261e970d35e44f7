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
_FINAL_TAG = re.compile(r"\A.*<final_answer>|</final_answer>", re.S | re.I)
_LEAD_IN = (
    r"(?:(?:so|therefore|thus)\W+)?(?:(?:the|my) )?(?:(?:final|best|correct|right) )?"
    r"(?:answer|option|choice)\b"
)
_CONCLUSION = re.compile(rf"(?:\A|[.!\n])[^\w.!\n]*(?={_LEAD_IN}\W*?(?::|is\b))", re.I)
"""The start of a sentence such as "Final answer: C" or "So the best option is (c)"."""
_STATEMENT = re.compile(
    rf"\W*(?:{_LEAD_IN}(?: is)?\W+(?:option\W+)?)?(?P<letter>[a-z])(?:\W*|[).:]\W*(?P<text>.+))",
    re.S | re.I,
)
_EXPLANATION = re.compile(r"\n|\. |\bbecause\b")
_MENTION = re.compile(r"\b[A-Z]\b|\b[a-z](?=\))")


def label(place: int) -> str:
    return f"({chr(ord('a') + place)})"


def wording(text: str, options: Sequence[str]) -> str:
    """The question as an answerer or an agent gets it."""
    return "\n\n".join([text, "\n".join(options), INSTRUCTION]) if options else text


def chosen(reply: str, options: Sequence[str]) -> int | None:
    """The place of the option that a reply states as its choice, or None if it states none.

    A mere mention is no choice: "I considered (a), but that is wrong" chooses nothing.
    """
    said = _FINAL_TAG.sub("", reply).strip()
    for statement in (said, _CONCLUSION.split(said)[-1]):
        if (place := _stated(statement, options)) is not None:
            return place
    opening, *explanation = _EXPLANATION.split(said, maxsplit=1)
    if (place := _stated(opening, options)) is None:
        return None
    # An explanation that speaks of another option may be taking the first choice back.
    mentioned = {f"({letter.lower()})" for letter in _MENTION.findall("".join(explanation))}
    others = {label(n) for n in range(len(options)) if n != place}
    return place if mentioned.isdisjoint(others) else None


def _stated(statement: str, options: Sequence[str]) -> int | None:
    """The option whose letter, whose text, or both are the whole statement."""
    match = _STATEMENT.fullmatch(statement)
    texts = [_plain(option.removeprefix(label(n))) for n, option in enumerate(options)]
    for place, text in enumerate(texts):
        if match and label(place) == f"({match['letter'].lower()})":
            return place if not match["text"] or _plain(match["text"]) == text else None
    return texts.index(_plain(statement)) if texts.count(_plain(statement)) == 1 else None


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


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
