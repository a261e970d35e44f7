"""Printing."""

import json
import os
import sys
from collections.abc import Iterable

from .._render.outline import Block
from .._render.terminal import Line, render

_COLOURS = {"title": "1", "good": "32", "bad": "31", "warn": "33"}


def print_lines(lines: Iterable[Line]) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    coloured = sys.stdout.isatty() and not plain
    for text, tone in lines:
        print(f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if coloured and tone else text)


def print_blocks(*blocks: Block) -> None:
    print_lines(render(blocks))


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))
