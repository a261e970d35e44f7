"""How often the baseline gate fails a run that is no worse, and catches one that is."""

import random

from pytest_locomo._analysis.statistics import SIGNIFICANCE, drop_p_value, holm

QUESTIONS, RUNS, NOISE = 1540, 10_000, 0.03
SIZES = {"judge": [1], "recall": [1, 1, 1 / 2, 1 / 3], "coverage": [0.05, 0.1, 0.2, 0.4]}


def alarm_rate(metrics, drop):
    """Each score moves on 3% of questions each way. The first falls on ``drop`` more of them."""
    dice, alarms = random.Random(0), 0
    for _ in range(RUNS):
        p_values = []
        for place, metric in enumerate(metrics):
            falls = NOISE + (0 if place else drop)
            signs = dice.choices([1, -1, 0], [NOISE, falls, 1 - NOISE - falls], k=QUESTIONS)
            p_values.append(drop_p_value(s * dice.choice(SIZES[metric]) for s in signs if s))
        alarms += min(holm(p_values)) <= SIGNIFICANCE
    return alarms / RUNS


for metrics in (["judge"], ["recall"], ["recall", "coverage", "judge"]):
    rates = f"{alarm_rate(metrics, 0):.1%} false alarms, {alarm_rate(metrics, 0.02):.1%} caught"
    print(f"{', '.join(metrics)}: {rates}")
