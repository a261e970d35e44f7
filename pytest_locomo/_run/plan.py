"""Everything that can be read and checked before anything is paid for."""

import os
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import _registry
from .._analysis.baseline import Baseline
from .._analysis.gate import Threshold, parse_fraction
from .._analysis.report import FILE_NAME as REPORT
from .._errors import SetupError
from .._grading.answerers import Answerer, ExtractiveAnswerer, ModelAnswerer
from .._grading.judges import ModelJudge, RelevanceJudge, make_judge
from .._inputs.answers import AnswerFile, Fields, read_answers
from .._inputs.errata import read_errata
from .._inputs.locate import SAMPLE, load_dataset
from .._llm.model import DEFAULT_MODEL, Model
from .._llm.protocol import Endpoint
from .._prompt import ANSWER_PLACEHOLDERS, JUDGE_PLACEHOLDERS, Prompt
from .._provenance import Provenance
from .._text import digest, guard_secrets, is_secret, redact, slug
from .settings import Settings
from .store import Store

_RUN_NAME = re.compile(r"\w[\w.+-]{0,99}")


def answering_model(settings: Settings) -> str:
    return settings.model or os.environ.get("MODEL") or DEFAULT_MODEL


class Plan:
    def __init__(
        self, settings: Settings, folders: Sequence[Path], *, overridden: bool, own_tests: bool
    ) -> None:
        """``overridden`` is for a backend from conftest.py, which ``own_tests`` may also bring."""
        self.overridden = overridden
        self.settings = settings
        self.backend = settings.backend
        self.options = _registry.parse_options(settings.option)
        self.needs_backend = not settings.answers and settings.start in (None, "search")
        self.expected: set[str] | None = None
        """The questions to run, where a file or an earlier run limits them."""
        self.available: set[str] | None = None
        """Those of them that it has the work for."""
        self.headline = "from conftest.py" if overridden else ""
        self._dataset_choice = settings.dataset
        guard_secrets(self.options)

        self.thresholds = [Threshold.parse(text) for text in settings.fail_under]
        self.max_drop = parse_fraction(settings.max_drop) if settings.max_drop else None
        if settings.reuse:
            self._inherit(settings.reuse)
        findable = (
            not own_tests or ":" in str(self.backend) or self.backend in _registry.installed()
        )
        if self.backend and self.needs_backend and findable and not overridden:
            kind = _registry.find(self.backend, folders)
            _registry.resolve_options(kind, self.options)
            self.headline = kind.headline(self.options)
        self.run_id = self._name()
        self.folder = settings.report_dir / self.run_id
        self.dataset = load_dataset(self._dataset_choice, folders)
        self.answerer = self._answerer()
        judge_model = Model(Endpoint.of("JUDGE"), settings.judge_model or DEFAULT_MODEL)
        if settings.judge_model and (settings.judge == "lexical" or settings.offline):
            raise SetupError("The lexical judge takes no model. Leave it out.")
        self.judge = make_judge(
            settings.judge or ("lexical" if settings.offline else "lenient"),
            self.dataset.benchmark,
            judge_model,
            _prompt(settings.judge_prompt, JUDGE_PLACEHOLDERS),
            settings.judge_repeats,
        )
        self.relevance = None
        if settings.relevance:
            self.relevance = RelevanceJudge(judge_model)

        self.answer_file = self._answer_file()
        self.disputed = read_errata(settings.errata, self.dataset) if settings.errata else None
        self.ruler = self._ruler()
        self.baseline = self._baseline()

    @property
    def gated(self) -> bool:
        return bool(self.thresholds or self.baseline) and not self.settings.ingest_only

    @property
    def models(self) -> set[tuple[Endpoint, str]]:
        users = () if self.settings.ingest_only else (self.answerer, self.judge, self.relevance)
        kinds = ModelAnswerer | ModelJudge | RelevanceJudge
        return {(user.model.endpoint, user.model.name) for user in users if isinstance(user, kinds)}

    @property
    def arguments(self) -> dict[str, Any]:
        """What ``locomo clean`` and a reusing run need. Secrets must be given again."""
        dataset = self._dataset_choice
        return {
            "backend": self.backend,
            "named": not self.overridden,
            "options": {
                name: value
                for name, value in self.options.items()
                if not is_secret(name) and redact(value) == value
            },
            "dataset": str(Path(dataset).absolute()) if dataset and dataset != SAMPLE else dataset,
            "model": answering_model(self.settings),
        }

    def _inherit(self, name: str) -> None:
        with Store(self.settings.report_dir / name) as source:
            if not (arguments := source.fact("arguments")):
                raise SetupError(f"The run {name!r} stored nothing. Run it again first.")
            if not self.needs_backend:
                self.expected = set(source.fact("selected"))
                phase = "search" if self.settings.start == "answer" else "answer"
                self.available = source.questions_with(phase)
        changed = [
            key
            for key, value in self.options.items()
            if not is_secret(key) and arguments["options"].get(key) != value
        ]
        if changed and not self.needs_backend:
            raise SetupError(
                f"The option {changed[0]} differs from the run {name!r}, whose searches would be "
                "kept. Drop it, or use --locomo-from=search."
            )
        self.backend = self.backend or arguments["backend"]
        self.options = arguments["options"] | self.options
        self._dataset_choice = self._dataset_choice or arguments["dataset"]
        if self.needs_backend and not self.backend:
            raise SetupError(f"The run {name!r} judged a file. Use --locomo-from=judge.")

    def _name(self) -> str:
        if (name := self.settings.run) is None:
            system = slug((self.backend or "answers").rpartition(":")[2])[:40] or "run"
            return f"{system}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        if not _RUN_NAME.fullmatch(name):
            raise SetupError(
                f"--locomo-run={name!r} becomes a folder's name. "
                "Use up to 100 letters, digits and . _ + -, starting with a letter or digit."
            )
        return name

    def _answerer(self) -> Answerer | None:
        settings = self.settings
        if settings.answers or settings.start == "judge":
            if settings.answer_prompt or (settings.answers and settings.model):
                raise SetupError("This run makes no answers. Drop the answering model or prompt.")
            return None
        if settings.offline:
            return ExtractiveAnswerer()
        prompt = (
            _prompt(settings.answer_prompt, ANSWER_PLACEHOLDERS)
            or self.dataset.benchmark.answer_prompt
        )
        return ModelAnswerer(Model(Endpoint.default(), answering_model(settings)), prompt)

    def _answer_file(self) -> AnswerFile | None:
        settings = self.settings
        if not settings.answers:
            return None
        fields = Fields(settings.question_field, settings.answer_field, settings.verdict_field)
        file = read_answers(settings.answers, self.dataset, fields)
        self.expected = {question.id for question in file.expected}
        self.available = set(file.answers)
        return file

    def _ruler(self) -> dict[str, Any]:
        """What is known so far. A started backend and a reused run each add their part."""
        settings = self.settings
        ruler: dict[str, Any] = {"backend": self.backend, **self.dataset.provenance.model_dump()}
        if self.backend and self.needs_backend and not self.overridden:
            ruler["backend_version"] = _registry.version(self.backend)
        if settings.top_k and not self.answer_file:
            ruler["top_k"] = settings.top_k
        if self.answerer:
            ruler |= self.answerer.provenance.model_dump()
        elif file := self.answer_file:
            texts = {key: answer.text for key, answer in file.answers.items()}
            ruler |= {"answerer": "file", "answers": file.name, "answers_hash": digest(texts)[:16]}
        elif settings.model:
            ruler["model"] = settings.model
        ruler |= self.judge.provenance.model_dump()
        if self.relevance:
            ruler["relevance_model"] = self.relevance.model.name
        return ruler | {
            "servers": sorted({str(endpoint) for endpoint, _ in self.models}),
            "reuses": settings.reuse and f"{settings.reuse}, from {settings.start}",
            "pytest_locomo": version("pytest-locomo"),
        }

    def _baseline(self) -> Baseline | None:
        if not (name := self.settings.baseline):
            return None
        places = (Path(name), Path(name, REPORT), self.settings.report_dir / name / REPORT)
        if not (path := next((place for place in places if place.is_file()), None)):
            raise SetupError(
                f"The baseline {name!r} is neither a file nor a finished run in "
                f"{self.settings.report_dir}. Check its name."
            )
        if path.resolve() == (self.folder / REPORT).resolve():
            raise SetupError("A run cannot be its own baseline. Give --locomo-run a new name.")
        baseline = Baseline.read(path)
        baseline.require_same_scale(Provenance(**self.ruler))
        return baseline


def _prompt(path: Path | None, placeholders: tuple[str, ...]) -> Prompt | None:
    return Prompt.read(path, placeholders) if path else None
