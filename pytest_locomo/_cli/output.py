"""Prints a command's result, as text or as JSON."""

import json
import os
import sys
from argparse import Namespace

from .._render.outline import Block
from .._render.terminal import render

_COLOURS = {"title": "1", "good": "32", "bad": "31", "warn": "33"}


def print_blocks(*blocks: Block) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    coloured = sys.stdout.isatty() and not plain
    for text, tone in render(blocks):
        print(f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if coloured and tone else text)


def print_result(arguments: Namespace, document: object, *blocks: Block) -> None:
    """The document under --json, and otherwise the blocks. It may hold pydantic's models."""
    if arguments.json:
        print(json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json")))
    else:
        print_blocks(*blocks)
