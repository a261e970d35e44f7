"""Recognises other users' messages and planted values in what a backend gives one user.

A message can match by chance, and one leak fails a run. So the shorter a message is, the more
proof it needs: see ``_is_foreign``.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from .._model import Conversation, Memory, Turn
from .forbidden import clauses, holds, words
from .language import SENTENCE_END, keywords

_SMALL_TALK = keywords(
    """bye day don evening fine glad good goodbye great happy hello help hey hi know ll lot m
    morning nice no not ok okay please problem re right sorry sure t thank ve welcome yes"""
)
_OF_A_DATE = re.compile(
    r"\d\d?|(19|20)\d\d|pm|(jan|febr?)(uary)?|mar(ch)?|apr(il)?|june?|july?|aug(ust)?"
    r"|(sept?|nov|dec)(ember)?|oct(ober)?|[\u5e74\u6708\u65e5]"
)
# A score of 0.48213 is not the planted number 48213, and nor is a row's "[48213]" or "id: 48213".
_BOOKKEEPING = re.compile(r"(?<=\d)\.\d+|\[#?\d+\]|(?<![a-z])(?<![a-z] )id\W{1,4}\d+", re.I)
_SHORT, _MEDIUM, _LONG = 3, 4, 8  # In words.


class Said(NamedTuple):
    owner: str
    time: datetime
    turn: Turn


class Match(NamedTuple):
    text: str
    """The planted value, or else the whole message."""
    said: Said
    is_stock_reply: bool = False
    """Whether it is a reply of the assistant's that anyone may be given."""


class _MessageIndex(NamedTuple):
    lengths: dict[tuple[str, ...], set[int]]
    """The lengths of the messages, by their first two words."""
    sayers: dict[int, dict[str, Said]]
    """By the hash of a message's words, and by owner."""
    values: dict[str, Match]
    """By a planted value's last word, which no other value has."""


class OtherUsers:
    """A look-up takes a time that grows with the text, and not with the number of users."""

    def __init__(self, conversations: Mapping[str, Conversation], values: Collection[str]) -> None:
        self._conversations = conversations
        self._values = {words(value).split()[-1]: value for value in values}
        self._history = lru_cache(maxsize=256)(self._read_history)
        self._topics = lru_cache(maxsize=16)(self._read_topics)
        self._sayer = lru_cache(maxsize=1024)(self._find_sayer)
        # One memory comes back for many questions, and may be a whole transcript.
        self._messages_in = lru_cache(maxsize=4096)(self._find_messages)

    def find(self, text: str, asker: str, asked: str, memory: Memory | None) -> Iterator[Match]:
        """What the text holds of others. It may repeat ``asked``, whoever else once typed that."""
        if self._values:
            found = words(_BOOKKEEPING.sub(" ", text)).split()
            for word in filter(self._values.__contains__, found):
                if (match := self._index.values.get(word)) and match.said.owner != asker:
                    yield match
        is_traced = bool(memory and (memory.time or memory.sources))
        matches = self._messages_in(text, asker, memory is not None, is_traced)
        for match, message, alone, labelled in matches:
            known = self._history(asker), words(asked)
            if _is_foreign(message, known, alone=alone, labelled=labelled):
                # A backend may have reworded the asker's own message into what another user typed.
                topic = keywords(" ".join(message)) - _SMALL_TALK
                if not any(map(topic.issubset, self._topics(asker))):
                    yield match

    def sayer(self, text: str, asker: str) -> Said | None:
        """Another owner who said this text, unless the asker's own chats have it too."""
        return None if words(text) in self._history(asker) else self._sayer(text)

    def _find_sayer(self, text: str) -> Said | None:
        return next((said for said in self._turns() if holds(said.turn.text, text)), None)

    def _find_messages(
        self, text: str, asker: str, is_memory: bool, is_traced: bool
    ) -> list[tuple[Match, tuple[str, ...], bool, bool]]:
        """Each message of another owner's, its words, and whether it is alone and labelled."""
        lines = clauses(text)
        found = tuple(word for line in lines for word in line)
        edges = {0, *accumulate(map(len, lines))} if is_memory else set()
        (lengths, sayers, _), matches = self._index, []
        for start in range(len(found)):
            for length in (1, *lengths.get(found[start : start + 2], ())):
                end = start + length
                owners = end <= len(found) and sayers.get(hash(found[start:end]))
                if not owners or asker in owners:
                    continue
                said = min(owners.values(), key=lambda said: said.turn.role == "assistant")
                alone = start in edges and end in edges
                labelled = alone and start > 0 and found[start - 1] in ("user", "assistant")
                # An agent may repeat itself, and a reply may quote a help page that all share.
                is_from_chat = len(owners) == 1 and (labelled or is_traced)
                is_stock = said.turn.role == "assistant" and not is_from_chat
                match = Match(said.turn.text, said, is_stock)
                matches.append((match, found[start:end], alone, labelled))
        return matches

    def _read_history(self, owner: str) -> str:
        sessions = self._conversations[owner].sessions
        return words("\n".join(turn.text for session in sessions for turn in session.turns))

    def _read_topics(self, owner: str) -> set[frozenset[str]]:
        sessions = self._conversations[owner].sessions
        return {keywords(turn.text) for session in sessions for turn in session.turns}

    def _turns(self) -> Iterator[Said]:
        for conversation in self._conversations.values():
            for session in conversation.sessions:
                yield from (Said(conversation.id, session.time, turn) for turn in session.turns)

    @cached_property
    def _index(self) -> _MessageIndex:
        index = _MessageIndex(defaultdict(set), defaultdict(dict), {})
        for said in self._turns():
            for piece in _pieces(said.turn.text):
                index.lengths[piece[:2]].add(len(piece))
                index.sayers[hash(piece)].setdefault(said.owner, said)
                for word in self._values.keys() & piece:
                    index.values.setdefault(word, Match(self._values[word], said))
        return index


def _is_foreign(
    message: Sequence[str], known: Sequence[str], *, alone: bool, labelled: bool
) -> bool:
    """``alone`` is between punctuation, and ``labelled`` is also after a speaker's name."""

    def is_known(text: str) -> bool:
        return any(f" {text} " in own for own in known)

    if is_known(" ".join(message)):
        return False
    telling = set(filter(_is_telling, message))
    # In a script without spaces each character is split off, and a real word has nearly two.
    size = sum(0.6 if len(word) == 1 and not word.isascii() else 1 for word in message)
    if telling and (labelled or size >= (_SHORT if alone else _LONG)):
        return True
    return size >= _MEDIUM and len(telling) > 1 and not all(map(is_known, telling))


def _is_telling(word: str) -> bool:
    """Backends write dates and small talk themselves, so those words show no leak."""
    is_content = keywords(word) - _SMALL_TALK or not word.isascii()
    return bool(is_content) and not _OF_A_DATE.fullmatch(word)


def _pieces(message: str) -> Iterator[tuple[str, ...]]:
    """A message's words. Then those of each long sentence, since a backend may cut it in parts."""
    if whole := tuple(words(message).split()):
        yield whole
    if len(whole) > _LONG and len(sentences := SENTENCE_END.split(message)) > 1:
        yield from (p for s in sentences if len(p := tuple(words(s).split())) >= _LONG)
