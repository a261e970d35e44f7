"""Coverage: how much of the fact that a question needs is in the text that a search returned.

It goes by words alone, so it needs no model, and works for a backend that names no sources.
"""

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

from .._model import Conversation, Memory, Question, Turn, has_wording, unanswerable
from .language import keywords
from .passages import Passage, Words, passages_of, share, without_question
from .periods import Period, find_periods

_YES_AND_NO = keywords("yes no")
_WORDS_BESIDE_A_DATE = 2  # A gold answer with more other words than this is not taken as a date.
_WORDS_OF_A_HEADING = 6  # As in "Here are the top search results that match your query:".
_REPEATS_QUESTION = 0.75  # A passage with this share of the question's words repeats it.
_SESSION_DATE = 0.75
"""The credit for giving the day on which the evidence was said, and not the date asked for. An
answerer can work out "last week" from that day."""


@dataclass(frozen=True)
class Evidence:
    turn: Turn
    day: Period
    words: Words


@dataclass(frozen=True)
class Need:
    """What a search must find for one question."""

    question: Question
    asked: Words
    gold: Words
    """The gold answer's words that the question does not give away."""
    dates: Sequence[Period]
    """The gold answer, if it is a date."""
    evidence: Sequence[Evidence]
    words: Words
    """Those of ``asked`` and ``gold`` together."""
    clues: Sequence[Words]
    """For each evidence turn, its words that the question or the gold answer also has."""

    def fact(self, evidence: Evidence) -> Words:
        """The gold answer's words in a turn. Empty for a date, which turns seldom spell out."""
        return Words() if self.dates else evidence.words & self.gold

    def is_echo(self, passage: Passage) -> bool:
        """Whether it has only the question's words and perhaps a heading, and no answer."""
        added = passage.words - self.asked
        if len(added) > _WORDS_OF_A_HEADING:
            return False
        is_headed = share(passage.words, self.asked) >= _REPEATS_QUESTION
        if (added and not is_headed) or not added.isdisjoint(self.gold):
            return False
        if any(added & e.words or e.turn.text in passage.text for e in self.evidence):
            return False
        return not (self.dates and self.date_credit(passage))

    def date_credit(self, passage: Passage) -> float:
        for period in passage.periods:
            if any(period.overlaps(d) and period.days <= max(2 * d.days, 7) for d in self.dates):
                return 1.0
        days = [period for period in passage.periods if period.days == 1]
        said = any(day.overlaps(evidence.day) for day in days for evidence in self.evidence)
        return _SESSION_DATE if said else 0.0


class Coverage:
    """Scores the searches for the questions of one conversation."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns = {t.id: (t, s.time) for s in conversation.sessions for t in s.turns}
        self._passages = cache(passages_of)  # Its searches often return the same memories.

    def need(self, question: Question) -> Need:
        asked, gold = keywords(question.text), "" if unanswerable(question) else question.gold or ""
        dates, rest = find_periods(gold)
        evidence = [
            Evidence(turn, Period(time.date(), time.date()), keywords(str(turn)))
            for turn, time in (self._turns[key] for key in question.evidence if key in self._turns)
        ]
        is_date = len(keywords(rest) - asked) <= _WORDS_BESIDE_A_DATE
        gold_words = keywords(gold) - asked - _YES_AND_NO
        words = asked | gold_words
        clues = [clue for each in evidence if (clue := each.words & words)]
        return Need(question, asked, gold_words, dates if is_date else (), evidence, words, clues)

    def score(self, need: Need, memories: Sequence[Memory]) -> float | None:
        """The mean of up to three parts: the evidence's clues, the gold answer's words, and the
        question's and gold answer's words together.

        Each part is the share of those words in the one passage that has most of them.
        """
        if unanswerable(need.question):
            return None
        passages = self.passages(need, memories)
        found = {passage.words & need.words for passage in passages}

        def best(wanted: Words) -> float:
            return max([len(words & wanted) for words in found], default=0) / len(wanted)

        parts = [fmean([best(clue) for clue in need.clues])] if need.clues else []
        if has_wording(need.question) and need.words:
            parts.append(best(need.words))
            if need.dates:
                parts.append(_dated_share(need, passages))
            elif need.gold:
                parts.append(best(need.gold))
        return fmean(parts) if parts else None

    def at_random(self, need: Need, characters: int) -> float | None:
        """The score of as many characters of turns, drawn without regard to the question."""
        if unanswerable(need.question):
            return None
        turns, drawn = self._shuffled, []
        start = zlib.crc32(need.question.id.encode())
        for place in range(start, start + len(turns)):
            if characters <= 0:
                break
            memory = turns[place % len(turns)]
            fits = len(memory.text) <= characters
            drawn.append(memory if fits else Memory(memory.text[:characters], memory.time))
            characters -= len(memory.text)
        return self.score(need, drawn)

    def passages(self, need: Need, memories: Sequence[Memory]) -> list[Passage]:
        """The memories' passages, less the question, so that handing it back scores nothing."""
        question, asked = need.question.text, need.asked
        found: list[Passage] = []
        for memory in memories:
            whole = memory.text.replace(question, "")
            own = self._passages(whole, memory.time)
            # without_question is slow, so it is tried only where all the question's words are.
            for passage in own if asked else ():
                text = passage.text
                if asked <= passage.words and without_question(text, question) != text:
                    own = self._passages(without_question(whole, question), memory.time)
                    break
            found += own
        longest_echo = len(asked) + _WORDS_OF_A_HEADING  # Spares most passages the slow test.
        return [p for p in found if len(p.words) > longest_echo or not need.is_echo(p)]

    @cached_property
    def _shuffled(self) -> list[Memory]:
        turns = [Memory(str(turn), time) for turn, time in self._turns.values()]
        random.Random(0).shuffle(turns)
        return turns


def _dated_share(need: Need, passages: Sequence[Passage]) -> float:
    """The best match with the evidence, among the passages that carry the right date."""
    clues, best = need.clues or [need.asked], 0.0
    matches = [(share(passage.words, clue), passage) for passage in passages for clue in clues]
    # Reading dates is slow, so the search stops once no passage could do better.
    for match, passage in sorted(matches, key=lambda pair: -pair[0]):
        if match <= max(best, 0.2):
            break
        best = max(best, match * need.date_credit(passage))
    return best
