"""LoCoMo."""

from .._model import ADVERSARIAL, CATEGORY_IDS
from . import prompts
from .base import Benchmark, Category

LOCOMO = Benchmark(
    name="locomo",
    title="LoCoMo",
    categories={
        name: Category(name, number, counts=name != ADVERSARIAL)
        for name, number in CATEGORY_IDS.items()
    },
    answer_prompt=prompts.ANSWER,
    decline_rubric=prompts.ADVERSARIAL,
)
