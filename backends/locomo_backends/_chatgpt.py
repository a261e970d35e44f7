"""ChatGPT's memory, which can only be copied out by hand."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pytest_locomo import Backend, Conversation, Memory, SetupError
from pytest_locomo._workload import LocalWorkload, Shape

from ._common.base import read_text, short_hash


class _ChatGPTWorkload(LocalWorkload):
    names_sources = False

    def context(self, shape: Shape) -> float | None:
        """The mean file, at four bytes a token."""
        sizes = [path.stat().st_size for path in self.options["folder"].glob("*.[tT][xX][tT]")]
        return sum(sizes) / len(sizes) / 4 if sizes else None


@dataclass
class ChatGPT(Backend):
    """Memories copied out of ChatGPT, which has no API for them. Needs a folder of text files."""

    folder: Annotated[
        Path, Field(description="Holds a file for each conversation: 0.txt, or conv-26.txt")
    ] = Path("memories")
    _memories: dict[str, list[Memory]] = field(default_factory=dict, init=False)

    read_only_search = True
    top_k = 1
    selective = False
    ingest_options = ("folder",)
    _knows_all_sessions = True
    _workload = _ChatGPTWorkload

    def start(self) -> dict[str, str]:
        if not (files := self._files()):
            raise SetupError(
                f"{self.folder} holds no .txt file. Save ChatGPT's memories of each conversation "
                "there as 0.txt, 1.txt and so on, or give --locomo-option folder=DIR."
            )
        contents = repr([(name, self._text(path)) for name, path in sorted(files.items())])
        return {"files": short_hash(contents)}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        files = self._files()
        path = files.get(conversation.id.lower()) or files.get(str(conversation.index))
        if not (path and (text := self._text(path))):
            wanted = path or self.folder / f"{conversation.id}.txt"
            raise SetupError(
                f"{wanted} is missing or empty. Save {conversation.id}'s memories there, "
                "or under its place in the dataset as in 0.txt, and start a new run."
            )
        self._memories[namespace] = [Memory(text)]

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        return self._memories.get(namespace, [])

    def forget(self, namespace: str) -> None:
        self._memories.pop(namespace, None)

    def _files(self) -> dict[str, Path]:
        return {path.stem.lower(): path for path in self.folder.glob("*.[tT][xX][tT]")}

    @staticmethod
    def _text(path: Path) -> str:
        return "\n".join(filter(None, map(str.strip, read_text(path).splitlines())))
