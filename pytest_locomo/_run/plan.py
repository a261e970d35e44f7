"""Everything that can be read and checked before anything is paid for."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from .. import _registry
from .._analysis.baseline import Baseline
from .._analysis.gate import Gates
from .._analysis.report import FILE_NAME as REPORT
from .._backend import Backend
from .._benchmarks.registry import is_named_dataset, load_dataset
from .._errors import SetupError
from .._grading.answerers import AgentAnswerer
from .._llm.budget import require_price
from .._llm.model import DEFAULT_MODEL
from .._notes import Note
from .._provenance import Provenance, changes
from .._results.answers import AnswerFile, read_answers
from .._results.fields import FieldNames
from .._results.joining import read_errata
from .._text import counted, digest, is_secret, redact, slug
from .._workers.messages import Profile
from .._workload import Workload
from .command import SWEEP_CACHE, Commands
from .graders import Graders
from .models import ModelChoice
from .selection import Selection
from .settings import Settings
from .store import FILE_NAME as STORE
from .store import Store
from .stored import Arguments

_RUN_NAME = re.compile(r"\w[\w.+-]{0,99}")


@dataclass(frozen=True)
class Invocation:
    """How pytest was started."""

    arguments: Sequence[str]
    ini_overrides: Sequence[str]
    """Further arguments that undo what the ini file sets to stop a run."""
    folders: Sequence[Path]
    """Where backends and datasets are looked for: the current folder and pytest's rootdir."""
    overridden: bool
    """Whether conftest.py builds the backend."""
    own_tests: bool
    """Whether it names test modules, which may build the backend too."""
    only_lists: bool
    """Whether no test will run, so that no server is asked and no key is needed."""
    expressions: str = ""
    """What -k and -m select by."""


class Plan:
    def __init__(self, settings: Settings, invocation: Invocation) -> None:
        self.settings = settings
        self.invocation = invocation
        self.backend = settings.backend
        self.options = settings.backend_options()
        self.expected: set[str] | None = None
        """The questions to run, where a file or an earlier run limits them."""
        self.available: set[str] | None = None
        """Of the expected questions, those for which the file or run has an answer or search."""
        self._dataset_choice, self._questions_file = settings.dataset, settings.questions
        self._seed = settings.seed
        self.models = ModelChoice(settings)  # It guards the keys among the parameters.
        if settings.reuse:
            self._inherit(settings.reuse)
        self.headline = self._check_backend()
        self.run_id = self._name()
        self.folder = settings.report_dir / self.run_id
        self.commands = Commands(invocation.arguments, self.run_id, invocation.ini_overrides)
        self.dataset = load_dataset(
            self._dataset_choice, invocation.folders, self._questions_file, self._seed
        )
        self.answer_file = self._answer_file()
        self.disputed = read_errata(settings.errata, self.dataset) if settings.errata else None
        baseline = self._baseline()
        self.gates = Gates.parse(
            self.dataset,
            settings.fail_under,
            settings.fail_over,
            baseline,
            settings.max_drop,
            settings.metric,
            offline=settings.judge_name == "lexical",
        )
        stored = self._stored_provenance()
        self._baseline_settings = baseline.settings if baseline else Provenance()
        self.models.earlier = stored or self._baseline_settings
        self.graders = Graders.of(settings, self.dataset.benchmark, self.models)
        if baseline:
            baseline.require_same_scale(self.provenance)
        if not invocation.only_lists:
            self._check_models()

    @property
    def gated(self) -> bool:
        return bool(self.gates) and not self.settings.ingest_only

    @property
    def has_real_chats(self) -> bool:
        """Only a team's own logs take their questions from a second place."""
        return self._questions_file is not None

    @property
    def own_cache(self) -> Path | None:
        """Where replies are kept that no other run or sweep may use."""
        return None if self.settings.cache else Path(os.environ.get(SWEEP_CACHE) or self.folder)

    @property
    def backend_class(self) -> type[Backend] | None:
        """None where a fixture builds the backend, or the run needs none."""
        name, invocation = self.backend, self.invocation
        if not (name and self.settings.needs_backend) or invocation.overridden:
            return None
        if invocation.own_tests and ":" not in name and name not in _registry.installed():
            return None
        return _registry.find(name, invocation.folders)

    @cached_property
    def workload(self) -> Workload:
        return _registry.workload(self.backend_class, self.options, self.settings.top_k)

    @property
    def arguments(self) -> Arguments:
        dataset, questions = self._dataset_choice, self._questions_file
        if dataset and not is_named_dataset(dataset):
            dataset = str(Path(dataset).absolute())
        return Arguments(
            backend=self.backend,
            named=not self.invocation.overridden,
            options={n: v for n, v in self.options.items() if not is_secret(n) and redact(v) == v},
            dataset=dataset,
            questions=str(questions.absolute()) if questions else None,
            seed=self._seed,
            model=self.models.answering_name,
        )

    @property
    def provenance(self) -> Provenance:
        """What is known so far. A started backend and a reused run each add their part."""
        settings = self.settings
        known = Provenance(backend=self.backend) | self.dataset.provenance | self.graders.provenance
        if self.backend and settings.needs_backend and not self.invocation.overridden:
            known |= Provenance(backend_version=_registry.version(self.backend))
        if file := self.answer_file:
            texts = digest({key: answer.text for key, answer in file.answers.items()})
            known |= Provenance(answerer="file", answers=file.name, answers_hash=texts[:16])
        elif settings.top_k:
            known |= Provenance(top_k=settings.top_k)
        if settings.max_context is not None and not file:
            known |= Provenance(max_context=settings.max_context or None)
        if settings.start == "judge" and settings.model:
            known |= Provenance(model=settings.model)
        return known | Provenance(
            reuses=settings.reuse and f"{settings.reuse}, from {settings.start}",
            pytest_locomo=version("pytest-locomo"),
        )

    def accept_selection(self, selection: Selection) -> None:
        if selection.unavailable and self.settings.reuse:
            raise SetupError(
                f"The run {self.settings.reuse!r} did not get far enough with "
                f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them."
            )
        kind, between = self.backend_class, [q.id for q in selection.questions if q.after]
        if between and kind and kind._knows_all_sessions:
            raise SetupError(
                f"The backend {self.backend} knows whole conversations, so it would see later "
                f"sessions than {between[0]} may. Deselect the questions that are asked between "
                f"sessions ({len(between):,}), or use another backend."
            )
        if self.gated and selection.questions and not selection.last_failed:
            self.gates.require_overlap(selection.questions)

    def accept_backend(self, profile: Profile) -> list[Note]:
        """Only a started backend can say that it is an agent, since a fixture may build it."""
        if profile.answers_itself:
            if self.settings.answer_prompt:
                raise SetupError("An agent answers by itself. Drop --locomo-answer-prompt.")
            self.graders = replace(self.graders, answerer=AgentAnswerer())
        if self.settings.diagnose and not profile.searches:
            raise SetupError("--locomo-diagnose needs a search. Give the agent one, or drop it.")
        hint = "The backend's answer method is not used. To have it answer, subclass Agent."
        return [Note.remark(hint)] if profile.has_unused_answer else []

    def without_model(self, model: str, *, has_work: bool) -> tuple[str, str]:
        """How to go on once a model of the stored run or the baseline is gone, and the command."""
        named = [flag for flag, name in self.models.named.items() if name == model]
        flags = [f"--locomo-{flag}={DEFAULT_MODEL}" for flag in named]
        if has_work and self.settings.needs_backend:
            flags += [f"--locomo-reuse={self.run_id}", "--locomo-from=search"]
        if model in (self._baseline_settings.model, self._baseline_settings.judge_model):
            advice = "make a new baseline, on the code that it should stand for"
            return advice, self.commands.new_baseline(flags)
        advice = f"the run {self.run_id!r} cannot be finished. Go on in a new one"
        return advice, self.commands.changed([*flags, f"--locomo-run={self.run_id[:90]}-2"])

    def _inherit(self, name: str) -> None:
        settings = self.settings
        with Store(settings.report_dir / name) as source:
            facts = source.facts
            if not settings.needs_backend:
                self.expected = set(facts.selected)
                phase = "search" if settings.start == "answer" else "answer"
                self.available = source.questions_with(phase)
        if not (arguments := facts.arguments):
            raise SetupError(f"The run {name!r} stored nothing. Run it again first.")
        if settings.start == "answer" and facts.provenance.answerer == "agent":
            raise SetupError(f"In {name!r} an agent answered. Use --locomo-from=search or judge.")
        changed = [
            key
            for key, value in self.options.items()
            if not is_secret(key) and arguments.options.get(key) != value
        ]
        hidden = {k: _registry.reportable(k, v) for k, v in self.options.items() if is_secret(k)}
        stored = facts.provenance.backend_options or {}
        changed += [own.name for own in changes(stored, hidden, hidden.keys() & stored.keys())]
        if changed and not settings.needs_backend:
            raise SetupError(
                f"The option {changed[0]} differs from the run {name!r}, whose searches would be "
                "kept. Drop it, or use --locomo-from=search."
            )
        self.backend = self.backend or arguments.backend
        self.options = arguments.options | self.options
        self._dataset_choice = self._dataset_choice or arguments.dataset
        if "seed" not in settings.model_fields_set:
            self._seed = arguments.seed
        if arguments.questions and not self._questions_file:
            self._questions_file = Path(arguments.questions)
        if settings.needs_backend and not self.backend:
            raise SetupError(f"The run {name!r} judged a file. Use --locomo-from=judge.")

    def _check_backend(self) -> str:
        """Return what it has to say in pytest's header."""
        if not (kind := self.backend_class):
            return "from conftest.py" if self.invocation.overridden else ""
        _registry.resolve_options(kind, self.options)
        return kind.headline(self.options)

    def _name(self) -> str:
        if (name := self.settings.run) is None:
            system = slug((self.backend or "answers").rpartition(":")[2])[:40] or "run"
            return f"{system}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        if not _RUN_NAME.fullmatch(name):
            raise SetupError(
                f"--locomo-run={name!r} becomes a folder's name. "
                "Use up to 100 letters, digits and . _ + -, starting with a letter or digit."
            )
        if (self.settings.report_dir / name / "sweep.json").exists():
            raise SetupError(f"{name!r} is the name of a sweep. Give --locomo-run another.")
        return name

    def _answer_file(self) -> AnswerFile | None:
        settings = self.settings
        if not settings.answers:
            return None
        fields = FieldNames(settings.question_field, settings.answer_field, settings.verdict_field)
        try:
            file = read_answers(settings.answers, self.dataset, fields)
        except SetupError as error:  # It names the flags of the locomo command.
            raise SetupError(re.sub(r"--(?=\w+-field)", "--locomo-", str(error))) from None
        self.expected = {question.id for question in file.expected}
        self.available = set(file.answers)
        return file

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
        return Baseline.read(path)

    def _stored_provenance(self) -> Provenance | None:
        if not (self.folder / STORE).exists():
            return None
        with Store(self.folder, create=not self.invocation.only_lists) as store:
            return store.facts.provenance if store.phases() else None

    def _check_models(self) -> None:
        # The answerer's key waits for the backend to start, since an agent needs none.
        if judging := self.graders.models.get("judge"):
            judging.endpoint.require_key(", or use --locomo-offline")
        if self.settings.cost_budget:
            for model in self.graders.models.values():
                require_price(model.name)
