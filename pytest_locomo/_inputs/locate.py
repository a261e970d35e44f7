"""Where the dataset comes from."""

import os
from collections.abc import Sequence
from pathlib import Path

from .._benchmarks.base import Dataset
from .._errors import SetupError
from .dataset import read_dataset

SAMPLE = "sample"
URL = (
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json"
)
SHA256 = "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4"
_LOCAL_COPY = Path("dataset", "locomo10.json")


def is_named_dataset(choice: str) -> bool:
    """Whether it is a name such as "sample", and so no path."""
    return choice.lower() == SAMPLE


def load_dataset(
    choice: str | None, folders: Sequence[Path], questions: Path | None = None
) -> Dataset:
    choice = choice or os.environ.get("LOCOMO_DATASET")
    if choice and choice.lower() == SAMPLE:
        return read_dataset(Path(__file__).with_name("sample.json"), SAMPLE)
    if choice:
        return read_dataset(Path(choice).expanduser())
    copies = (folder / _LOCAL_COPY for folder in folders)
    return read_dataset(next((path for path in copies if path.exists()), None) or _download())


def _download() -> Path:
    import pooch

    try:
        fetched = pooch.retrieve(
            URL,
            known_hash=f"sha256:{SHA256}",
            fname=_LOCAL_COPY.name,
            path=pooch.os_cache("pytest-locomo"),
            progressbar=True,
        )
    except (OSError, ValueError) as error:
        cause = "it did not match its hash" if type(error) is ValueError else type(error).__name__
        raise SetupError(
            f"Cannot download LoCoMo ({cause}). Fetch {URL} another way and save it as "
            f"{_LOCAL_COPY.as_posix()}, or name it in LOCOMO_DATASET or --locomo-dataset. "
            "To try things without it, use --locomo-dataset=sample."
        ) from None
    return Path(fetched)
