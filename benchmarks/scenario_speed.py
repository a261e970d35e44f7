"""The time and memory of bm25 on the scenarios and on growth, beside the offline LoCoMo run."""

from statistics import median_low
from tempfile import TemporaryDirectory

from common import LOCOMO, measure, pytest_command


def run(dataset):
    with TemporaryDirectory() as folder:
        return measure(pytest_command("--locomo-offline", dataset=dataset), folder)


for name, dataset in {"LoCoMo": LOCOMO, "scenarios": "scenarios", "growth": "growth"}.items():
    print(f"{name:10}", median_low(run(dataset) for _ in range(3)))
