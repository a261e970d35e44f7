"""Retrieval as the memories' text shows it."""

from dataclasses import replace
from datetime import datetime
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.models import SAMPLE
from pytest_locomo import Conversation, Memory, Question, Session, Turn
from pytest_locomo._grading.evidence import EvidenceFinder
from reports import TURNS, evidence, without_sources

FINDER = EvidenceFinder(SAMPLE.conversations["sample-1"])
ASKED = {q.id[-4:]: q for q in SAMPLE.questions.values() if q.conversation == "sample-1"}
LEASE, STREET, RACES, ADVERSARIAL = (ASKED[key] for key in ("q000", "q001", "q018", "q027"))
STORE = list(TURNS["sample-1"].values())
SAID = {turn.id: turn for s in SAMPLE.conversations["sample-1"].sessions for turn in s.turns}


def coverage(question, *memories):
    found = [Memory(memory) if isinstance(memory, str) else memory for memory in memories]
    return FINDER.coverage.score(FINDER.coverage.need(question), found)


def missed(question, *memories):
    return [turn.id for turn in FINDER.missed(question, memories)]


def test_a_rewritten_fact_is_covered_and_a_lost_one_is_not():
    assert coverage(STREET, "Ines has bakeries on Harbour Street.") == 1
    assert coverage(STREET, "Ines is proud of her bakery.") == pytest.approx(
        (2 / 4 + 2 / 4 + 0) / 3
    )
    assert coverage(STREET) == 0


def test_citing_a_turn_or_handing_back_the_question_wins_nothing():
    assert coverage(STREET, Memory("nothing", sources=STREET.evidence)) == 0
    assert coverage(STREET, f"Results for: {STREET.text}") == 0


@given(st.permutations(STREET.text.split()), st.sampled_from([" ", ",", "_"]), st.booleans())
def test_the_question_wins_nothing_however_it_is_spelt_or_ordered(words, separator, is_upper):
    echo = separator.join(words).upper() if is_upper else separator.join(words).lower()
    assert coverage(STREET, echo) == 0
    assert coverage(STREET, f"Here is every memory kept that seems to match: {echo}") == 0
    assert coverage(STREET, f"{echo} Harbour") == coverage(STREET, "Harbour")


@pytest.mark.parametrize("echo", ["Ines has a bakery.", "Results: bakeries, streets, Ines"])
def test_the_questions_keywords_win_nothing(echo):
    assert coverage(STREET, echo) == 0


@pytest.mark.parametrize("separator", [" ", ",", "_", "7", "\u200b", "\uff0c", "\u4e2d"])
def test_words_count_only_when_they_stand_together(separator):
    filler = ["".join(letters) for letters in product("bcdfg", repeat=3)]
    words = ["Ines", *filler, "bakery", *filler, "street", *filler, "harbour"]
    assert coverage(STREET, separator.join(words)) == coverage(STREET, " ".join(words)) <= 0.5


def test_a_date_counts_most_if_spelt_out_and_less_if_only_the_sessions_is_known():
    fact = "Ines signed the lease for her bakery"
    spelt = coverage(LEASE, f"{fact} on March 3rd, 2024.")
    said = coverage(LEASE, Memory(fact, datetime(2024, 3, 4)))
    assert spelt > said > coverage(LEASE, fact) == coverage(LEASE, Memory(fact, "9 May 2023"))
    assert said == coverage(LEASE, Memory(fact, "2024-03-04"))


def test_a_question_without_an_answer_has_no_coverage():
    assert coverage(ADVERSARIAL, *STORE) is None


def test_a_question_without_evidence_is_covered_by_its_gold_answer():
    unlabelled = replace(STREET, evidence=())
    assert coverage(unlabelled, *evidence(STREET)) == 1
    assert coverage(unlabelled, "Tobias runs.") == 0


@given(
    st.sampled_from([LEASE, STREET, RACES]),
    st.lists(st.sampled_from(STORE)),
    st.text("May 3,\n\0\u4e2d"),
)
def test_more_memories_never_cover_less(question, memories, text):
    assert 0 <= coverage(question, *memories) <= coverage(question, *memories, text) <= 1


def test_random_text_scores_more_the_longer_it_is():
    need = FINDER.coverage.need(RACES)
    scores = [FINDER.coverage.at_random(need, size) for size in (0, 300, 10**6)]
    assert 0 == scores[0] < scores[1] < scores[2] == coverage(RACES, *STORE)


def test_missed_evidence_goes_by_sources_where_there_are_any():
    assert missed(RACES, Memory("x", sources=["D3:4"])) == ["D5:8"]
    assert missed(RACES, Memory("x", sources=["session_5"])) == ["D3:4"]
    assert missed(RACES) == ["D3:4", "D5:8"]


def test_missed_evidence_goes_by_text_otherwise():
    assert missed(RACES, *without_sources(evidence(RACES))) == []
    assert missed(RACES, Memory("Tobias finished the Lakeside half marathon")) == ["D5:8"]


@pytest.mark.parametrize("stored", [lambda memories: memories, without_sources])
def test_a_verbatim_store_holds_exactly_the_turns_that_it_kept(stored):
    kept = STORE[::2]
    held = [turn.id for turn in SAID.values() if FINDER.holds(turn, stored(kept))]
    assert held == [memory.sources[0] for memory in kept]


def test_a_rewritten_memory_is_traced_to_its_turn():
    memories = [Memory("Likes tea. Tobias completed a half marathon at Lakeside in May.")]
    assert [turn.id for turn in SAID.values() if FINDER.holds(turn, memories)] == ["D3:4"]


def about(said, asked, gold):
    """A conversation of one turn, said on 8 May 2023, and the need of a question about it."""
    session = Session("s", datetime(2023, 5, 8), [Turn("t", "Ana", said)])
    finder = EvidenceFinder(Conversation("c", ["Ana"], [session]))
    return finder, finder.coverage.need(Question("q", "c", "temporal", asked, gold, ("t",)))


@pytest.mark.parametrize(
    ("time", "credit"), [("1 May 2023", 1), ("8 May 2023", 0.75), ("2023", 0), ("9 May 2023", 0)]
)
def test_the_gold_date_counts_in_full_and_the_day_it_was_said_in_part(time, credit):
    finder, need = about("I sailed a week ago.", "When did Ana sail?", "1 May 2023")
    (passage,) = finder.coverage.passages(need, [Memory("Ana sailed a week ago.", time)])
    assert need.date_credit(passage) == credit


@pytest.mark.parametrize(("kept", "places"), [("figs and plums", [0]), ("figs", [])])
def test_a_cited_turn_survives_with_half_of_its_gold_words(kept, places):
    fruit = "figs, plums, pears, limes"
    finder, need = about(f"I grow {fruit}.", "What does Ana grow?", fruit)
    assert finder.holders(need, [Memory(f"Ana grows {kept}.", sources=["t"])]) == {"t": places}
