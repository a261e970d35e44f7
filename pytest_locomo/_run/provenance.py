"""Which stored work a run may build on: its own, or that of the run it reuses."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._errors import SetupError
from .._files import unwritable
from .._model import Question
from .._provenance import differences
from .store import BACKEND_FOLDER, Store

# Once a phase has stored work, these parts of the ruler cannot change.
_FIXED_BY = {
    "ingest": ("dataset_fingerprint", "reuses", "backend", "backend_details", "backend_options"),
    "search": ("top_k", "selective"),
    "relevance": ("relevance_model",),
    "answer": ("answerer", "model", "answer_prompt", "answers", "answers_hash"),
    "judge": ("judge", "judge_model", "judge_prompt", "judge_repeats"),
}
_TAKEN_OVER = {
    "search": ("ingest",),
    "answer": ("search", "relevance"),
    "judge": ("search", "relevance", "answer"),
}


def require_compatible(
    store: Store, proposed: Mapping[str, Any], ingest_options: Collection[str] = ()
) -> None:
    stored: dict[str, Any] = store.fact("ruler") or {}
    phases = store.phases()
    keys = [key for phase in phases for key in _FIXED_BY[phase] if key in proposed]
    if stored.get("reuses") and "search" not in phases and "backend_options" in keys:
        # This is what reuse is for: options that only searches read may differ.
        stored, proposed = (_narrowed(ruler, ingest_options) for ruler in (stored, proposed))
    if found := differences(stored, proposed, sorted(keys)):
        origin = stored.get("reuses") or f"the run {store.folder.name!r}"
        raise SetupError(
            f"The work stored for {origin} and these settings differ in {'; '.join(found)}. "
            "Use the stored settings, or start a new run, which --locomo-reuse can build on it."
        )


def code_changed(store: Store, source: str | None, selected: Sequence[Question]) -> bool:
    """Mending a backend to finish a run is allowed. Passing off old results as its own is not."""
    stored = (store.fact("ruler") or {}).get("backend_source")
    if stored in (None, source) or "search" not in store.phases():
        return False
    if selected and {question.id for question in selected} <= store.questions_with("judge"):
        raise SetupError(
            f"The backend's code has changed since the run {store.folder.name!r} graded these "
            "questions, and resuming would not call it. Give --locomo-run a new name."
        )
    return True


def seed(store: Store, source: Store, start: str, label: str) -> None:
    """Fill a new run's store. The source is only read."""
    phases = _TAKEN_OVER[start]
    files = source.folder / BACKEND_FOLDER
    if "ingest" in phases and files.is_dir():
        try:
            # A copy, because embedded stores write to their folders even when they only search.
            shutil.copytree(files, store.folder / BACKEND_FOLDER, dirs_exist_ok=True)
        except OSError as error:
            raise unwritable(store.folder / BACKEND_FOLDER, error) from None
    kept = {key for phase in ("ingest", *phases) for key in _FIXED_BY[phase]}
    ruler = {key: value for key, value in source.fact("ruler").items() if key in kept}
    store.take_over(source, phases, {"ruler": ruler | {"reuses": label}})


def _narrowed(ruler: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    options = ruler.get("backend_options") or {}
    return {**ruler, "backend_options": {name: options.get(name) for name in names}}
