import math
import random
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.models import SAMPLE
from pytest_locomo._analysis.comparison import contrasts
from pytest_locomo._analysis.pairing import Paired, pair
from pytest_locomo._analysis.statistics import (
    difference_p_value,
    drop_p_value,
    holm,
    resampled_interval,
    score_interval,
    stratified_sample,
    wilson,
)

QUESTIONS = list(SAMPLE.questions.values())
COUNTS = st.integers(0, 300)
SIXTHS = st.integers(-6, 6)


def test_wilson_by_example():
    assert wilson(1167, 1540) == pytest.approx((0.7358, 0.7785), abs=5e-5)
    assert score_interval([1] * 7 + [0]) == pytest.approx((0.5291, 0.9776), abs=5e-5)


@given(COUNTS, COUNTS.map(lambda n: n + 1))
def test_wilson_holds_the_score_and_mirrors(right, wrong):
    low, high = wilson(right, right + wrong)
    assert 0 <= low <= right / (right + wrong) <= high <= 1
    assert wilson(wrong, right + wrong) == pytest.approx((1 - high, 1 - low))


def test_an_interval_of_part_marks_holds_the_truth_19_times_in_20():
    dice = random.Random(0)
    ends = [score_interval(dice.choices([0, 0.5, 1], [1, 5, 4], k=60)) for _ in range(1000)]
    assert 0.94 <= sum(low <= 0.65 <= high for low, high in ends) / 1000 <= 0.98


@pytest.mark.parametrize(
    ("wins", "losses", "one_sided", "two_sided"),
    [
        (0, 0, 1, 1),
        (0, 5, 1 / 32, 1 / 16),
        (5, 0, 1, 1 / 16),
        (2, 8, 56 / 1024, 112 / 1024),
        (4, 4, 163 / 256, 1),
        (131, 206, 2.6e-5, 5.2e-5),
        (209, 219, 0.332, 0.664),
    ],
)
def test_on_verdicts_the_test_is_mcnemars(wins, losses, one_sided, two_sided):
    differences = [1] * wins + [-1] * losses + [0] * 7
    assert drop_p_value(differences) == pytest.approx(one_sided, rel=0.01)
    assert difference_p_value(differences) == pytest.approx(two_sided, rel=0.01)


@given(st.lists(SIXTHS, max_size=8))
def test_the_test_agrees_with_trying_every_sign(sixths):
    sums = [sum(signed) for signed in product(*((n, -n) for n in sixths))]
    chance = sum(total <= sum(sixths) for total in sums) / len(sums)
    assert drop_p_value(n / 6 for n in sixths) == pytest.approx(chance)


def test_a_drop_among_thousands_of_scores_is_near_the_normal_curve():
    differences = [0.5, -0.5, 0.25, -0.25] * 500 + [-0.5] * 70
    deviations = sum(differences) / math.hypot(*differences)
    assert drop_p_value(differences) == pytest.approx(math.erfc(-deviations / 2**0.5) / 2, rel=0.05)


def test_holm_by_example():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_resampled_interval_by_example():
    """Of 40 fair coins, 14 to 26 come up heads in 95 of 100 throws."""
    assert resampled_interval([(1, 1), (-1, 1)] * 20) == pytest.approx((-0.3, 0.3))


def pairing(*conversations):
    rows = [(str(key), d) for key, differences in enumerate(conversations) for d in differences]
    return pair("recall", [Paired(str(n), key, d, 0) for n, (key, d) in enumerate(rows)])


@pytest.mark.parametrize(
    ("conversations", "explanation"),
    [
        ([[1, 0, 0]] * 5, "chance could explain"),
        ([[1] * 30, *[[0] * 30] * 5], "rests on a few conversations"),
    ],
)
def test_a_tie_has_an_interval_that_holds_zero(conversations, explanation):
    [verdict] = contrasts([pairing(*conversations)])
    assert verdict.tie
    assert verdict.interval[0] <= 0 < verdict.interval[1]
    assert explanation in verdict.explanation


def test_verdicts_and_intervals_never_disagree():
    dice = random.Random(0)
    pairings = [
        pairing(*(dice.choices([1, 0.5, 0, -1], [lead, 1, 5, 1], k=6) for _ in range(6)))
        for lead in range(8)
        for _ in range(5)
    ]
    for found in (contrasts(pairings), [contrasts([p])[0] for p in pairings]):
        assert {verdict.tie for verdict in found} == {True, False}
        for verdict in found:
            low, high = verdict.interval
            assert low <= verdict.difference <= high
            assert verdict.tie == (low <= 0 <= high)
            assert verdict.tie or verdict.p_value < 0.05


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
