"""Reading and writing files, with errors that say what to do."""

import gzip
import io
import json
import os
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ._errors import SetupError
from ._text import guard_secrets

MEGABYTE = 1_000_000
SIZE_LIMIT = 200 * MEGABYTE  # For a file that is read whole. About 70 times LoCoMo.
_GZIP = b"\x1f\x8b"


@contextmanager
def opened(path: Path, limit: int | None) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unpacked if it is gzipped. Errors in reading become ``SetupError``."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SetupError(f"{path} is not a file. Name the file itself.")
        if limit and status.st_size > limit:
            raise too_large(path, f"{status.st_size / MEGABYTE:,.0f} MB", limit)
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise SetupError(f"{path} is a damaged or unfinished gzip file. Copy it again.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def too_large(path: Path, size: str, limit: int) -> SetupError:
    return SetupError(
        f"{path} has {size}, and the limit is {limit // MEGABYTE:,} MB. Make it smaller."
    )


def read_bytes(path: Path, limit: int = SIZE_LIMIT) -> bytes:
    with opened(path, limit) as file:
        data = file.read(limit + 1 if isinstance(file, gzip.GzipFile) else -1)
    if len(data) > limit:
        raise too_large(path, "too much in it once unpacked", limit)
    return data


def decode(data: bytes, path: Path) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path, limit: int = SIZE_LIMIT) -> str:
    return decode(read_bytes(path, limit), path)


def load_environment(folders: Sequence[Path]) -> list[str]:
    """Add what ``.env`` sets and the environment does not. Return the names added."""
    from dotenv import dotenv_values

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


def parse_json_lines(text: str, path: Path) -> dict[int, Any] | None:
    """The value on each line, by the line's number. None if the text is not JSON Lines."""
    first, *more = re.split(r"[\r\n]", text.strip(), maxsplit=1)
    with suppress(ValueError, RecursionError):
        if more and isinstance(json.loads(first), dict | list):
            lines = enumerate(io.StringIO(text, newline=None), 1)
            return {n: parse_json(line, path, n) for n, line in lines if line.strip()}
    return None


def write_text(path: Path, text: str | bytes) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole. Bytes are UTF-8."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_bytes(data)  # Replacing a link, a pipe or a device would destroy it.
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_bytes(data)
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
