"""How often the baseline gate fails a run that is no worse, and catches one that is."""

import numpy as np

from pytest_locomo._analysis.statistics import SIGNIFICANCE, drop_p_value, holm

NOISE = 0.03
QUESTIONS = {"multi_hop": 282, "temporal": 321, "open_domain": 96, "single_hop": 841}
SIZES = {"judge": [1], "recall": [1, 1, 1 / 2, 1 / 3], "coverage": [0.05, 0.1, 0.2, 0.4]}


def differences(dice, metric, count, falling):
    """A score moves on 3% of the questions each way, and falls on this share more of them."""
    falls = NOISE + falling
    signs = dice.choice([1, -1, 0], count, p=[NOISE, falls, 1 - NOISE - falls])
    signs = signs[signs != 0]
    return (signs * dice.choice(SIZES[metric], len(signs))).tolist()


def alarm_rate(metrics, each, falling):
    """``falling`` has the first metric's further share by category. ``each`` tests them apart."""
    dice, alarms, runs = np.random.RandomState(0), 0, 1000 if falling else 10_000
    for _ in range(runs):
        tests = []
        for place, metric in enumerate(metrics):
            rows = [
                differences(dice, metric, count, 0 if place else falling.get(category, 0))
                for category, count in QUESTIONS.items()
            ]
            tests += rows if each else [[step for row in rows for step in row]]
        alarms += min(holm(list(map(drop_p_value, tests)))) <= SIGNIFICANCE
    return f"{alarms / runs:.1%}"


print("metrics | false alarms | 2% of all fall | 8 points in", " | in ".join(QUESTIONS))
for metrics, each in [
    (["judge"], False),
    (["recall"], False),
    (["recall", "coverage", "judge"], False),
    (["recall"], True),
    (["recall", "coverage", "judge"], True),
]:
    eight_points = 0.08 / np.mean(SIZES[metrics[0]])
    cases = [{}, dict.fromkeys(QUESTIONS, 0.02), *({name: eight_points} for name in QUESTIONS)]
    names = ", ".join(f"each.{metric}" if each else metric for metric in metrics)
    print(names, *(alarm_rate(metrics, each, case) for case in cases), sep=" | ", flush=True)
