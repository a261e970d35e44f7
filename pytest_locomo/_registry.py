"""Finding a backend by name, and building it from options."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ._backend import Backend
from ._errors import SetupError, unknown
from ._text import HIDDEN, brief, digest, is_secret, redact
from ._workload import Workload

_PLACE = re.compile(r"(?:^|_)port=|=[/\\]|:[/\\]|:\d+$")
_PERHAPS_A_SETTING = re.compile(r".*(?<!api)(?<!access)(?<!secret)_(key|token)=\D{1,24}\d?", re.I)
_loaded_with: dict[str, set[str]] = {}
"""The modules that came in when each backend was imported, by its name."""


def installed() -> Mapping[str, metadata.EntryPoint]:
    return _entry_points(tuple(sys.path))


@lru_cache(maxsize=1)
def _entry_points(search_path: tuple[str, ...]) -> Mapping[str, metadata.EntryPoint]:
    """This opens a file of every installed package, so it is repeated only for a new path."""
    return {point.name: point for point in metadata.entry_points(group="pytest_locomo.backends")}


def version(name: str) -> str | None:
    point = installed().get(name)
    return point.dist.version if point and point.dist else None


def has_extra(name: str) -> bool | None:
    """By convention, a backend's SDK is the extra of the same name. None if it needs none."""
    from packaging.requirements import Requirement

    def is_met(requirement: Requirement) -> bool:
        try:
            return metadata.version(requirement.name) in requirement.specifier
        except metadata.PackageNotFoundError:
            return False

    point = installed().get(name)
    needed = [
        r
        for r in map(Requirement, (point and point.dist and point.dist.requires) or ())
        if r.marker and r.marker.evaluate({"extra": name}) and not r.marker.evaluate({"extra": ""})
    ]
    return all(map(is_met, needed)) if needed else None


def is_built_in(backend: type[Backend]) -> bool:
    return backend.__module__.startswith("locomo_backends.")


def users_modules(name: str, backend: type[Backend], options: Mapping[str, str]) -> set[str]:
    """The modules that came in when ``find`` imported this backend, or that an option names.

    A built-in's own are left out, since it gives its SDK's version when it starts.
    """
    modules = set() if is_built_in(backend) else _loaded_with.get(name, set())
    if function := options.get(backend._code_option or ""):
        return modules | {function.partition(":")[0]}
    return modules


def find(name: str, folders: Sequence[Path] = ()) -> type[Backend]:
    """Resolve an entry point, or a ``module:Class`` that may live in one of ``folders``."""
    if ":" in name:
        target = name
        _import_from(folders)
    elif point := installed().get(name):
        target = point.value
    else:
        raise SetupError(
            f"{unknown('backend', name, installed())} For your own, give module:Class, "
            "or override the locomo_backend fixture in the root conftest.py."
        )
    try:
        before = set(sys.modules)
        found = resolve_name(target)
        _loaded_with.setdefault(name, set()).update(sys.modules.keys() - before)
    except (Exception, SystemExit) as error:
        raise SetupError(
            f"Cannot load the backend {name!r}: {type(error).__name__}: {brief(str(error))}. "
            "Give module:Class, with no .py, for a module that imports from the root folder."
        ) from None
    if not (inspect.isclass(found) and issubclass(found, Backend)):
        raise SetupError(f"{name!r} is not a backend. Make it a subclass of pytest_locomo.Backend.")
    if inspect.isabstract(found):
        missing = " and ".join(sorted(found.__abstractmethods__))
        raise SetupError(f"The backend {name!r} is unfinished. Define {missing}.")
    if found._code_option:
        _import_from(folders)
    return found


def _import_from(folders: Sequence[Path]) -> None:
    sys.path[:0] = [str(folder) for folder in folders if str(folder) not in sys.path]


def parse_options(pairs: Iterable[str]) -> dict[str, str]:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise SetupError(f"A backend option reads KEY=VALUE, not {brief(pair)!r}.")
        options[key.strip().replace("-", "_")] = value.strip()
    return options


def parameters(backend: type[Backend]) -> dict[str, inspect.Parameter]:
    try:
        signature = inspect.signature(backend, eval_str=True)
    except NameError:  # An annotation names something that is imported only for type checking.
        signature = inspect.signature(backend)
    return dict(signature.parameters)


def named_options(backend: type[Backend]) -> dict[str, inspect.Parameter]:
    return {
        name: parameter
        for name, parameter in parameters(backend).items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def takes_any_option(backend: type[Backend]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in parameters(backend).values())


def declares_ingest_options(backend: type[Backend], given: Iterable[str]) -> bool:
    """A base class's declaration says nothing of the options that a subclass has added."""
    owner = next(base for base in backend.__mro__ if "ingest_options" in vars(base))
    own = {*named_options(backend), *(() if takes_any_option(owner) else given)}
    return owner is not Backend and own <= parameters(owner).keys()


def resolve_options(backend: type[Backend], given: Mapping[str, str]) -> dict[str, Any]:
    """Check the given options against ``__init__``, and convert them to its types."""
    named = named_options(backend)
    for name in given:
        if name not in named and not takes_any_option(backend):
            raise unknown(f"{backend.__name__} option", name, named)
    options: dict[str, Any] = dict(given)
    for name, parameter in named.items():
        if name in given:
            options[name] = _convert(parameter, given[name])
        elif parameter.default is parameter.empty:
            raise SetupError(f"{backend.__name__} needs --locomo-option {name}=VALUE.")
    return options


def default_options(backend: type[Backend]) -> dict[str, Any]:
    """The defaults of its options that are plain values, with secrets hidden."""
    return {
        name: reportable(name, parameter.default)
        for name, parameter in parameters(backend).items()
        if isinstance(parameter.default, str | int | float | None)
    }


def reportable_options(backend: type[Backend], given: Mapping[str, str]) -> dict[str, Any]:
    """Every option in force, as plain values without secrets."""
    chosen = resolve_options(backend, given)
    return default_options(backend) | {name: reportable(name, v) for name, v in chosen.items()}


def visible_arguments(backend: Backend) -> dict[str, Any]:
    """The plain values that it keeps under the names of ``__init__``'s parameters.

    Not paths, addresses or ports, which a fixture may choose anew each time.
    """
    kept = {name.lstrip("_"): value for name, value in vars(backend).items()}
    return {
        name: reportable(name, kept[name])
        for name in parameters(type(backend))
        if isinstance(kept.get(name, ()), str | int | float | None)
        and not _PLACE.search(f"{name}={kept[name]}")
    }


def workload(kind: type[Backend] | None, given: Mapping[str, str], top_k: int | None) -> Workload:
    """A user's subclass may make other calls, so only a built-in backend's declaration counts."""
    if kind and kind._workload and is_built_in(kind):
        options = default_options(kind) | resolve_options(kind, given)
        if (declared := kind._workload(options, top_k, kind.top_k)).applies:
            return declared
    undeclared = Workload({}, top_k, Backend.top_k)
    undeclared.by_agent = bool(kind and kind._answers_itself)
    return undeclared


def reportable(name: str, value: object) -> object:
    """An option's value as a report holds it."""
    if isinstance(value, int | float | None):
        return value
    if not is_secret(name):
        return redact(str(value))
    # sort_key=date is named like a secret, and yet shapes the score. So a value that reads like a
    # word gets a short mark, which shows a change. A real key gets none, and may be replaced.
    is_marked = _PERHAPS_A_SETTING.fullmatch(f"{name}={value}")
    return f"{HIDDEN}{digest(str(value))[:4]}" if is_marked else HIDDEN


def _convert(parameter: inspect.Parameter, value: str) -> object:
    # Imported here, so that workers whose backend has no options start without it.
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str):
        typed = isinstance(parameter.default, int | float | Path)
        kind = type(parameter.default) if typed else str
    try:
        adapter = TypeAdapter(kind)
        try:
            return adapter.validate_python(value)
        except ValidationError:
            if not value.startswith(("[", "{")):
                raise
            return adapter.validate_json(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
    except PydanticUserError:
        problem = "Its type cannot be typed as text. Build the backend in conftest.py"
    shown = reportable(parameter.name, value)
    raise SetupError(f"The option {parameter.name}={shown!r} is not valid. {problem}.")
