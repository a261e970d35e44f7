"""The committed versions of a file, from git."""

import os
import subprocess
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path


def versions(path: Path) -> Iterator[tuple[str, datetime, bytes]]:
    """Each commit, its date and the content, newest first and across renames. Without git, none."""
    options = ("--follow", "--no-show-signature", "--name-status", "-z", "--format=%x01%H %ct")
    log = _git(path, "log", *options, "--", f":(literal){path.name}")
    for record in os.fsdecode(log).split("\x01")[1:]:
        header, *change = record.strip("\0").split("\0")
        status = change[0].strip() if change else ""
        if status[:1] in ("", "D"):
            continue
        commit, seconds = header.split()
        content = _git(path, "cat-file", "blob", f"{commit}:{change[-1]}")
        yield commit, datetime.fromtimestamp(int(seconds)).astimezone(), content
        if status.startswith("C"):
            return  # git took it for a copy of another file, whose history is not this one's.


def is_shallow(path: Path) -> bool:
    """Whether the clone lacks older commits, as in most CI jobs."""
    return _git(path, "rev-parse", "--is-shallow-repository").strip() == b"true"


def _git(path: Path, *arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=path.parent, capture_output=True).stdout
    except OSError:
        return b""
