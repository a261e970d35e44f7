"""Every metric, declared once. Reports, gates, comparisons and pages all read this."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel

from .._errors import unknown

_Share = float | None


@dataclass(frozen=True)
class Metric:
    """A score from 0 to 1, where more is better."""

    label: str
    trusts: Literal["sources", "sessions"] | None = None
    """Set if it takes the memories' sources on trust. With "sources" it is by turn or by session,
    as the report's ``retrieval_level`` says. With "sessions" it is always by session."""
    testable: bool = True
    """Whether gates and comparisons may test it."""
    meaning: str = ""
    """The sentence that pages show. A field of ``Metrics`` gives it as its docstring."""


class Metrics(BaseModel, use_attribute_docstrings=True):
    """A question's figures, or their means over some questions. None is not measured."""

    f1: Annotated[_Share, Metric("F1")] = None
    """How far the answer and the gold answer have the same words."""
    bleu: Annotated[_Share, Metric("BLEU")] = None
    """The share of the answer's words that the gold answer has too."""
    paper_f1: Annotated[_Share, Metric("paper F1")] = None
    """F1 as the LoCoMo paper computes it, on word stems."""
    hit: Annotated[_Share, Metric("hit", "sources")] = None
    """The share of searches that found any of the evidence."""
    recall: Annotated[_Share, Metric("recall", "sources")] = None
    """The share of the turns holding the answer that were found."""
    precision: Annotated[_Share, Metric("precision", "sources")] = None
    """The share of the memories asked for that hold evidence."""
    mrr: Annotated[_Share, Metric("MRR", "sources")] = None
    """One over the rank of the first memory that holds evidence."""
    ndcg: Annotated[_Share, Metric("nDCG", "sources")] = None
    """How near the top of the results the evidence stands."""
    recall_all: Annotated[_Share, Metric("full recall", "sources")] = None
    """The share of searches that found all of the evidence."""
    session_hit: Annotated[_Share, Metric("session hit", "sessions")] = None
    """The share of searches that found a right session."""
    session_recall: Annotated[_Share, Metric("session recall", "sessions")] = None
    """The share of the right sessions that were found."""
    session_recall_all: Annotated[_Share, Metric("full session recall", "sessions")] = None
    """The share of searches that found every right session."""
    coverage: Annotated[_Share, Metric("coverage")] = None
    """How much of the needed fact is in the text that the search returned."""
    random_coverage: Annotated[_Share, Metric("random", testable=False)] = None
    """The coverage of as much text, taken at random."""
    longest_option: Annotated[_Share, Metric("longest option", testable=False)] = None
    """The accuracy of always choosing the longest option, which takes no memory."""
    clean: Annotated[_Share, Metric("clean")] = None
    """The share of questions on which nothing forbidden came back."""


DECLARED = {
    "judge": Metric("accuracy", meaning="The share of questions that were marked right."),
    **{n: replace(f.metadata[0], meaning=f.description) for n, f in Metrics.model_fields.items()},
    "task_averaged": Metric(
        "task-averaged", testable=False, meaning="The mean of the categories' accuracies."
    ),
}
METRICS = tuple(name for name, metric in DECLARED.items() if metric.testable)
LEVELLED_METRICS = tuple(name for name, metric in DECLARED.items() if metric.trusts == "sources")
SOURCED_METRICS = tuple(name for name, metric in DECLARED.items() if metric.trusts)
FREE_METRICS = ("recall", "coverage")
"""What an offline run is judged by first, since its answers barely follow its retrieval."""


def metric_name(text: str) -> str:
    if (name := text.strip().lower().replace("-", "_")) not in METRICS:
        raise unknown("metric", name, METRICS)
    return name
