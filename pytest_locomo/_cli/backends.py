import inspect
from argparse import Namespace
from collections.abc import Iterator
from importlib import metadata
from typing import Literal, get_args, get_origin

from packaging.requirements import Requirement

from .. import _registry
from .._errors import SetupError
from .._render import terminal
from .._render.outline import Block
from .output import print_lines


def run(_: Namespace) -> int:
    names = sorted(_registry.installed())
    print_lines(terminal.render(Block(name, list(_describe(name))) for name in names))
    return 0


def _describe(name: str) -> Iterator[str]:
    try:
        backend = _registry.find(name)
    except SetupError as error:
        yield str(error)
        return
    yield inspect.cleandoc(backend.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    if extra := _extra_status(name):
        yield extra
    yield f"Default top k: {backend.top_k}."
    for option, parameter in _registry.parameters(backend).items():
        default = "..." if parameter.default is None else parameter.default
        default = "(required)" if default is parameter.empty else default
        notes = [getattr(note, "description", None) for note in get_args(parameter.annotation)]
        meaning = ": ".join(filter(None, [*notes, " or ".join(_choices(parameter.annotation))]))
        yield f"  {option}={default}  {meaning}"


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _extra_status(name: str) -> str | None:
    """By convention, a backend's SDK is the extra of the same name."""
    distribution = _registry.installed()[name].dist
    requirements = map(Requirement, (distribution and distribution.requires) or ())
    needed = [
        r
        for r in requirements
        if r.marker and r.marker.evaluate({"extra": name}) and not r.marker.evaluate({"extra": ""})
    ]
    if not (distribution and needed):
        return None
    if all(map(_is_met, needed)):
        return "Its extra is installed."
    return f'Its extra is not installed: pip install "{distribution.name}[{name}]"'


def _is_met(requirement: Requirement) -> bool:
    try:
        return metadata.version(requirement.name) in requirement.specifier
    except metadata.PackageNotFoundError:
        return False
