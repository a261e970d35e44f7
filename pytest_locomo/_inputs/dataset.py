"""Telling which layout a dataset has."""

import hashlib
from pathlib import Path

from .._benchmarks import locomo
from .._benchmarks.base import Dataset
from .._files import read_json
from .nodes import Node


def read_dataset(path: Path, name: str | None = None) -> Dataset:
    root = Node(read_json(path), f"{path}: ")
    return locomo.read(root, name or path.name, hashlib.sha256(path.read_bytes()).hexdigest())
