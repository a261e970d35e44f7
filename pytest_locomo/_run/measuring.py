"""Measures a large run's searches in a second process, while the run goes on.

Coverage takes a millisecond a question. A thread would only take that time from the run, and the
report would have to wait for it. The report measures whatever this process did not.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue

from .._analysis.searches import Search, SearchMeter
from .._model import Conversation, Question, Record

_FEWEST_QUESTIONS = 500
_MOST_CONVERSATIONS = 20  # The process keeps them all.
_BATCH = 32
_Batch = tuple[dict[str, Conversation], list[Record], int]


def is_worthwhile(questions: Sequence[Question]) -> bool:
    conversations = {question.conversation for question in questions}
    return len(questions) >= _FEWEST_QUESTIONS and len(conversations) <= _MOST_CONVERSATIONS


class MeasuringProcess:
    def __init__(self, conversations: Mapping[str, Conversation], top_k: int) -> None:
        self._conversations = conversations
        self._top_k = top_k
        self._sent: set[str] = set()
        self._waiting: list[Record] = []
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._searches: dict[str, Search] = {}
        self._thread = threading.Thread(target=self._exchange, name="locomo", daemon=True)
        self._thread.start()

    def add(self, record: Record) -> None:
        if record.memories is not None:
            self._waiting.append(record)
        if len(self._waiting) == _BATCH:
            new = {record.question.conversation for record in self._waiting} - self._sent
            conversations = {key: self._conversations[key] for key in new}
            self._batches.put((conversations, self._waiting, self._top_k))
            self._sent, self._waiting = self._sent | new, []

    def finish(self, seconds: float) -> dict[str, Search]:
        """What it has measured after at most so long."""
        self._batches.put(None)
        self._thread.join(seconds)
        return self._searches.copy()

    def _exchange(self) -> None:
        # -P keeps a user's random.py, say, from standing in for Python's own.
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        with (
            suppress(OSError, EOFError, pickle.PickleError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child,
        ):
            assert child.stdin
            assert child.stdout
            while batch := self._batches.get():
                child.stdin.write(pickle.dumps(batch))
                child.stdin.flush()
                self._searches |= pickle.load(child.stdout)


def _serve() -> None:
    if hasattr(os, "nice"):
        os.nice(10)  # The run and its workers go first.
    meters: dict[str, SearchMeter] = {}
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        conversations, records, top_k = pickle.load(sys.stdin.buffer)
        meters |= {key: SearchMeter(found) for key, found in conversations.items()}
        searches = {
            r.question.id: meters[r.question.conversation].measure(r, r.memories, top_k)
            for r in records
        }
        sys.stdout.buffer.write(pickle.dumps(searches))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
