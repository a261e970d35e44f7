"""Retrieval as the memories' sources show it."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._grading.retrieval import SourceMap

TURNS = st.sampled_from([f"D1:{n}" for n in range(1, 9)])
SOURCES = SourceMap(SAMPLE.conversations["sample-1"])


def measure(memories, *args, **options):
    return SOURCES.measure(list(map(SOURCES.citation, memories)), *args, **options)


def test_retrieval_by_example():
    memories = [Memory("", sources=[turn]) for turn in ("D1:9", "D1:1", "D1:1")]
    scores = measure(memories, ["D1:1", "D1:2"], "turn", k=4).scores
    gain = 1 / math.log2(3)
    assert scores == {
        "hit": 1,
        "recall": 0.5,
        "recall_all": 0,
        "precision": 0.5,
        "mrr": 0.5,
        "ndcg": gain / (1 + gain),
    }


@given(st.lists(st.lists(TURNS), max_size=5), st.lists(TURNS, min_size=1, unique=True))
def test_retrieval_is_bounded_and_a_perfect_search_scores_one(sources, evidence):
    found = measure([Memory("", sources=ids) for ids in sources], evidence, "turn", k=5)
    assert all(0 <= score <= 1 for score in found.scores.values())
    assert found.scores["recall"] == pytest.approx(1 - len(found.missed) / len(evidence))
    perfect = measure([Memory("", sources=[t]) for t in evidence], evidence, "turn", len(evidence))
    assert set(perfect.scores.values()) == {1}


def test_a_chunk_with_two_evidence_turns_ranks_no_higher_than_two_memories():
    miss, chunk = Memory("", sources=["D1:9"]), Memory("", sources=["D1:1", "D1:2"])
    scores = measure([miss, chunk], ["D1:1", "D1:2"], "turn", k=4).scores
    second, third = 1 / math.log2(3), 1 / math.log2(4)
    assert scores["ndcg"] == pytest.approx((second + third) / (1 + second))
