"""From a request to a usable reply, through rate limits, refusals and passing faults."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._errors import SetupError, StepFailed
from .._text import brief, hide_keys
from . import faults, replies, tokens
from .budget import Budget
from .pacing import Pacer
from .parameters import Parameters, cache_marks
from .protocol import Call, Document, Request, Response, UnusableReply, message_text
from .retries import Retries, ServerState

_ASKS = 3
_PADDING_WORDS = 200
_SHORT_MESSAGE = {"role": "user", "content": "Reply with the one word OK, in JSON."}
_EMPTY_CALLS_THAT_STOP_A_RUN = 5
_PAUSE_AFTER_A_REFUSAL = 0.02


class Sender:
    """Calls one model at one server, and remembers what that model accepts."""

    def __init__(
        self, server: ServerState, pacer: Pacer, budget: Budget, bill: Callable[[Call], None]
    ) -> None:
        self.pacer = pacer
        self._server = server
        self._budget = budget
        self._bill = bill
        self._parameters = Parameters()
        self._seen_prefixes: set[str] = set()
        self._empty_in_a_row: Counter[str] = Counter()
        self._batch_size: int | None = None
        self._trusted_share = 0.8
        """A prompt is suspected of being cut if the server counts less than this share of it."""
        self._testing_cut = asyncio.Lock()

    async def fetch(self, request: Request, read: Callable[[Document], object]) -> Response:
        """A reply that ``read`` can use. A rejected batch of embeddings is sent in halves."""
        inputs = replies.batch(request)
        size = self._batch_size or len(inputs)
        if len(inputs) <= size:
            try:
                return await self._ask_until_usable(request, read)
            except faults.Rejected:
                if len(inputs) < 2:
                    raise
                size = (len(inputs) + 1) // 2
        parts, items, total = [], [], 0
        for start in range(0, len(inputs), size):
            part = replace(request, body=request.body | {"input": inputs[start : start + size]})
            parts.append(response := await self.fetch(part, partial(replies.for_backend, part)))
            items += sorted(response.document["data"], key=lambda item: item.get("index") or 0)
            total += tokens.line(part, response).input_tokens or 0
        # Every part got through, so the size was at fault, and not one of the texts.
        self._batch_size = min(size, self._batch_size or size)
        whole = parts[0].document | {
            "data": [item | {"index": index} for index, item in enumerate(items)],
            "usage": {"prompt_tokens": total, "total_tokens": total},
        }
        return replace(parts[0], text=json.dumps(whole), seconds=sum(p.seconds for p in parts))

    def _charge(self, request: Request, call: Call) -> None:
        self._bill(call)
        self._budget.spend(call if call.input_tokens else tokens.by_size(request))

    async def _ask_until_usable(
        self, request: Request, read: Callable[[Document], object]
    ) -> Response:
        for _ in range(_ASKS):
            try:
                response = await self._send(request)
                if not response.document:
                    raise UnusableReply(f"the server sent no JSON: {brief(response.text, 200)}")
                await self._refuse_if_cut(request, response)
                read(response.document)
            except UnusableReply as error:
                problem = error
            else:
                self._empty_in_a_row[request.phase] = 0
                return response
        if isinstance(problem, replies.EmptyReply):
            self._empty_in_a_row[request.phase] += 1
        if self._empty_in_a_row[request.phase] >= _EMPTY_CALLS_THAT_STOP_A_RUN:
            raise SetupError(
                f"{request.model} gives only empty replies: {problem} for "
                f"{_EMPTY_CALLS_THAT_STOP_A_RUN} prompts in a row. Name another model, or see "
                f"whether it needs a field such as reasoning_effort from {request.params_flag}."
            )
        raise StepFailed(f"{request.model} was asked {_ASKS} times, and {problem}")

    async def _refuse_if_cut(self, request: Request, response: Response) -> None:
        """Some servers, such as Ollama, cut a prompt to their context without a word.

        A low count may also come from a thrifty tokenizer. So the prompt is sent once more with
        padding, and it was cut if the count does not grow.
        """
        if not tokens.seems_cut(request, response, self._trusted_share):
            return
        async with self._testing_cut:
            if not tokens.seems_cut(request, response, self._trusted_share):
                return
            read = tokens.line(request, response).input_tokens or 0
            sent = tokens.in_messages(request.body)
            has_grown = not 0 < await self._count(_padded(request)) < read + _PADDING_WORDS / 2
            short = replace(request, body=request.body | {"messages": [_SHORT_MESSAGE]})
            # A proxy that makes its counts up gives the same for a prompt of a few words.
            if not has_grown and await self._count(short) < read:
                raise SetupError(
                    f"{request.endpoint} read only {read:,} of the about {sent:,} tokens of a "
                    f"prompt to {request.model}, so no score would be true. Raise the server's "
                    "context length (OLLAMA_CONTEXT_LENGTH for Ollama), or send less with "
                    "--locomo-top-k."
                )
            self._trusted_share = 0.9 * read / sent if has_grown else 0

    async def _count(self, request: Request) -> int:
        """The tokens that the server reads. 0 if it refuses the prompt, and so cuts none."""
        try:
            return tokens.line(request, await self._send(request)).input_tokens or 0
        except faults.Rejected:
            return 0

    async def _send(self, request: Request) -> Response:
        """Try until the server succeeds. Every try that it may charge for goes on the bill."""
        retries = Retries(self._server, request)
        marks = cache_marks(request, self._seen_prefixes)
        while True:
            self._budget.stop.check()
            response, body = await self._try(request, marks)
            call = tokens.line(request, response)
            if response.timed_out or faults.is_bad_generation(response):
                self._charge(request, tokens.by_size(request))
            elif response.ok or call.input_tokens or call.output_tokens:
                self._charge(request, call)

            if response.ok:
                self._server.successes += 1
                self._server.failures_in_a_row = 0
                return response
            if faults.is_bad_generation(response):
                raise UnusableReply(f"it wrote bad JSON ({faults.describe(response)})")
            if faults.exceeds_whole_limit(response, tokens.counted_ahead(body)):
                raise faults.Rejected(
                    f"the request is larger than the whole rate limit of {request.model} "
                    f"({faults.describe(response)}). Raise the limit, or send less"
                )
            if faults.is_rate_limit(response):
                retries.note_rate_limit(response, self.pacer)
                await asyncio.sleep(_PAUSE_AFTER_A_REFUSAL)
            elif not self._parameters.learn(response, request, body):
                faults.raise_unless_passing(response, request)
                await asyncio.sleep(retries.wait_after(response))

    async def _try(self, request: Request, marks: Document) -> tuple[Response, Document]:
        """The response, and the body that was sent."""
        now = asyncio.get_running_loop().time
        size = tokens.counted_ahead(self._parameters.fit(request, {})[0])
        ticket = await self.pacer.admit(size)
        try:
            while (pause := self._server.resume_at - now()) > 0:
                await asyncio.sleep(pause)
            async with self._budget.paying(tokens.by_size(request)):
                # Fitted after the wait, since the model may have refused a field meanwhile.
                body, without = self._parameters.fit(request, marks)
                started = now()
                response = faults.unwrapped(await self._server.connection.send(request.path, body))
                seconds = response.seconds or now() - started  # A local model times itself.
                response = replace(response, seconds=seconds, without=without)
        finally:
            self.pacer.release()
        if faults.is_rate_limit(response) and not faults.exceeds_whole_limit(response, size):
            self.pacer.refused(ticket, response)
        else:
            self.pacer.passed(ticket, response)
        return without_keys(response, request) if response.ok else response, body


def _padded(request: Request) -> Request:
    """The padding goes into the longest message, since a server may drop whole messages."""
    messages = list(request.body["messages"])
    longest = max(range(len(messages)), key=lambda place: len(message_text(messages[place])))
    text = message_text(messages[longest]) + " word" * _PADDING_WORDS
    messages[longest] = messages[longest] | {"content": text}
    return replace(request, body=request.body | {"messages": messages})


def without_keys(response: Response, request: Request) -> Response:
    """Mask a key that the server echoes, even in JSON's escapes.

    One that stood in the prompt stays: it is a user's data, whose leak must be able to show.
    """
    has_escapes = ("\\u" in response.text or "\\/" in response.text) and response.document
    text = json.dumps(response.document) if has_escapes else response.text
    if hide_keys(text) != text:
        text = hide_keys(text, except_in=json.dumps(request.body, ensure_ascii=False))
    return replace(response, text=text)
