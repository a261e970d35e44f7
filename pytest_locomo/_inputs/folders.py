"""The files in a folder or a tar archive."""

import tarfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from .._errors import SetupError
from .._files import SIZE_LIMIT, opened, read_bytes, too_large

_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_MOST_FILES = 20_000


def is_folder(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_ARCHIVES)


def files_in(folder: Path) -> dict[Path, Callable[[], bytes]]:
    """What reads each file, at any depth. Hidden files are left out, and nothing is extracted."""
    files = _listed(folder) if folder.is_dir() else _unpacked(folder)
    return {
        path: files[path]
        for path in sorted(files)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    }


def _listed(folder: Path) -> dict[Path, Callable[[], bytes]]:
    paths = list(islice(filter(Path.is_file, folder.rglob("*")), _MOST_FILES + 1))
    if len(paths) > _MOST_FILES:
        raise SetupError(f"{folder} has over {_MOST_FILES:,} files. Name a folder inside it.")
    return {path: partial(read_bytes, path) for path in paths}


def _unpacked(archive: Path) -> dict[Path, Callable[[], bytes]]:
    files: dict[Path, Callable[[], bytes]] = {}
    try:
        with opened(archive, SIZE_LIMIT) as file, tarfile.open(fileobj=file, mode="r|") as members:
            for member in members:
                if member.offset_data + member.size > SIZE_LIMIT:
                    raise too_large(archive, "too much in it once unpacked", SIZE_LIMIT)
                if member.isfile() and (content := members.extractfile(member)):
                    files[archive / member.name.lstrip("/")] = partial(bytes, content.read())
    except tarfile.TarError:
        raise SetupError(f"{archive} is a damaged tar archive. Copy it again.") from None
    return files
