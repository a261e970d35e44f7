"""``locomo backends``: each installed backend, with its needs and options."""

import inspect
from argparse import Namespace
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from .. import _registry
from .._errors import SetupError
from .._render.outline import Block
from .output import print_blocks


def run(_: Namespace) -> None:
    names = sorted(_registry.installed())
    print_blocks(*(Block(name, list(_describe(name))) for name in names))


def _describe(name: str) -> Iterator[str]:
    try:
        backend = _registry.find(name)
    except SetupError as error:
        yield str(error)
        return
    yield inspect.cleandoc(backend.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    distribution, has_extra = _registry.installed()[name].dist, _registry.has_extra(name)
    if has_extra:
        yield "Its extra is installed."
    elif distribution and has_extra is False:
        yield f'Its extra is not installed: pip install "{distribution.name}[{name}]"'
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
