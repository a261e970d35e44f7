"""Graphiti's three models, with their calls sent through the run's own client."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from functools import partial
from threading import Event
from types import SimpleNamespace
from typing import Any, TypeVar

from graphiti_core.cross_encoder.openai_reranker_client import OpenAIRerankerClient
from graphiti_core.embedder.client import EMBEDDING_DIM, EmbedderClient
from graphiti_core.llm_client import LLMConfig
from graphiti_core.llm_client.openai_generic_client import OpenAIGenericClient
from pydantic import BaseModel

from pytest_locomo import Workspace

from .._common.base import in_background
from .._common.extraction import Failures, Garbled, insist, json_object
from .._common.models import embed, embeddable

T = TypeVar("T")
_RERANKING_FIELDS = re.compile(r"log.?prob|logit.?bias", re.I)


class Extractor(OpenAIGenericClient):
    """Checks each reply against its schema, and asks again past the cache if it does not fit.

    A server may refuse or ignore a schema in ``response_format``. So after one such reply, every
    prompt states its schema too, as in Graphiti's own ``json_object`` mode.
    """

    def __init__(self, workspace: Workspace, model: str, cached: bool, state_schema: Event) -> None:
        super().__init__(LLMConfig(model=model), client=workspace)
        self.failures = Failures()
        self._workspace = workspace
        self._cached = cached
        self._state_schema = state_schema

    async def _generate_response(
        self, messages: list[Any], response_model: Any = None, *_: Any, **__: Any
    ) -> dict[str, Any]:
        ask = partial(self._ask, messages, response_model)
        with self.failures.noted():
            return await _in_thread(insist, ask, self._cached)

    def _ask(self, given: list[Any], shape: type[BaseModel] | None, cached: bool) -> dict[str, Any]:
        messages = [{"role": m.role, "content": self._clean_input(m.content)} for m in given]
        if shape and self._state_schema.is_set():
            schema = json.dumps(shape.model_json_schema())
            messages[-1]["content"] += f"\n\nReply with JSON that fits this schema:\n{schema}"
        # Graphiti's max_tokens of 16,384 is left out: rate limits would count it for every call.
        request: Any = {"model": self.model, "messages": messages, "temperature": self.temperature}
        request["response_format"] = self._build_response_format(shape)
        reply = self._workspace.openai(cached=cached).chat.completions.create(**request)
        try:
            return json_object(reply.choices[0].message.content, shape)
        except Garbled:
            self._state_schema.set()
            raise


class Embedder(EmbedderClient):
    def __init__(self, workspace: Workspace, model: str) -> None:
        self._embed = partial(embed, workspace, model)

    async def create(self, input_data: Any) -> list[float]:
        texts = [input_data] if isinstance(input_data, str) else input_data
        return (await self.create_batch(texts))[0]

    async def create_batch(self, input_data_list: list[str]) -> list[list[float]]:
        vectors = await _in_thread(self._embed, list(map(embeddable, input_data_list)))
        return [vector[:EMBEDDING_DIM] for vector in vectors]  # As Graphiti's own embedder does.


class Reranker(OpenAIRerankerClient):
    """Asks the model about each fact, and ranks by the probability of its answer "True"."""

    def __init__(self, workspace: Workspace, model: str) -> None:
        completions = SimpleNamespace(create=self._create)
        client: Any = SimpleNamespace(chat=SimpleNamespace(completions=completions))
        super().__init__(LLMConfig(model=model), client)
        self._workspace = workspace

    async def problem(self) -> str | None:
        """Why the model cannot rerank, if it cannot."""
        # Graphiti logs each failure as an error, and here one is expected of many models.
        logger = logging.getLogger(OpenAIRerankerClient.__module__)
        logger.disabled = True
        try:
            await self.rank("What colour is snow?", ["Snow is white."])
        except Exception as error:
            if not _RERANKING_FIELDS.search(str(error)):
                raise
            return str(error).partition(". --locomo")[0]
        finally:
            logger.disabled = False
        return None

    async def _create(self, *, messages: list[Any], **request: Any) -> Any:
        request["messages"] = [message.model_dump() for message in messages]
        return await _in_thread(insist, partial(self._ask, request))

    def _ask(self, request: Any, cached: bool) -> Any:
        reply = self._workspace.openai(cached=cached).chat.completions.create(**request)
        logprobs = reply.choices[0].logprobs
        if not (logprobs and logprobs.content and logprobs.content[0].top_logprobs):
            raise Garbled("it gave no logprobs")
        return reply


async def _in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(in_background(partial(work, *arguments)))
