"""What a run's searches found, measured one conversation at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .._grading import retrieval
from .._grading.evidence import EvidenceFinder
from .._grading.retrieval import Level, Retrieval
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
class MeasuredSearch:
    """One question's search, by turn and by session. The run's level is chosen at the end."""

    levels: dict[Level, Retrieval | None]
    coverage: float | None
    random_coverage: float | None
    holders: dict[str, list[int]]
    """For each evidence turn, the places of the memories whose text has its fact."""

    def fields(self, level: Level | None) -> dict[str, Any]:
        """Its part of the question's row in the report."""
        row: dict[str, Any] = {"coverage": self.coverage, "random_coverage": self.random_coverage}
        absent = [turn for turn, places in self.holders.items() if not places]
        if level and (found := self.levels[level]):
            row |= found.scores | {"relevant": found.relevant, "missed": found.missed}
            if level != "model":
                row["fact_lost"] = [turn for turn in absent if turn not in found.missed]
        elif self.holders:
            relevant = {place for places in self.holders.values() for place in places}
            row |= {"relevant": sorted(relevant), "missed": absent}
        if level in ("turn", "session") and (found := self.levels["session"]):
            row |= {f"session_{name}": found.scores[name] for name in _BY_SESSION}
        return row

    def found(self, level: Level | None) -> Amount | None:
        """How much was found: by a model's opinion, else by the evidence, else by coverage."""
        if level == "model" and (judged := self.levels["model"]):
            return "all" if judged.relevant else "none"
        if held := self.holders.values():
            return "all" if all(held) else "part" if any(held) else "none"
        return None if self.coverage is None else amount_covered(self.coverage)


class Searches:
    def __init__(self, records: Sequence[Record], provenance: Provenance) -> None:
        self.by_question: dict[str, MeasuredSearch] = {}
        self._whole = self._empty = self._cut = 0
        """How many searches gave the whole conversation, gave nothing, and were cut short."""
        self._cited: Counter[str | None] = Counter()
        """How many memories cite turns, only sessions, nothing, or too much ("inflated")."""
        self._any_sources = False
        self._any_judged = any(record.relevant is not None for record in records)
        self._provenance = provenance
        self._agent = provenance.answerer == "agent"
        self._agent_shows_memories = self._agent and any(record.memories for record in records)

    def measure(self, conversation: Conversation, records: Sequence[Record]) -> None:
        finder, distinct = EvidenceFinder(conversation), set[Memory]()
        for record in records:
            if (memories := self._memories(record)) is not None:
                self.by_question[record.question.id] = self._search(finder, record, memories)
                distinct.update(memories)
        citations = map(finder.sources.citation, distinct)
        self._cited.update("inflated" if each.inflated else each.level for each in citations)
        self._any_sources |= any(memory.sources for memory in distinct)

    def level(self) -> Level | None:
        """One level for the whole run, so that a search without sources counts as a miss."""
        by_turn, by_session = self._cited["turn"], self._cited["session"]
        if by_turn or by_session:  # Most memories decide, so that a few cannot change recall.
            return "session" if by_session > by_turn else "turn"
        if self._any_judged:
            return "model"
        # Searches that all found nothing missed their evidence, sources or no sources.
        nothing = self.by_question and not self._cited
        return "turn" if nothing or self._cited["inflated"] else None

    def notes(self) -> list[Note]:
        return [*self._size_warnings(), *self._source_notes()]

    def _search(
        self, finder: EvidenceFinder, record: Record, memories: Sequence[Memory]
    ) -> MeasuredSearch:
        question, judged, sources = record.question, record.relevant, finder.sources
        # An agent chooses how many memories it uses.
        k = max(len(memories), 1) if self._agent else self._provenance.top_k or 1
        characters = sum([len(memory.text) for memory in memories])
        self._whole += characters >= _NEARLY_ALL * sources.characters
        self._empty += not memories
        self._cut += characters == self._provenance.max_context
        # Every owner has a turn D1:1, so another owner's memory could pass for evidence.
        if foreign := record.foreign:
            memories = [Memory("") if n in foreign else m for n, m in enumerate(memories)]
            judged = judged and tuple(place for place in judged if place not in foreign)
        citations = list(map(sources.citation, memories))
        need, sessions = finder.coverage.need(question), marking(question).sessions
        return MeasuredSearch(
            levels={
                "turn": sources.measure(citations, question.evidence, "turn", k),
                "session": sources.measure(citations, question.evidence, "session", k, sessions),
                "model": None if judged is None else retrieval.judged(judged, k),
            },
            coverage=finder.coverage.score(need, memories),
            random_coverage=finder.coverage.at_random(need, characters),
            holders=finder.holders(need, memories),
        )

    def _memories(self, record: Record) -> Sequence[Memory] | None:
        if not self._agent:
            return record.memories
        # Once an agent gives memories, an answer with none counts as a search that found nothing.
        shown = self._agent_shows_memories and record.answer is not None
        return (record.memories or ()) if shown else None

    def _size_warnings(self) -> Iterator[Note]:
        empty, whole, searches = self._empty, self._whole, self.by_question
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
        if self._cut:
            yield Note.remark(
                f"{self._cut:,} of {len(searches):,} searches were cut to their first "
                f"{self._provenance.max_context:,} characters, as --locomo-max-context says."
            )
        if self._provenance.selective is not False and 2 * whole > len(searches):
            yield Note.warning(
                "no retrieval",
                f"{whole:,} of {len(searches):,} searches returned about the whole "
                "conversation, so this measures no retrieval. Lower --locomo-top-k, or have the "
                "backend declare selective = False.",
            )

    def _source_notes(self) -> Iterator[Note]:
        level, by_turn, by_session = self.level(), self._cited["turn"], self._cited["session"]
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
        if inflated := self._cited["inflated"]:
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
        found = (search.levels for search in self.by_question.values())
        unmarked = sum(own["turn"] is None and own["session"] is not None for own in found)
        if unmarked and level == "turn":
            yield Note.remark(
                f"Recall by turn leaves out {counted(unmarked, 'question')} whose evidence is only "
                "a session. session_recall counts every question that has evidence."
            )
