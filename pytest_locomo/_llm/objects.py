"""Finding the JSON objects in what a model wrote."""

import ast
import json
import re
from typing import Any

from .._text import brief
from .protocol import UnusableReply

_OPENING = re.compile(r"""\{\s*(?:\\?["'\u201c]|\w+\s*:|\}|\Z)""")
_CLOSINGS_TRIED = 8


class Pairs(list[tuple[str, Any]]):
    """An object's fields. A dict would hide a field that is given twice."""


_DECODER = json.JSONDecoder(object_pairs_hook=Pairs, strict=False)


def split_objects(text: str) -> tuple[list[Pairs], str]:
    """The objects, and the text around them. One broken object makes the whole reply unusable."""
    objects, around, end = [], [], 0
    while opening := _OPENING.search(text, end):
        around.append(text[end : opening.start()])
        try:
            found, end = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            found, end = _python_dict(text, opening.start())
        objects.append(found)
    return objects, "\n".join([*around, text[end:]])


def _python_dict(text: str, start: int) -> tuple[Pairs, int]:
    """Small models often write ``{'label': 'CORRECT'}``."""
    end = start
    for _ in range(_CLOSINGS_TRIED):
        end = text.find("}", end) + 1
        try:
            node = ast.parse(text[start:end], mode="eval").body
            if isinstance(node, ast.Dict):
                return _literal(node), end
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
    raise UnusableReply(f"the reply was broken JSON: {brief(text, 120)}")


def _literal(node: Any) -> Any:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return Pairs((str(_literal(key)), _literal(value)) for key, value in pairs)
    return ast.literal_eval(node)
