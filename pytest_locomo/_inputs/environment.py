"""Keys and addresses from ``.env``."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

from dotenv import dotenv_values

from .._files import MEGABYTE, read_text
from .._text import guard_secrets


def load_environment(folders: Sequence[Path]) -> list[str]:
    """Add what ``.env`` sets and the environment does not. Return the names added."""
    added = []
    for path in (folder / ".env" for folder in folders):
        if path.is_file():  # Some people call their virtual environment .env.
            stream = io.StringIO(read_text(path, MEGABYTE), newline=None)
            for name, value in dotenv_values(stream=stream).items():
                if value and not os.environ.get(name):
                    os.environ[name] = value
                    added.append(name)
    guard_secrets({})
    return added
