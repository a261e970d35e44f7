import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._analysis.report import Pairing
from pytest_locomo._analysis.sampling import stratified_sample
from pytest_locomo._analysis.statistics import drop_p_value, mcnemar, wilson
from pytest_locomo._grading.retrieval import SourceMap

QUESTIONS = list(SAMPLE.questions.values())
COUNTS = st.integers(0, 300)
TURNS = st.sampled_from([f"D1:{n}" for n in range(1, 9)])
SOURCES = SourceMap(SAMPLE.conversations["sample-1"])


def test_wilson_by_example():
    assert wilson(1167, 1540) == pytest.approx((0.7358, 0.7785), abs=5e-5)
    assert wilson(7, 8) == pytest.approx((0.5291, 0.9776), abs=5e-5)


@given(COUNTS, COUNTS.map(lambda n: n + 1))
def test_wilson_holds_the_score_and_mirrors(right, wrong):
    low, high = wilson(right, right + wrong)
    assert 0 <= low <= right / (right + wrong) <= high <= 1
    assert wilson(wrong, right + wrong) == pytest.approx((1 - high, 1 - low))


@given(COUNTS, COUNTS)
def test_the_exact_tests_are_binomial(wins, losses):
    ways = sum(math.comb(wins + losses, k) for k in range(wins + 1))
    assert drop_p_value(wins, losses) == ways / 2 ** (wins + losses)
    assert mcnemar(wins, losses) == mcnemar(losses, wins) <= 1


def alarm_rate(drop, runs=1000):
    """1,540 questions, of which 3% flip each way by chance."""
    dice, alarms = random.Random(0), 0
    baseline = Baseline(run="main", settings={}, conversations={})
    for _ in range(runs):
        flips = Counter(dice.choices("wl=", [0.03, 0.03 + drop, 0.94 - drop], k=1540))
        pairing = Pairing.model_construct(
            count=1540, difference=0, wins=flips["w"], losses=flips["l"]
        )
        alarms += not baseline.check(pairing, None).passed
    return alarms / runs


def test_the_baseline_gate_by_simulation():
    assert alarm_rate(0) <= 0.05
    assert alarm_rate(0.02) >= 0.8


@given(st.integers(1, 80), st.integers(), st.randoms(use_true_random=False))
def test_a_sample_is_stratified_whatever_the_order(size, seed, dice):
    chosen = stratified_sample(QUESTIONS, size, seed)
    assert len(chosen) == min(size, 64)
    assert chosen == stratified_sample(dice.sample(QUESTIONS, 64), size, seed)
    drawn = Counter(SAMPLE.questions[key].category for key in chosen)
    for category, count in Counter(question.category for question in QUESTIONS).items():
        assert abs(drawn[category] - len(chosen) * count / 64) <= 1
    assert size < 10 or len({SAMPLE.questions[key].conversation for key in chosen}) == 2


def test_a_seed_gives_the_same_sample_in_every_release():
    assert sorted(stratified_sample(QUESTIONS, 3, 0)) == [
        "sample-1-single_hop-q011",
        "sample-1-temporal-q017",
        "sample-2-multi_hop-q017",
    ]


def test_retrieval_by_example():
    memories = [Memory("", sources=[turn]) for turn in ("D1:9", "D1:1", "D1:1")]
    scores = SOURCES.measure(memories, ["D1:1", "D1:2"], "turn", k=4).scores
    gain = 1 / math.log2(3)
    assert scores == {
        "hit": 1,
        "recall": 0.5,
        "precision": 0.5,
        "mrr": 0.5,
        "ndcg": gain / (1 + gain),
    }


@given(st.lists(st.lists(TURNS), max_size=5), st.lists(TURNS, min_size=1, unique=True))
def test_retrieval_is_bounded_and_a_perfect_search_scores_one(sources, evidence):
    found = SOURCES.measure([Memory("", sources=ids) for ids in sources], evidence, "turn", k=5)
    assert all(0 <= score <= 1 for score in found.scores.values())
    assert found.scores["recall"] == pytest.approx(1 - len(found.missed) / len(evidence))
    perfect = SOURCES.measure(
        [Memory("", sources=[t]) for t in evidence], evidence, "turn", len(evidence)
    )
    assert set(perfect.scores.values()) == {1}
