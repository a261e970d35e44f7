"""The model calls that Graphiti makes, for an estimate."""

from collections.abc import Iterator

from pytest_locomo import Question
from pytest_locomo._workload import MEMORY_TOKENS, Calls, ExtractingWorkload, Shape


class GraphitiWorkload(ExtractingWorkload):
    """Each turn is read several times, beside the ten before it."""

    _CALLS_A_TURN = 5
    _PROMPT_TOKENS = 1_500
    _RANKING_TOKENS = 110

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        calls = self._CALLS_A_TURN * shape.turns
        read = calls * self._PROMPT_TOKENS + 30 * shape.tokens
        yield self._chat(calls, read, 3 * self._written(shape))
        yield self._embed(3 * shape.turns, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        yield from super().search(question)
        if self.options["edge_reranker"] != "rrf":
            facts = self.top_k if self.options["nodes"] else 2 * self.top_k
            yield self._chat(facts, facts * self._RANKING_TOKENS, facts)
