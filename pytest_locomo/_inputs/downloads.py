"""Pinned files, fetched once into the user's cache folder."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._errors import SetupError

LOCAL_FOLDER = "dataset"
"""Where a project may keep its own copy of a download."""
_HUGGING_FACE = "https://huggingface.co"


@dataclass(frozen=True)
class Download:
    title: str
    file: str
    """Its name in the cache, and in the project's ``dataset`` folder."""
    url: str
    sha256: str
    """The file's hash, or a folder's ``folder_hash``."""
    members: tuple[str, ...] = ()
    """If it is a folder, the paths of its files."""

    @property
    def address(self) -> str:
        """``HF_ENDPOINT`` names a mirror, as it does for Hugging Face's own tools."""
        mirror = os.environ.get("HF_ENDPOINT", "").rstrip("/")
        return self.url.replace(_HUGGING_FACE, mirror or _HUGGING_FACE, 1)

    def fetch(self, folder: Path) -> None:
        """Fetch what ``folder`` lacks. If there are ``members``, the caller checks their hash."""
        import pooch
        from tqdm import tqdm  # type: ignore[import-untyped]

        logger = pooch.get_logger()
        level = logger.level
        logger.setLevel("WARNING")  # Or it prints advice for programmers about each file.
        try:
            if self.members:
                for file in tqdm(self.members, desc=self.title, unit="file"):
                    path = folder / self.file / file
                    pooch.retrieve(f"{self.address}/{file}", None, path.name, path.parent)
            else:
                pooch.retrieve(self.address, self.sha256, self.file, folder, progressbar=True)
        except (OSError, ValueError) as error:
            is_altered = type(error) is ValueError
            raise (self.failure() if is_altered else self.failure(type(error).__name__)) from None
        finally:
            logger.setLevel(level)

    def failure(self, cause: str = "it did not match its hash") -> SetupError:
        return SetupError(
            f"Cannot download {self.title} ({cause}). Fetch {self.address} another way and save it "
            f"as {LOCAL_FOLDER}/{self.file}, or name it in LOCOMO_DATASET or --locomo-dataset. "
            "To try things without it, use --locomo-dataset=sample."
        )


def folder_hash(hashes: Iterable[str]) -> str:
    """One hash for several files, from the SHA-256 of each."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("pytest-locomo"))


def hugging_face(repository: str, commit: str, file: str = "") -> str:
    return f"{_HUGGING_FACE}/datasets/{repository}/resolve/{commit}/{file}".removesuffix("/")
