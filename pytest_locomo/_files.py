"""Reading and writing files, with errors that say what to do."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from ._errors import SetupError

MEGABYTE = 1_000_000
SIZE_LIMIT = 200 * MEGABYTE  # About 70 times LoCoMo.


def read_text(path: Path, limit: int = SIZE_LIMIT) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SetupError(f"{path} is not a file. Name the file itself.")
        if status.st_size > limit:
            raise SetupError(
                f"{path} has {status.st_size / MEGABYTE:,.0f} MB, and the limit is "
                f"{limit // MEGABYTE} MB. Make it smaller."
            )
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        raise SetupError(f"{path}, {place}: not valid JSON ({error.msg}). Mend it there.") from None
    except (RecursionError, ValueError):
        raise SetupError(f"{path}: its JSON is nested too deeply or has a vast number.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", errors="replace", newline="")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: Exception) -> SetupError:
    cause = error.strerror if isinstance(error, OSError) else error
    return SetupError(f"Cannot write {path}: {cause}. Free some space, or use a writable folder.")


def check_format(found: object, supported: int, path: Path) -> None:
    if found != supported:
        raise SetupError(
            f"{path} has format {found!r}, and this release reads format {supported}. "
            "Upgrade pytest-locomo."
        )
