"""A run's flags, checked for type and range."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from .._errors import SetupError
from .._llm.pool import Limits
from .._registry import parse_options
from .._text import guard_secrets
from .._workers.worker import CallLimits

Seconds = Annotated[float, Field(gt=0, le=1e7)]
Start = Literal["search", "answer", "judge"]
_START_SECONDS = 60


class Settings(BaseModel):
    """A field for each flag. None means that the user left it out."""

    backend: str | None = None
    answers: Path | None = None
    question_field: str | None = None
    answer_field: str | None = None
    verdict_field: str | None = None
    option: list[str] = []
    dataset: str | None = None
    questions: Path | None = None
    offline: bool = False
    model: str | None = None
    judge_model: str | None = None
    param: list[str] = []
    judge_param: list[str] = []
    judge: str | None = None
    judge_repeats: PositiveInt = 1
    answer_prompt: Path | None = None
    judge_prompt: Path | None = None
    relevance: bool = False
    top_k: PositiveInt | None = None
    max_context: Annotated[int, Field(ge=0)] | None = None
    limit: PositiveInt | None = None
    seed: int = 0
    concurrency: PositiveInt = Limits.concurrency
    timeout: Seconds = Limits.timeout
    retry_for: Seconds = Limits.retry_for
    ingest_timeout: Seconds = 6 * 3600
    token_budget: Annotated[int, Field(ge=0)] = 0
    cost_budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    cache: bool = False
    no_cache: bool = False
    run: str | None = None
    reuse: str | None = None
    start: Start | None = Field(default=None, alias="from")
    ingest_only: bool = False
    conformance: bool = False
    explore: bool = False
    estimate: bool = False
    diagnose: bool = False
    fail_under: list[str] = []
    fail_over: list[str] = []
    metric: list[str] = []
    baseline: str | None = None
    max_drop: str | None = None
    errata: Path | None = None
    report_dir: Path = Path("reports")
    show_wrong: bool = False

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            flag = str(first["loc"][0]).replace("_", "-")
            raise SetupError(f"--locomo-{flag}={first['input']}: {first['msg']}.") from None
        for broken, remedy in settings._rules():
            if broken:
                raise SetupError(remedy)
        return settings

    def backend_options(self) -> dict[str, str]:
        """By name. From here on, the secrets among them are kept out of all output."""
        guard_secrets(options := parse_options(self.option))
        return options

    @property
    def limits(self) -> Limits:
        return Limits(self.concurrency, self.timeout, self.retry_for)

    @property
    def call_limits(self) -> CallLimits:
        """Each has the retry time added, since a backend may be waiting for a model's retries."""
        # The default time-out is long enough for a reasoning model. A start that hangs ends sooner.
        starting = self.timeout if "timeout" in self.model_fields_set else _START_SECONDS
        return CallLimits(
            concurrency=self.concurrency,
            start_seconds=starting + self.retry_for,
            call_seconds=self.timeout + self.retry_for,
            ingest_seconds=self.ingest_timeout,
        )

    @property
    def judge_name(self) -> str:
        return self.judge or ("lexical" if self.offline else "lenient")

    @property
    def needs_backend(self) -> bool:
        return not self.answers and self.start in (None, "search")

    def _rules(self) -> list[tuple[object, str]]:
        wants_model = self.model or self.answer_prompt or self.relevance
        fields = self.question_field or self.answer_field or self.verdict_field
        return [
            (
                not (self.backend or self.answers or self.reuse),
                "Add --locomo-backend=NAME or --locomo-answers=FILE, to start a run or resume one.",
            ),
            (
                self.answers and (self.backend or self.reuse or self.ingest_only),
                "--locomo-answers judges a file, and takes no backend or earlier run. Drop one.",
            ),
            (fields and not self.answers, "A field's name needs --locomo-answers=FILE."),
            (
                bool(self.reuse) != bool(self.start),
                "Give both --locomo-reuse=RUN and --locomo-from=search, answer or judge.",
            ),
            (
                self.reuse and self.reuse == self.run,
                "A run cannot reuse itself. Give --locomo-run a new name.",
            ),
            (
                self.offline and (wants_model or self.judge not in (None, "lexical")),
                "--locomo-offline uses no model. Drop it, or drop the model, prompt or judge. "
                "If an ini file sets it, add -o locomo_offline=false.",
            ),
            (
                self.judge_name == "lexical" and (self.judge_model or self.judge_param),
                "The lexical judge takes no model or parameter. Leave it out.",
            ),
            (
                self.diagnose and (self.ingest_only or not self.needs_backend),
                "--locomo-diagnose needs a run that searches. Drop it.",
            ),
            (self.metric and not self.baseline, "--locomo-metric needs --locomo-baseline."),
            (self.max_drop and not self.baseline, "--locomo-max-drop needs --locomo-baseline."),
            (
                self.ingest_only and self.start in ("answer", "judge"),
                f"--locomo-from={self.start} ingests nothing. Drop --locomo-ingest-only.",
            ),
            (
                self.estimate and self.conformance and not self.explore,
                "--locomo-conformance has no estimate. Drop one.",
            ),
            (self.explore and not self.backend, "--locomo-explore needs --locomo-backend."),
            (self.conformance and not self.backend, "--locomo-conformance needs --locomo-backend."),
        ]
