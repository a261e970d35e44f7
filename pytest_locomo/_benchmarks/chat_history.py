"""One owner's sessions, and the places in them that a question can name."""

import re
import unicodedata
from dataclasses import dataclass, field

from .._model import Session

_SPACED_LETTER = r"[0-9a-z\u00c0-\u08ff\u1e00-\u1fff]"
"""Of the scripts that put spaces between words, such as Latin, Cyrillic and Arabic."""
_WORD_EDGE = rf"(?!(?<={_SPACED_LETTER}){_SPACED_LETTER})"


@dataclass
class History:
    sessions: list[Session] = field(default_factory=list)
    named: dict[str, list[str]] = field(default_factory=dict)
    """The turns or sessions that bear each of the logs' own ids."""

    def trace(self, cited: str) -> list[str]:
        """What one piece of evidence names: by the logs' own id, by ours, or by a quote."""
        cited = cited.strip(" \t\r[]\"'\u201c\u201d")
        if len(self.named.get(cited, ())) == 1:
            return self.named[cited]
        turns = [turn for session in self.sessions for turn in session.turns]
        ours = (*(session.id for session in self.sessions), *(turn.id for turn in turns))
        if found := [key for key in ours if key.lower() == cited.lower()]:
            return found
        if not (quote := plain(cited)) or quote.isdigit():
            return []
        words = re.compile(_WORD_EDGE + re.escape(quote) + _WORD_EDGE)
        # A message that is repeated counts once, where it is first said.
        holders = {text: turn.id for turn in turns[::-1] if words.search(text := plain(turn.text))}
        if quote in holders:
            return [holders[quote]]
        return list(holders.values()) if len(holders) == 1 else []


def plain(text: str) -> str:
    """In lower case, with an underscore for each run of spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")
