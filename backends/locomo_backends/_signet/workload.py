"""The model calls that Signet makes, for an estimate."""

from collections.abc import Iterable, Iterator

from pytest_locomo import Question
from pytest_locomo._workload import MEMORY_TOKENS, Calls, EmbeddingWorkload, Shape


class SignetWorkload(EmbeddingWorkload):
    """For throwaway daemons, whose embeddings go through the run."""

    _PROMPT_TOKENS = 130

    @property
    def applies(self) -> bool:
        return bool(self.options["command"])

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        stored, tokens = shape.turns, shape.tokens
        if self.options["model"]:
            stored, tokens = len(shape.sessions), shape.turns * MEMORY_TOKENS
            # The reply gives each fact as a sentence, a relation, an attribute and a question.
            yield self._chat(stored, stored * self._PROMPT_TOKENS + shape.tokens, 4 * tokens)
        if self.options["embeddings"]:
            yield self._embed(stored, tokens)

    def search(self, question: Question) -> Iterable[Calls]:
        return super().search(question) if self.options["embeddings"] else ()

    def context(self, shape: Shape) -> float:
        if not self.options["model"]:
            return self._turns(shape)
        return shape.turns * MEMORY_TOKENS * min(self.top_k / max(len(shape.sessions), 1), 1)
