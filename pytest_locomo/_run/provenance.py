"""Keeps a run's provenance true, across resumes and the reuse of another run's work."""

import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .._analysis.upgrade import upgrade_built_in
from .._errors import SetupError
from .._files import unwritable
from .._llm.faults import ModelNotServed
from .._model import Question
from .._notes import Note, labels_of
from .._privacy import ignore_in_git
from .._provenance import ANSWERING, SHAPING, Provenance, changes
from .._text import brief
from .._workers.messages import Code, Completed, Profile
from .plan import Plan
from .settings import Start
from .store import BACKEND_FOLDER, Store
from .stored import Facts, Refusals

TAKEN_OVER = {
    "search": ("ingest",),
    "answer": ("search", "relevance", "diagnose", "rank"),
    "judge": ("search", "relevance", "diagnose", "rank", "answer"),
}


class ProvenanceKeeper:
    """A setting that stored work depends on cannot change, so the user is told to set it back.

    Code, versions and servers can change under the same command. Such a drift is refused once the
    run is finished. Before that the run may go on, but it is marked as mixed for good.
    """

    def __init__(self, store: Store, plan: Plan) -> None:
        if plan.has_real_chats:
            ignore_in_git(plan.folder)
        settings, planned = plan.settings, plan.provenance
        if settings.reuse and settings.start and not store.phases():
            with Store(settings.report_dir / settings.reuse) as source:
                _seed(store, source, settings.start, str(planned.reuses))
        self._store = store
        self._plan = plan
        self._stored = store.facts.provenance
        self._phases = store.phases()
        # A run that has only just taken over another's memories may search them with new code.
        self._is_fresh_reuse = bool(self._stored.reuses) and self._phases == {"ingest"}
        self._drift: dict[str, None] = {}
        self._warnings = dict.fromkeys(store.facts.stored_notes)
        self._refusals = dict(store.facts.refusals)
        self._files = dict(store.facts.backend_files)
        self._has_begun = False
        max_context = plan.dataset.benchmark.max_context
        # The benchmark's default holds only if no search is stored, which may have had another.
        if max_context and self._phases <= {"ingest"} and planned.answerer != "file":
            planned = Provenance(max_context=max_context) | planned
        if self._stored.answerer == "agent":  # Only a started backend shows whether it still is.
            planned = planned.without(ANSWERING if max_context else [*ANSWERING, "max_context"])
        self._check(self._stored, planned)
        self.current = self._stored | planned

    @property
    def stored_code(self) -> Code:
        facts, stored = self._store.facts, self._store.facts.provenance
        return Code(stored.backend_code or {}, stored.backend_packages or {}, facts.backend_files)

    def add_backend(self, profile: Profile, fact: Callable[[str], Any]) -> None:
        """``fact`` tells what the backend's own model calls would be given now."""
        stored, planned = self._stored, self._plan.provenance
        proposed = Provenance(
            backend_details=profile.details,
            backend_options=profile.options,
            backend_arguments=profile.arguments or None,
            backend_code=profile.code.modules or None,
            backend_packages=profile.code.packages or None,
            backend_calls={name: fact(name) for name in stored.backend_calls or ()} or None,
            control=profile.is_control,
            top_k=planned.top_k or profile.top_k,
            selective=profile.selective,
        )
        proposed |= planned.only(ANSWERING)
        if profile.answers_itself and not self._plan.dataset.benchmark.max_context:
            # It has read its memories by the time they could be cut.
            proposed |= Provenance(max_context=None)
        if profile.is_built_in and stored.pytest_locomo != self.current.pytest_locomo:
            stored = upgrade_built_in(stored, profile.defaults, profile.details)
        if self._is_fresh_reuse:
            stored = self._with_search_options(stored, profile)
            stored = _with_model(stored, fact("model"), profile)
        self._check(stored, proposed)
        self._store.record(
            ingest_options=profile.ingest_options, read_only_search=profile.read_only_search
        )
        # These three are merged and not replaced, since another worker may have added to them.
        self.current |= proposed.without(("backend_code", "backend_packages", "backend_calls"))
        self._add_code(profile.code)
        self.add_calls(proposed.backend_calls or {})

    def _add_code(self, code: Code) -> None:
        self._files |= code.files
        self._extend(backend_code=code.modules, backend_packages=code.packages)

    def add_calls(self, calls: Mapping[str, Any]) -> None:
        self._extend(backend_calls=calls)

    def warn(self, note: Note) -> None:
        if str(note) not in map(str, self._warnings):
            self._warnings[note] = None
            self._save()

    def add_noticed(self, key: str, done: Completed[object]) -> None:
        """Keep what a worker noticed during its backend's call for a question or conversation."""
        for warning in done.warnings:
            self.warn(warning)
        if done.new_code:
            self._add_code(done.new_code)
        if reasons := done.refusals:
            first = Refusals(first=brief(reasons[0]), counts={})
            known = self._refusals.setdefault(done.phase, first)
            known.counts[key] = max(known.counts.get(key, 0), len(reasons))
            self._save()

    def begin(self, questions: Sequence[Question], *, has_work: bool) -> None:
        """Work starts here. Until then nothing is stored, so a refusal changes nothing."""
        plan, store = self._plan, self._store
        self._has_begun = True
        self._save()
        selected = [question.id for question in questions]
        store.record(arguments=plan.arguments, selected=selected, command=plan.commands.finish)
        if has_work or not store.facts.date:
            now = datetime.now(UTC).replace(microsecond=0)
            store.record(date=now, commit=_commit(plan.invocation.folders[-1]))

    def with_next_command(self, error: SetupError) -> SetupError:
        """A run whose model was retired can never be resumed, so it needs another command."""
        if not isinstance(error, ModelNotServed):
            return error
        plan = self._plan
        checked = [model.name for model in plan.graders.models.values()] if self._has_begun else []
        if not (error.model in checked or plan.models.was_used(error.model)):
            return error
        advice, command = plan.without_model(error.model, has_work=bool(self._store.phases()))
        if self._has_begun:
            self._store.record(command=command)
        return SetupError(f"{error} If it was retired, {advice}: {command}")

    def _check(self, stored: Provenance, proposed: Provenance) -> None:
        names = [
            name
            for name, mark in SHAPING.items()
            if mark.phase in self._phases and name in proposed.model_fields_set
        ]
        if found := stored.differences(proposed, (n for n in names if SHAPING[n].chosen)):
            origin = stored.reuses or f"the run {self._store.folder.name!r}"
            raise SetupError(
                f"The work stored for {origin} and these settings differ in {'; '.join(found)}. "
                "Use the stored settings, or start a new run, which --locomo-reuse can build on it."
            )
        for name in names:
            if not SHAPING[name].chosen:
                self._drift |= dict.fromkeys(_drift(name, stored, proposed))
        self._save()

    def _with_search_options(self, stored: Provenance, profile: Profile) -> Provenance:
        """Let a run that reuses memories change the options that only searches read."""
        old, declared = stored.backend_options or {}, profile.ingest_options
        if declared is None and (changed := changes(old, profile.options)):
            raise SetupError(
                f"The option {changed[0]} may have shaped the reused memories. If it does not, "
                "declare the backend's ingest_options without it. Otherwise start a new run."
            )
        fixed = {name: old[name] for name in declared or () if name in old}
        return stored | Provenance(backend_options=profile.options | fixed)

    def refuse_drift_if_finished(self, selected: Collection[Question]) -> None:
        if not self._drift or self._is_fresh_reuse:
            return
        store, name = self._store, self._store.folder.name
        graded, earlier = store.questions_with("judge"), set(store.facts.selected)
        kept = {i.conversation for i in store.ingestions() if i.outlives_process}
        drift, questions = "; ".join(self._drift), self._plan.dataset.questions
        if graded and (graded >= earlier or graded >= {q.id for q in selected}):
            raise SetupError(
                f"The run {name!r} is finished, and since then {drift}. Its scores are not those "
                "of what would run now. Give --locomo-run a new name."
            )
        if self._phases == {"ingest"} and kept >= {questions[key].conversation for key in earlier}:
            raise SetupError(
                f"The run {name!r} has ingested everything, and since then {drift}. Give "
                f"--locomo-run a new name. To keep its memories, add --locomo-reuse={name} "
                "--locomo-from=search."
            )

    def _extend(self, **fields: Mapping[str, Any]) -> None:
        for name, added in fields.items():
            known = getattr(self.current, name) or {}
            if (merged := known | dict(added)) != known:
                self.current |= Provenance.model_validate({name: merged})
                self._save()

    def _save(self) -> None:
        if not self._has_begun:
            return
        drift = list(self._drift)
        if self._is_fresh_reuse and drift:
            made = Note.warning(
                "reused memories", f"since the reused memories were made, {'; '.join(drift)}."
            )
            self._warnings[made], drift = None, []
        self._store.record(
            mixed=list(dict.fromkeys([*self._store.facts.mixed, *drift])),
            warnings=list(map(str, self._warnings)),
            warning_labels=labels_of(self._warnings),
            refusals=self._refusals,
            backend_files=self._files,
            provenance=self.current,
        )


def _seed(store: Store, source: Store, start: Start, label: str) -> None:
    """Fill a new run's store. The source is only read."""
    phases = TAKEN_OVER[start]
    files = source.folder / BACKEND_FOLDER
    if "ingest" in phases and files.is_dir():
        try:
            # A copy, because embedded stores write to their folders even when they only search.
            shutil.copytree(files, store.folder / BACKEND_FOLDER, dirs_exist_ok=True)
        except OSError as error:
            raise unwritable(store.folder / BACKEND_FOLDER, error) from None
    keeps_work = start != "search" or any(i.outlives_process for i in source.ingestions())
    facts = source.facts if keeps_work else Facts(id="")
    kept_phases = ("ingest", *phases)
    shaping = [name for name, mark in SHAPING.items() if mark.phase in kept_phases]
    kept = facts.provenance.only([*shaping, "control", "pytest_locomo"])
    store.take_over(
        source,
        phases,
        provenance=kept | Provenance(reuses=label),
        backend_files=source.facts.backend_files,
        refusals={phase: own for phase, own in facts.refusals.items() if phase in kept_phases},
        **facts.model_dump(include={"warnings", "warning_labels", "mixed"}),
    )


def _commit(project: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=10)
        return found.stdout.strip() or None
    return None


def _with_model(stored: Provenance, model: str, profile: Profile) -> Provenance:
    """Let a run reuse memories that another model made, as it must once that one is retired.

    Details that name the old model now name the new. ``backend_calls`` still shows the change.
    """
    earlier = (stored.backend_calls or {}).get("model")
    details = {
        name: model if (value, profile.details.get(name)) == (earlier, model) else value
        for name, value in (stored.backend_details or {}).items()
    }
    return stored | Provenance(backend_details=details)


def _drift(name: str, stored: Provenance, proposed: Provenance) -> Iterator[str]:
    old, new = getattr(stored, name), getattr(proposed, name)
    if name == "backend_version" and old == stored.pytest_locomo and new == proposed.pytest_locomo:
        return  # A built-in backend has the plugin's own version.
    if name == "backend_code":
        # A module that only the new code loads, such as a conftest.py that patches it, counts too.
        old, new = old or {}, new or {}
        if old and (changed := sorted(key for key in old | new if old.get(key) != new.get(key))):
            yield f"the backend's code has changed in {', '.join(changed)}"
    elif isinstance(old, dict):
        yield from (
            f"{key} has changed from {value} to {(new or {}).get(key)}"
            for key, value in old.items()
            if value != (new or {}).get(key)
        )
    elif old and old != new:
        yield f"the {name.replace('_', ' ')} has changed from {old} to {new}"
