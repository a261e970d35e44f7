"""Every metric, declared once. Reports, gates, comparisons and pages all read this."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel

from .._errors import unknown

_Share = float | None


@dataclass(frozen=True)
class Metric:
    """A score from 0 to 1, where more is better."""

    label: str
    meaning: str
    trusts: Literal["sources", "sessions"] | None = None
    """Set if it takes the memories' sources on trust. With "sources" it is by turn or by session,
    as the report's ``retrieval_level`` says. With "sessions" it is always by session."""
    testable: bool = True
    """Whether gates and comparisons may test it."""


class Metrics(BaseModel):
    """A question's figures, or their means over some questions. None is not measured."""

    f1: Annotated[
        _Share, Metric("F1", "How far the answer and the gold answer have the same words.")
    ] = None
    bleu: Annotated[
        _Share, Metric("BLEU", "The share of the answer's words that the gold answer has too.")
    ] = None
    paper_f1: Annotated[
        _Share, Metric("paper F1", "F1 as the LoCoMo paper computes it, on word stems.")
    ] = None
    hit: Annotated[
        _Share, Metric("hit", "The share of searches that found any of the evidence.", "sources")
    ] = None
    recall: Annotated[
        _Share,
        Metric("recall", "The share of the turns holding the answer that were found.", "sources"),
    ] = None
    precision: Annotated[
        _Share,
        Metric("precision", "The share of the memories asked for that hold evidence.", "sources"),
    ] = None
    mrr: Annotated[
        _Share,
        Metric("MRR", "One over the rank of the first memory that holds evidence.", "sources"),
    ] = None
    ndcg: Annotated[
        _Share, Metric("nDCG", "How near the top of the results the evidence stands.", "sources")
    ] = None
    recall_all: Annotated[
        _Share,
        Metric("full recall", "The share of searches that found all of the evidence.", "sources"),
    ] = None
    session_hit: Annotated[
        _Share,
        Metric("session hit", "The share of searches that found a right session.", "sessions"),
    ] = None
    session_recall: Annotated[
        _Share,
        Metric("session recall", "The share of the right sessions that were found.", "sessions"),
    ] = None
    session_recall_all: Annotated[
        _Share,
        Metric(
            "full session recall",
            "The share of searches that found every right session.",
            "sessions",
        ),
    ] = None
    coverage: Annotated[
        _Share,
        Metric("coverage", "How much of the needed fact is in the text that the search returned."),
    ] = None
    random_coverage: Annotated[
        _Share, Metric("random", "The coverage of as much text, taken at random.", testable=False)
    ] = None
    longest_option: Annotated[
        _Share,
        Metric(
            "longest option",
            "The accuracy of always choosing the longest option, which takes no memory.",
            testable=False,
        ),
    ] = None
    clean: Annotated[
        _Share, Metric("clean", "The share of questions on which nothing forbidden came back.")
    ] = None


DECLARED = {
    "judge": Metric("accuracy", "The share of answers that the judge found correct."),
    **{name: field.metadata[0] for name, field in Metrics.model_fields.items()},
    "task_averaged": Metric(
        "task-averaged", "The mean of the categories' accuracies.", testable=False
    ),
}
METRICS = tuple(name for name, metric in DECLARED.items() if metric.testable)
LEVELLED_METRICS = tuple(name for name, metric in DECLARED.items() if metric.trusts == "sources")
SOURCED_METRICS = tuple(name for name, metric in DECLARED.items() if metric.trusts)
FREE_METRICS = ("recall", "coverage")
"""What an offline run is judged by first, since its answers barely follow its retrieval."""
_SYNONYMS = {"score": "judge", "accuracy": "judge"}


def metric_name(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if (name := _SYNONYMS.get(name, name)) not in METRICS:
        raise unknown("metric", name, METRICS)
    return name


def is_metric(name: str) -> bool:
    return name in METRICS or name in _SYNONYMS
