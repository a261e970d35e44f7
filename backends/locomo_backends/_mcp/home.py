"""Keeps a server that we start away from the user's real memories.

Servers store under the home folder, the current folder or the temporary folder unless told
otherwise. So all three are a folder inside the run's.
"""

import os
import shutil
import site
from contextlib import suppress
from pathlib import Path

from .mapping import Mapping, fill, placeholders

_FOLDERS = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP")
_QUIET = dict.fromkeys(["DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"], "1")
# A server needs these to download its embedder. It gets no other variable, and so none of our keys.
_INHERITED = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "HF_ENDPOINT", "HF_HUB_OFFLINE"),
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_CODE = {".py", ".js", ".cjs", ".mjs", ".ts", ".jar", ".sh"}


def command(mapping: Mapping, home: Path) -> list[str]:
    """With absolute paths to the program and its script, which start from the mapping's folder."""
    program, *arguments = fill(mapping.command, {"dir": str(home)})
    beside = mapping.file.path.parent
    if not (found := shutil.which(program) or shutil.which(beside / Path(program).expanduser())):
        mapping.file.refuse(f"cannot find {program}. Install it, and put it on PATH.", "command")
    words = [str(Path(found).absolute())]
    for word in arguments:
        script = beside / os.path.expanduser(word)  # noqa: PTH111 (Path's raises on "~nobody")
        words.append(str(script) if script.suffix in _CODE and script.is_file() else word)
    return words


def environment(mapping: Mapping, home: Path) -> dict[str, str]:
    # Only these values are read, since pytest's thread may remove another variable meanwhile.
    variables = {name: os.environ[name] for name in os.environ if name.upper() in _INHERITED}
    variables |= _QUIET | dict.fromkeys(_FOLDERS, str(home))
    variables["PYTHONUSERBASE"] = site.getuserbase()  # For a server from pip install --user.
    variables |= fill(mapping.env, {"dir": str(home)})
    # The reference server stores beside its own code, unless this is an absolute path.
    variables["MEMORY_FILE_PATH"] = str(home / variables.get("MEMORY_FILE_PATH", "memory.jsonl"))
    return variables


def prepare(mapping: Mapping, home: Path) -> None:
    """Link the shared folders into it, or each server would download its embedder anew."""
    home.mkdir(exist_ok=True)
    for real in _shared(mapping):
        if real.is_relative_to(Path.home()):
            if not real.is_file():
                real.mkdir(parents=True, exist_ok=True)
            link = home / real.relative_to(Path.home())
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # It is there already, or Windows allows no links.
                link.symlink_to(real, target_is_directory=True)


def contents(home: Path) -> set[tuple[Path, int, int]]:
    """Each file but the logs, with its size and its time of change."""
    found = set()
    for path in (Path(folder, name) for folder, _, names in os.walk(home) for name in names):
        # Key-value stores write their data to files such as 000003.log.
        if path.suffix != ".log" or path.stem.isdigit():
            with suppress(OSError):  # A database's journal comes and goes.
                found.add((path, path.stat().st_size, path.stat().st_mtime_ns))
    return found


def refuse_real_memories(mapping: Mapping) -> None:
    """A mapping that was copied from an assistant's settings still names that one's store."""
    written: list[tuple[list[str], str]] = [(["command"], word) for word in mapping.command[1:]]
    written += [(["env", name], value) for name, value in mapping.env.items()]
    for keys, template in written:
        if "dir" in placeholders(template):
            continue
        text = fill(template, {})
        # A path may stand as in --db=PATH, sqlite:///PATH or Docker's PATH:/data.
        named = text.rpartition("=")[2].rpartition("://")[2].partition(":/")[0]
        path = Path(os.path.expanduser(named))  # noqa: PTH111
        is_shared = any(path.is_relative_to(folder) for folder in _shared(mapping))
        exists = path.is_absolute() and os.path.exists(path)  # noqa: PTH110 (any text is safe)
        if exists and not (is_shared or _is_code(path)):
            mapping.file.refuse(
                f"{named} may hold your real memories. Give the server a path under {{dir}}. "
                "If it holds only code or models, list it in shared.",
                *keys,
            )


def _shared(mapping: Mapping) -> list[Path]:
    return [Path(folder).expanduser() for folder in mapping.shared]


def _is_code(path: Path) -> bool:
    is_project = any((path / name).is_file() for name in ("pyproject.toml", "package.json"))
    return path.suffix in _CODE or is_project
