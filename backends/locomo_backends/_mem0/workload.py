"""The model calls that Mem0 makes, for an estimate."""

from collections.abc import Iterator

from pytest_locomo import Question
from pytest_locomo._workload import MEMORY_TOKENS, Calls, ExtractingWorkload, Shape

from .options import choose_mode


class Mem0Workload(ExtractingWorkload):
    """Each add embeds its messages, asks the model once, and embeds what that extracted."""

    _PROMPT_TOKENS = 8_800
    _SYSTEM_TOKENS = 7_600  # The part of the prompt that is the same in every call.

    @property
    def applies(self) -> bool:
        return choose_mode(self.options["mode"]) == "oss" and not self.options["config"]

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        if not self.options["infer"]:
            yield self._embed(shape.turns, shape.tokens)
            return
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        read, shared = adds * self._PROMPT_TOKENS + heard, adds * self._SYSTEM_TOKENS
        yield self._chat(adds, read, self._written(shape), shared)
        yield self._embed(2 * adds, heard + shape.turns * MEMORY_TOKENS)

    def context(self, shape: Shape) -> float:
        return super().context(shape) if self.options["infer"] else self._turns(shape)


class Mem0GraphWorkload(Mem0Workload):
    """Each add asks the model twice about facts, and three times about the graph."""

    _PROMPT_TOKENS = 3_200
    _QUERY_TOKENS = 230

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        yield self._chat(5 * adds, adds * self._PROMPT_TOKENS + 4 * heard, 5 * self._written(shape))
        yield self._embed(adds, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        """Each speaker's graph has the model name the question's entities."""
        yield from super().search(question)
        yield self._chat(2, 2 * self._QUERY_TOKENS, 2 * MEMORY_TOKENS)
