"""The files in a folder or in an archive, which is read in place and never extracted."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from .._errors import SetupError
from .._files import SIZE_LIMIT, opened, read_bytes, too_large

Files = dict[Path, Callable[[], bytes]]
"""A function that reads each file."""
_Wanted = Callable[[Path], object]
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_MOST_FILES = 20_000


def is_folder(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_ARCHIVES)


def files_in(folder: Path, wanted: _Wanted) -> Files:
    """The wanted files, at any depth. Hidden ones are left out."""

    def is_chosen(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return bool(wanted(path)) and not is_hidden

    if folder.is_dir():
        files = _listed(folder)
    elif folder.suffix.lower() == ".zip":
        files = _in_zip(folder, is_chosen)
    else:
        files = _in_tar(folder)
    return {path: files[path] for path in sorted(filter(is_chosen, files))}


def _listed(folder: Path) -> Files:
    paths = list(islice(filter(Path.is_file, folder.rglob("*")), _MOST_FILES + 1))
    if len(paths) > _MOST_FILES:
        raise SetupError(f"{folder} has over {_MOST_FILES:,} files. Name a folder inside it.")
    return {path: partial(read_bytes, path) for path in paths}


def _in_zip(archive: Path, wanted: _Wanted) -> Files:
    """Only the wanted files count towards the limit, since an export has its images too."""
    with _zip(archive) as members:
        named = {archive / m.filename.lstrip("/"): m for m in members.infolist() if not m.is_dir()}
    chosen = {path: member for path, member in named.items() if wanted(path)}
    if sum(member.file_size for member in chosen.values()) > SIZE_LIMIT:
        raise too_large(archive, "too much in it once unpacked", SIZE_LIMIT)

    def read(member: zipfile.ZipInfo) -> bytes:
        with _zip(archive) as members, members.open(member) as file:
            return file.read(member.file_size + 1)  # A damaged file may unpack to more than that.

    return {path: partial(read, member) for path, member in chosen.items()}


@contextmanager
def _zip(archive: Path) -> Iterator[zipfile.ZipFile]:
    with opened(archive, None) as file:
        try:
            yield zipfile.ZipFile(file)
        except (zipfile.BadZipFile, EOFError, zlib.error):
            raise SetupError(f"{archive} is a damaged or unfinished zip. Copy it again.") from None
        except RuntimeError:
            raise SetupError(
                f"{archive} has a password or a rare compression. Unpack it, and name the folder."
            ) from None


def _in_tar(archive: Path) -> Files:
    files: Files = {}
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
