"""Pinned files, fetched once into the user's cache folder."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import SetupError
from .._text import brief

if TYPE_CHECKING:
    from tenacity import RetryCallState

LOCAL_FOLDER = "dataset"
"""Where a project may keep its own copy of a download."""
_HUGGING_FACE = "https://huggingface.co"
_TRIES = 4
_LONGEST_PAUSE = 60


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
                    self._retrieve(f"{self.address}/{file}", folder / self.file / file, None)
            else:
                self._retrieve(self.address, folder / self.file, self.sha256)
        finally:
            logger.setLevel(level)

    def _retrieve(self, url: str, path: Path, sha256: str | None) -> None:
        import pooch
        from tenacity import Retrying, retry_if_exception, stop_after_attempt

        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(_TRIES),
            wait=_pause,
            reraise=True,
        )
        try:
            retrying(pooch.retrieve, url, sha256, path.name, path.parent, progressbar=bool(sha256))
        except (OSError, ValueError) as error:
            file = url.removeprefix(f"{self.address}/") if self.members else self.file
            raise self.failure(f"{file}: {_cause(error)}") from None

    def failure(self, cause: str = "it did not match its hash") -> SetupError:
        return SetupError(
            f"Cannot download {self.title} ({cause}). Fetch {self.address} another way and save it "
            f"as {LOCAL_FOLDER}/{self.file}, or name it in LOCOMO_DATASET or --locomo-dataset. "
            "To try things without it, use --locomo-dataset=sample."
        )


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _may_pass(error: BaseException) -> bool:
    """pooch raises ``ValueError`` for a wrong hash, which a file that broke off may have too."""
    from requests import RequestException

    if status := _status(error):
        return status in (408, 429) or status >= 500
    return isinstance(error, RequestException | ValueError)


def _pause(state: "RetryCallState") -> float:
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    asked = "" if response is None else response.headers.get("Retry-After", "")
    return min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 2 ** (state.attempt_number - 1)


def _cause(error: Exception) -> str:
    if status := _status(error):
        return f"HTTP {status}"
    return "it did not match its hash" if type(error) is ValueError else brief(str(error), 200)


def folder_hash(hashes: Iterable[str]) -> str:
    """One hash for several files, from the SHA-256 of each."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("pytest-locomo"))


def hugging_face(repository: str, commit: str, file: str = "") -> str:
    return f"{_HUGGING_FACE}/datasets/{repository}/resolve/{commit}/{file}".removesuffix("/")
