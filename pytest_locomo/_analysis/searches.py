"""What a run's searches found, measured one conversation at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .._grading import retrieval
from .._grading.evidence import EvidenceFinder
from .._grading.passages import size_of
from .._grading.retrieval import Citation, Level, Retrieval
from .._model import Conversation, Memory, Record, marking
from .._notes import Note
from .._provenance import Provenance
from .._text import counted

_NEARLY_ALL = 0.9
_BY_SESSION = ("hit", "recall", "recall_all")
Amount = Literal["none", "part", "all"]


def amount_covered(coverage: float) -> Amount:
    """Gold answers often reword their evidence, so even the evidence itself seldom covers all."""
    return "all" if coverage >= 2 / 3 else "part" if coverage >= 0.4 else "none"


@dataclass(frozen=True, slots=True)
class Search:
    """One question's search, by turn and by session. The run's level is chosen at the end."""

    levels: dict[Level, Retrieval | None]
    coverage: float | None
    random_coverage: float | None
    holders: dict[str, list[int]]
    """For each evidence turn, the places of the memories whose text has its fact."""
    empty: bool
    whole: bool
    """It returned about the whole conversation."""
    overstated: bool
    """Together its memories cite most turns, with too little text to hold them."""
    citations: tuple[Citation, ...]
    """One for each memory."""

    def scores(self, level: Level | None) -> dict[str, float | None]:
        scores = {"coverage": self.coverage, "random_coverage": self.random_coverage}
        if level and (found := self.levels[level]):
            scores |= found.scores
        if level in ("turn", "session") and (found := self.levels["session"]):
            scores |= {f"session_{name}": found.scores[name] for name in _BY_SESSION}
        return scores

    def found(self, level: Level | None) -> Amount | None:
        """How much was found: by a model's opinion, else by the evidence, else by coverage."""
        if level == "model" and (judged := self.levels["model"]):
            return "all" if judged.relevant else "none"
        if held := self.holders.values():
            return "all" if all(held) else "part" if any(held) else "none"
        return None if self.coverage is None else amount_covered(self.coverage)


class SearchMeter:
    """Measures the searches of one conversation."""

    def __init__(self, conversation: Conversation) -> None:
        self._finder = EvidenceFinder(conversation)
        sessions = conversation.sessions
        self._size = sum(len(turn.text) for session in sessions for turn in session.turns)

    def measure(self, record: Record, memories: Sequence[Memory], k: int) -> Search:
        question, judged, finder = record.question, record.relevant, self._finder
        sources, coverage = finder.sources, finder.coverage
        sessions = marking(question).sessions
        characters = sum([size_of(memory.text, memory.time) for memory in memories])
        citations = tuple(map(sources.citation, memories))
        own = citations
        if foreign := record.foreign:  # Owners' turns have the same ids, so these would count.
            memories = [Memory("") if n in foreign else m for n, m in enumerate(memories)]
            own = tuple(map(sources.citation, memories))
            judged = judged and tuple(place for place in judged if place not in foreign)
        cited = frozenset[str]().union(*(citation.turns for citation in citations))
        need = coverage.need(question)
        return Search(
            levels={
                "turn": sources.measure(own, question.evidence, "turn", k),
                "session": sources.measure(own, question.evidence, "session", k, sessions),
                "model": None if judged is None else retrieval.judged(judged, k),
            },
            coverage=coverage.score(need, memories),
            random_coverage=coverage.at_random(need, characters),
            holders=finder.holders(need, memories),
            empty=not memories,
            whole=characters >= _NEARLY_ALL * self._size,
            overstated=sources.overstates(cited, characters),
            citations=citations,
        )


class Searches:
    def __init__(self, records: Sequence[Record], provenance: Provenance) -> None:
        self.by_question: dict[str, Search] = {}
        self._provenance = provenance
        self._citations: list[Citation] = []
        self._any_sources = False
        self._any_judged = any(record.relevant is not None for record in records)
        self._agent = provenance.answerer == "agent"
        self._agent_shows_memories = self._agent and any(record.memories for record in records)

    def measure(self, conversation: Conversation, records: Sequence[Record]) -> None:
        searched = [(r, memories) for r in records if (memories := self._memories(r)) is not None]
        if not searched:
            return
        meter = SearchMeter(conversation)
        distinct: dict[Memory, Citation] = {}
        for record, memories in searched:
            # An agent chooses how many memories it uses.
            k = max(len(memories), 1) if self._agent else self._provenance.top_k or 1
            search = self.by_question[record.question.id] = meter.measure(record, memories, k)
            distinct.update(zip(memories, search.citations, strict=True))
        self._citations += distinct.values()
        self._any_sources |= any(memory.sources for memory in distinct)

    def level(self) -> Level | None:
        """One level for the whole run, so that a search without sources counts as a miss."""
        levels = [citation.level for citation in self._citations]
        if any(levels):  # That of most memories, so that a few cannot change what recall means.
            return "session" if levels.count("session") > levels.count("turn") else "turn"
        if self._any_judged:
            return "model"
        # Searches that all found nothing missed their evidence, sources or no sources.
        nothing = self.by_question and not self._citations
        return "turn" if nothing or any(c.inflated for c in self._citations) else None

    @property
    def overstated(self) -> int:
        return sum(search.overstated for search in self.by_question.values())

    def notes(self) -> list[Note]:
        return [*self._size_warnings(), *self._source_notes()]

    def _memories(self, record: Record) -> Sequence[Memory] | None:
        if not self._agent:
            return record.memories
        # If an answer without memories were left out, showing only good ones would lift recall.
        shown = self._agent_shows_memories and record.answer is not None
        return (record.memories or ()) if shown else None

    def _size_warnings(self) -> Iterator[Note]:
        searches = self.by_question.values()
        empty, whole = sum(s.empty for s in searches), sum(s.whole for s in searches)
        if self._agent and empty:
            yield Note.remark(
                f"The agent gave no memories with {empty:,} of {len(searches):,} answers. "
                "These count as having found nothing."
            )
        elif 2 * empty > len(searches) and not self._provenance.control:
            yield Note.warning(
                "empty searches",
                f"{empty:,} of {len(searches):,} searches came back empty. "
                "Check that ingest stores what search looks for.",
            )
        if self._provenance.selective is not False and 2 * whole > len(searches):
            yield Note.warning(
                "no retrieval",
                f"{whole:,} of {len(searches):,} searches returned about the whole "
                "conversation, so this measures no retrieval. Lower --locomo-top-k, or have the "
                "backend declare selective = False.",
            )

    def _source_notes(self) -> Iterator[Note]:
        level, levels = self.level(), [citation.level for citation in self._citations]
        by_turn, by_session = levels.count("turn"), levels.count("session")
        if by_turn and by_session:
            effect = (
                "a memory that names only a session counts as no evidence"
                if level == "turn"
                else "recall by session is easier, and is not comparable with recall by turn"
            )
            yield Note.warning(
                "mixed sources",
                f"{by_session:,} of the memories found name only sessions, and "
                f"{by_turn:,} name turns. Retrieval is scored by {level}, as most are: {effect}.",
            )
        if inflated := sum(citation.inflated for citation in self._citations):
            yield Note.warning(
                "inflated sources",
                f"the sources of {counted(inflated, 'memory', 'memories')} are not "
                "counted, since they cite most of a conversation with too little text to hold "
                "it. Cite only the turns that a memory was made from.",
            )
        elif self._any_sources and not (by_turn or by_session):
            yield Note.warning(
                "unknown sources",
                "the memories' sources are no turn or session ids, so are unused.",
            )
        if overstated := self.overstated:
            yield Note.warning(
                "inflated sources",
                f"{overstated:,} of {len(self.by_question):,} searches cite most turns of "
                "their conversation with little text, so recall says little. Read coverage "
                "instead.",
            )
        found = (search.levels for search in self.by_question.values())
        unmarked = sum(own["turn"] is None and own["session"] is not None for own in found)
        if unmarked and level == "turn":
            yield Note.remark(
                f"Recall by turn leaves out {counted(unmarked, 'question')} whose evidence is only "
                "a session. session_recall counts every question that has evidence."
            )
