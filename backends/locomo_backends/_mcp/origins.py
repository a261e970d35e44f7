"""MCP servers do not say which turn a memory came from, so it is known again by its text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_locomo import Memory

from .._common.models import append_memories, read_memories


class Origins:
    """What one namespace was given. It is kept in a file, for other workers and later runs."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "origins.json"
        self._by_text: dict[str, Memory] = {}
        for memories in read_memories(self._path) if self._path.exists() else ():
            self._index(memories)

    @contextmanager
    def opening(self) -> Iterator[bool]:
        """Yield whether the namespace is opened for the first time, by any process."""
        from filelock import FileLock

        self._path.parent.mkdir(exist_ok=True)
        with FileLock(self._path.with_name("opening")):
            yield not self._path.exists()
            self._path.touch()

    def add(self, memories: list[Memory]) -> None:
        append_memories(self._path, memories)
        self._index(memories)

    def memory(self, text: str) -> Memory:
        """A text that the server has rewritten gets no time and no sources."""
        origins = self._find(" ".join(text.split()))
        times = {origin.time for origin in origins}
        sources = [source for origin in origins for source in origin.sources]
        return Memory(text, times.pop() if len(times) == 1 else None, sources)

    def _find(self, text: str) -> list[Memory]:
        if text in self._by_text:
            return [self._by_text[text]]
        known = list(self._by_text.items())  # A copy, since another thread may be adding.
        if inside := [origin for given, origin in known if given in text]:
            return inside
        # The server may have cut a long turn into pieces.
        around = [origin for given, origin in known if text in given]
        return around if len(around) == 1 else []

    def _index(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            text = " ".join(memory.text.split())
            earlier = self._by_text[text].sources if text in self._by_text else ()
            self._by_text[text] = Memory("", memory.time, [*earlier, *memory.sources])
