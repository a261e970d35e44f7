"""Who answers and who judges in a run."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .._benchmarks.base import Benchmark
from .._errors import SetupError
from .._grading.answerers import Answerer, AnswererChoice
from .._grading.judges import Judge, JudgeChoice, RelevanceJudge
from .._grading.prompts import ANSWER_PLACEHOLDERS, JUDGE_PLACEHOLDERS, Prompt
from .._llm.model import Model
from .._llm.protocol import Role
from .._provenance import Provenance
from .models import ModelChoice, without_secrets
from .settings import Settings


@dataclass(frozen=True)
class Graders:
    answerer: Answerer | None
    """None where the answers come from a file or an earlier run."""
    judge: Judge
    relevance: RelevanceJudge | None
    is_idle: bool
    """Whether the run only ingests."""

    @classmethod
    def of(cls, settings: Settings, benchmark: Benchmark, models: ModelChoice) -> Self:
        prompt = _read(settings.judge_prompt, JUDGE_PLACEHOLDERS)
        choice = JudgeChoice(
            models.judging, settings.judge, settings.offline, prompt, settings.judge_repeats
        )
        return cls(
            judge=benchmark.judge(choice),
            relevance=RelevanceJudge(models.judging()) if settings.relevance else None,
            answerer=_answerer(settings, benchmark, models),
            is_idle=settings.ingest_only,
        )

    def preload(self) -> None:
        """Make the slow imports ahead, while pytest collects or xdist's workers start."""
        with suppress(ImportError):  # It is raised again where the module is needed.
            if self.models:
                from .._llm import sdk  # noqa: F401
            from .._grading import overlap  # noqa: F401

    @property
    def models(self) -> dict[Role, Model]:
        """Those that the run will call, by role."""
        models: dict[Role, Model] = {}
        if self.answerer and self.answerer.model:
            models["answer"] = self.answerer.model
        if judge := (self.relevance or self.judge).model:
            models["judge"] = judge
        return {} if self.is_idle else models

    @property
    def prompts(self) -> dict[str, str]:
        return (self.answerer.prompts if self.answerer else {}) | self.judge.prompts

    @property
    def provenance(self) -> Provenance:
        known = self.judge.provenance
        if self.answerer:
            known |= self.answerer.provenance
        known = Provenance.model_validate(without_secrets(known.model_dump()))
        if self.relevance:
            known |= Provenance(relevance_model=self.relevance.model.name)
        return known | Provenance(servers=sorted({str(m.endpoint) for m in self.models.values()}))


def _answerer(settings: Settings, benchmark: Benchmark, models: ModelChoice) -> Answerer | None:
    if settings.answers or settings.start == "judge":
        if settings.answer_prompt or settings.param or (settings.answers and settings.model):
            raise SetupError(
                "This run makes no answers. Drop the answering model, prompt or parameter."
            )
        return None
    prompt = _read(settings.answer_prompt, ANSWER_PLACEHOLDERS)
    return benchmark.answerer(AnswererChoice(models.answering, settings.offline, prompt))


def _read(path: Path | None, placeholders: tuple[str, ...]) -> Prompt | None:
    return Prompt.read(path, placeholders) if path else None
