"""Who answers and who judges in a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from .._benchmarks.base import Benchmark
from .._errors import SetupError
from .._grading.answerers import Answerer, ExtractiveAnswerer, ModelAnswerer
from .._grading.judges import Judge, ModelJudge, RelevanceJudge, make_judge
from .._llm.model import DEFAULT_MODEL, Model
from .._llm.protocol import Endpoint
from .._prompt import ANSWER_PLACEHOLDERS, JUDGE_PLACEHOLDERS, Prompt
from .._provenance import Provenance
from .models import ModelChoice, without_secrets
from .settings import Settings


@dataclass(frozen=True)
class Graders:
    answerer: Answerer | None
    """None where the answers come from a file, an earlier run or an agent."""
    judge: Judge
    relevance: RelevanceJudge | None
    is_idle: bool
    """Whether the run only ingests."""

    @classmethod
    def of(cls, settings: Settings, benchmark: Benchmark, models: ModelChoice) -> Self:
        if settings.judge_name != "lexical" or settings.relevance:
            model = models.judging()
        else:
            model = Model(Endpoint.of("JUDGE"), DEFAULT_MODEL)
        prompt = _read(settings.judge_prompt, JUDGE_PLACEHOLDERS)
        return cls(
            answerer=_answerer(settings, benchmark, models),
            judge=make_judge(settings.judge_name, benchmark, model, prompt, settings.judge_repeats),
            relevance=RelevanceJudge(model) if settings.relevance else None,
            is_idle=settings.ingest_only,
        )

    @property
    def models(self) -> dict[Literal["answer", "judge"], Model]:
        """Those that the run will call, by role."""
        models: dict[Literal["answer", "judge"], Model] = {}
        if isinstance(self.answerer, ModelAnswerer):
            models["answer"] = self.answerer.model
        if judge := self.relevance or (isinstance(self.judge, ModelJudge) and self.judge):
            models["judge"] = judge.model
        return {} if self.is_idle else models

    @property
    def prompts(self) -> dict[str, str]:
        answerer = self.answerer
        answering = (
            {"answer": answerer.prompt.template} if isinstance(answerer, ModelAnswerer) else {}
        )
        return answering | self.judge.prompts

    @property
    def provenance(self) -> Provenance:
        known = (
            self.answerer.provenance if self.answerer else Provenance()
        ) | self.judge.provenance
        known = Provenance.model_validate(without_secrets(known.model_dump()))
        if self.relevance:
            known |= Provenance(relevance_model=self.relevance.model.name)
        return known | Provenance(servers=sorted({str(m.endpoint) for m in self.models.values()}))

    def require_keys(self) -> None:
        # The answerer's key waits for the backend to start, since an agent needs none.
        if judge := self.models.get("judge"):
            judge.endpoint.require_key(", or use --locomo-offline")


def _answerer(settings: Settings, benchmark: Benchmark, models: ModelChoice) -> Answerer | None:
    if settings.answers or settings.start == "judge":
        if settings.answer_prompt or settings.param or (settings.answers and settings.model):
            raise SetupError(
                "This run makes no answers. Drop the answering model, prompt or parameter."
            )
        return None
    if settings.offline:
        return ExtractiveAnswerer()
    prompt = _read(settings.answer_prompt, ANSWER_PLACEHOLDERS) or benchmark.answer_prompt
    return ModelAnswerer(models.answering(), prompt)


def _read(path: Path | None, placeholders: tuple[str, ...]) -> Prompt | None:
    return Prompt.read(path, placeholders) if path else None
