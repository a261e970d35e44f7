"""Pinned files, fetched once into the user's cache folder."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._errors import SetupError

_HUGGING_FACE = "https://huggingface.co"


@dataclass(frozen=True)
class Download:
    title: str
    file: str
    """Its name in the cache, and in the project's ``dataset`` folder."""
    url: str
    sha256: str
    """For a folder, its ``folder_hash``."""
    members: tuple[str, ...] = ()
    """If it is a folder, the paths of its files."""

    @property
    def address(self) -> str:
        """``HF_ENDPOINT`` names a mirror, as it does for Hugging Face's own tools."""
        mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/")
        return self.url.replace(_HUGGING_FACE, mirror or _HUGGING_FACE, 1)


def folder_hash(hashes: Iterable[str]) -> str:
    """One hash for several files, from the SHA-256 of each."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("pytest-locomo"))


def hugging_face(repository: str, commit: str, file: str = "") -> str:
    return f"{_HUGGING_FACE}/datasets/{repository}/resolve/{commit}/{file}".removesuffix("/")


def download(url: str, target: Path, sha256: str | None, title: str, remedy: str) -> None:
    """``target`` appears only once it is whole."""
    import pooch

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")  # Or it prints advice for programmers about each file.
    try:
        pooch.retrieve(
            url,
            known_hash=sha256 and f"sha256:{sha256}",
            fname=target.name,
            path=target.parent,
            progressbar=sha256 is not None,
        )
    except (OSError, ValueError) as error:
        cause = "it did not match its hash" if type(error) is ValueError else type(error).__name__
        raise SetupError(f"Cannot download {title} ({cause}). {remedy}") from None
    finally:
        logger.setLevel(level)


def download_members(source: Download, folder: Path, remedy: str) -> None:
    """Fetch the files that the folder lacks, under one progress bar. The caller checks the hash."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    for file in tqdm(source.members, desc=source.title, unit="file"):
        download(f"{source.address}/{file}", folder / file, None, source.title, remedy)
