"""Pinned files, fetched once into the user's cache folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from .._errors import SetupError


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("pytest-locomo"))


def hugging_face(repository: str, commit: str, file: str) -> str:
    """``HF_ENDPOINT`` names a mirror, as it does for Hugging Face's own tools."""
    host = os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"
    return f"{host}/datasets/{repository}/resolve/{commit}/{file}"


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


def download_each(url: str, files: Sequence[str], folder: Path, title: str, remedy: str) -> None:
    """Those that the folder lacks, under one progress bar. The caller checks their hash."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    for file in tqdm(files, desc=title, unit="file"):
        download(f"{url}/{file}", folder / file, None, title, remedy)
