"""What produced a score. Resume, reuse, baselines, comparisons and reports all read this."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from ._text import HIDDEN

Phase = Literal["ingest", "search", "relevance", "answer", "judge"]


@dataclass(frozen=True)
class Shapes:
    """Marks a field that the stored work of a phase depends on."""

    phase: Phase
    chosen: bool = True
    """False for what can change under an unchanged command: code, versions and servers."""
    sets_scale: bool = False
    """Whether scores that differ in it are on different scales, so that no baseline fits."""


class Difference(NamedTuple):
    """A setting with two values. A hash has only a name, since its values tell a reader nothing."""

    name: str
    one: str | None = None
    other: str | None = None

    def __str__(self) -> str:
        return self.name if self.one is None else f"{self.name} ({self.one} against {self.other})"


class Provenance(BaseModel):
    """A report's ``settings``. A field is set only once it is known, and only those are stored."""

    model_config = ConfigDict(extra="allow", frozen=True, protected_namespaces=())

    backend: Annotated[str | None, Shapes("ingest")] = None
    benchmark: str = "locomo"
    dataset: str | None = None
    dataset_sha256: str | None = None
    dataset_fingerprint: Annotated[str | None, Shapes("ingest", sets_scale=True)] = None
    reuses: Annotated[str | None, Shapes("ingest")] = None

    backend_options: Annotated[dict[str, Any] | None, Shapes("ingest")] = None
    backend_details: Annotated[dict[str, str] | None, Shapes("ingest")] = None
    backend_arguments: Annotated[dict[str, Any] | None, Shapes("ingest", chosen=False)] = None
    """What a fixture built the backend with."""
    backend_version: Annotated[str | None, Shapes("ingest", chosen=False)] = None
    backend_code: Annotated[dict[str, str] | None, Shapes("ingest", chosen=False)] = None
    """A hash of each of the user's modules that the backend loaded."""
    backend_packages: Annotated[dict[str, str] | None, Shapes("ingest", chosen=False)] = None
    """The version of each package that those modules import."""
    backend_calls: Annotated[dict[str, Any] | None, Shapes("ingest", chosen=False)] = None
    """What the run gave the backend's own model calls: their servers, the model and its params."""
    control: bool = False
    """Whether the backend is a floor or a ceiling, and no memory system."""

    top_k: Annotated[int | None, Shapes("search")] = None
    max_context: Annotated[int | None, Shapes("search")] = None
    """How many characters of a search are used. None is all of them."""
    selective: Annotated[bool | None, Shapes("search")] = None
    relevance_model: Annotated[str | None, Shapes("relevance")] = None

    answerer: Annotated[str | None, Shapes("answer")] = None
    """One of "model", "extractive", "file" and "agent"."""
    model: Annotated[str | None, Shapes("answer")] = None
    model_params: Annotated[dict[str, Any] | None, Shapes("answer")] = None
    model_server: Annotated[str | None, Shapes("answer", chosen=False)] = None
    answer_prompt: Annotated[str | None, Shapes("answer")] = None
    answers: Annotated[str | None, Shapes("answer")] = None
    answers_hash: Annotated[str | None, Shapes("answer")] = None

    judge: Annotated[str | None, Shapes("judge", sets_scale=True)] = None
    judge_model: Annotated[str | None, Shapes("judge", sets_scale=True)] = None
    judge_params: Annotated[dict[str, Any] | None, Shapes("judge", sets_scale=True)] = None
    judge_server: Annotated[str | None, Shapes("judge", chosen=False)] = None
    judge_prompt: Annotated[str | None, Shapes("judge", sets_scale=True)] = None
    judge_repeats: Annotated[int | None, Shapes("judge")] = None

    servers: list[str] = []
    pytest_locomo: str | None = None
    question_set: str | None = None

    @model_serializer(mode="wrap")
    def _only_what_is_known(self, serialise: SerializerFunctionWrapHandler) -> Any:
        return {name: v for name, v in serialise(self).items() if name in self.model_fields_set}

    def __or__(self, later: "Provenance") -> Self:
        return self.model_validate(self.model_dump() | later.model_dump())

    @property
    def offline(self) -> bool:
        """Whether no model of the run's answered or judged."""
        return self.judge == "lexical" and self.answerer != "model"

    def only(self, names: Collection[str]) -> Self:
        return self.model_validate({n: v for n, v in self.model_dump().items() if n in names})

    def without(self, names: Collection[str]) -> Self:
        return self.only(self.model_fields_set - set(names))

    def differences(self, other: "Provenance", names: Iterable[str] | None = None) -> list[str]:
        """As "top_k (10 against 5)"."""
        return list(map(str, self.changes(other, names)))

    def changes(self, other: "Provenance", names: Iterable[str] | None = None) -> list[Difference]:
        known = dict.fromkeys([*self.model_dump(), *other.model_dump()])
        return changes(dict(self), dict(other), known if names is None else names)


SHAPING = {
    name: mark
    for name, field in Provenance.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Shapes)
}
ANSWERING = [name for name, mark in SHAPING.items() if mark.phase == "answer"]
SCALE = [name for name, mark in SHAPING.items() if mark.sets_scale]


def changes(
    first: Mapping[str, Any], second: Mapping[str, Any], keys: Iterable[str] | None = None
) -> list[Difference]:
    """The settings that differ, including those nested in options."""
    found = []
    for key in dict.fromkeys([*first, *second]) if keys is None else keys:
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            found += [inner._replace(name=f"{key}.{inner.name}") for inner in changes(one, other)]
        elif one != other and not _may_be_one_secret(one, other):
            found.append(Difference(key, spell(one), spell(other)))
    return found


def _may_be_one_secret(one: object, other: object) -> bool:
    """A secret shown as "***" alone may be the same as one shown as "***" and a short hash."""
    return HIDDEN in (one, other) and all(str(own).startswith(HIDDEN) for own in (one, other))


def spell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{k}={spell(v)}" for k, v in value.items() if v is not None) or "none"
    if isinstance(value, list):
        return ", ".join(map(spell, value)) or "none"
    return "none" if value is None else str(value)
