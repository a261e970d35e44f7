"""Where the dataset comes from."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .._errors import SetupError, unknown
from .._inputs.downloads import cache_folder, download, download_each, hugging_face
from . import beam
from .base import Dataset
from .registry import read_dataset

SAMPLE = "sample"
URL = (
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json"
)
SHA256 = "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4"
BEAM_URL = (
    "https://raw.githubusercontent.com/mohammadtavakoli78/BEAM/"
    "b2a3ee8ba12d68f83143dda191097dc3e028ddd3/chats"
)
_DEFAULT = "locomo"
_LOCAL_FOLDER = "dataset"


@dataclass(frozen=True)
class Published:
    title: str
    file: str
    """Its name in the cache, and in the project's ``dataset`` folder."""
    url: str
    sha256: str
    """For a folder of chats, the hash of its files' hashes."""
    chats: int = 0
    """The number of chats, if it is a folder of them."""


def published() -> dict[str, Published]:
    def longmemeval(size: str, file: str, sha256: str) -> Published:
        commit = "98d7416c24c778c2fee6e6f3006e7a073259d48f"
        url = hugging_face("xiaowu0162/longmemeval-cleaned", commit, file)
        return Published(f"LongMemEval-{size}", file, url, sha256)

    def beam_folder(tier: str, chats: int, sha256: str) -> Published:
        return Published(
            f"BEAM {tier}", f"beam-{tier.lower()}", f"{BEAM_URL}/{tier}", sha256, chats
        )

    return {
        _DEFAULT: Published("LoCoMo", "locomo10.json", URL, SHA256),
        "longmemeval-s": longmemeval(
            "S",
            "longmemeval_s_cleaned.json",
            "d6f21ea9d60a0d56f34a05b609c79c88a451d2ae03597821ea3d5a9678c3a442",
        ),
        "longmemeval-m": longmemeval(
            "M",
            "longmemeval_m_cleaned.json",
            "9d79e5524794a2e6900a3aa9cb7d9152c5a3e8319c9a87c25494ba1eacee495f",
        ),
        "longmemeval-oracle": longmemeval(
            "oracle",
            "longmemeval_oracle.json",
            "821a2034d219ab45846873dd14c14f12cfe7776e73527a483f9dac095d38620c",
        ),
        "beam-100k": beam_folder(
            "100K", 20, "b5d6827bb5f5d0651437c927c9b52cb4d7ef95b679033041e7f7ee242031b5dc"
        ),
        "beam-500k": beam_folder(
            "500K", 35, "fa8c95a373cdad3f13801b2cb6fb280fd9efc412bdd83959490cbd6a94035369"
        ),
        "beam-1m": Published(
            "BEAM 1M",
            "beam-1m.parquet",
            hugging_face(
                "Mohammadta/BEAM",
                "3205395e897e7318c7b094ef4e6047b9b82dbb03",
                "data/1M-00000-of-00001.parquet",
            ),
            "41b5acbbb55a586b1305514ef9d9fb03365d9b3331b598a1c2dd7603d93ef533",
        ),
    }


def is_named_dataset(choice: str) -> bool:
    """Whether it is a name such as "sample", and so no path."""
    return _name(choice) in (SAMPLE, *published()) and (
        _name(choice) == SAMPLE or not Path(choice).is_file()
    )


def load_dataset(
    choice: str | None, folders: Sequence[Path], questions: Path | None = None
) -> Dataset:
    choice = choice or os.environ.get("LOCOMO_DATASET")
    if choice and not is_named_dataset(choice):
        path = Path(choice).expanduser()
        # pytest's options arrive with their folder already put before them.
        bare = not path.suffix and path.absolute().parent in (Path.cwd(), *folders)
        if bare and not path.exists():
            raise unknown("dataset", path.name, [SAMPLE, *published()])
        return read_dataset(path, questions=questions)
    name = _name(choice or _DEFAULT)
    if questions:
        raise SetupError(
            f"The dataset {name} has its own questions. Name your chat logs with "
            "--locomo-dataset, or leave out --locomo-questions."
        )
    if name == SAMPLE:
        return read_dataset(Path(__file__).with_name("sample.json"), SAMPLE)
    source = published()[name]
    label = source.file if name == _DEFAULT else name
    for copy in (folder / _LOCAL_FOLDER / source.file for folder in folders):
        if copy.exists():
            return _with_warning(read_dataset(copy, label), source, name != _DEFAULT)
    return _downloaded(source, label)


def _name(choice: str) -> str:
    return choice.strip().lower().replace("_", "-")


def _with_warning(dataset: Dataset, source: Published, named: bool) -> Dataset:
    """A report that says "longmemeval-s" must not pass off another file as that one."""
    if not named or dataset.sha256 == source.sha256:
        return dataset
    note = f"Warning: {_LOCAL_FOLDER}/{source.file} differs from the published {source.title}."
    return replace(dataset, notes=(*dataset.notes, note))


def _downloaded(source: Published, label: str) -> Dataset:
    target = cache_folder() / source.file
    remedy = (
        f"Fetch {source.url} another way and save it as {_LOCAL_FOLDER}/{source.file}, or name it "
        "in LOCOMO_DATASET or --locomo-dataset. "
        "To try things without it, use --locomo-dataset=sample."
    )
    if target.exists():
        # The reader's own hash is checked, since hashing 2.7 GB at each start would be slow.
        with suppress(SetupError):
            if (dataset := read_dataset(target, label)).sha256 == source.sha256:
                return dataset
    if not source.chats:
        download(source.url, target, source.sha256, source.title, remedy)
        return read_dataset(target, label)
    numbers = range(1, source.chats + 1)
    files = [f"{n}/{name}" for n in numbers for name in (beam.CHAT_FILE, beam.QUESTIONS_FILE)]
    if all((target / file).exists() for file in files):
        shutil.rmtree(target, ignore_errors=True)  # One of them has changed.
    download_each(source.url, files, target, source.title, remedy)
    with suppress(SetupError):
        if (dataset := read_dataset(target, label)).sha256 == source.sha256:
            return dataset
    shutil.rmtree(target, ignore_errors=True)
    raise SetupError(f"Cannot download {source.title} (it did not match its hash). {remedy}")
