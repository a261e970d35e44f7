"""``EMBEDDING_MODEL=local``: embeddings from a small model in this process, with no key.

It stands where a server's connection would, so the cache and the bill work as for any model.
"""

import asyncio
import json
import os
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from .._errors import SetupError
from .._text import brief, well_formed
from .protocol import LOCAL_MODEL, Document, Response
from .tokens import in_text

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"  # Cached replies rely on fixed weights.
_FILES = ("onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json")
_DIMENSIONS = 384


class LocalConnection:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)  # The model itself uses every core.

    async def send(self, path: str, body: Document | None = None) -> Response:
        return await asyncio.wrap_future(self._thread.submit(_respond, body or {}))

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def _respond(body: Document) -> Response:
    given = body.get("input")
    texts: list[Any] = given if isinstance(given, list) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise SetupError(
            "EMBEDDING_MODEL=local takes text, and the backend sent tokens. "
            "With LangChain, set check_embedding_ctx_length=False."
        )
    if body.get("dimensions") not in (None, _DIMENSIONS):
        raise SetupError(f"EMBEDDING_MODEL=local has {_DIMENSIONS} dimensions. Ask for that many.")
    model, started, data = _model(), time.perf_counter(), []
    for index, vector in enumerate(model.embed(list(map(well_formed, texts)))):
        packed = b64encode(vector.astype("<f4").tobytes()).decode()
        embedding = packed if body.get("encoding_format") == "base64" else vector.tolist()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    size = sum(map(in_text, texts))
    usage = {"prompt_tokens": size, "total_tokens": size}
    reply = {"object": "list", "model": LOCAL_MODEL, "data": data, "usage": usage}
    return Response(200, json.dumps(reply), seconds=time.perf_counter() - started)


@cache
def _model() -> Any:
    for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ[switch] = "1"  # Each is read as its package is imported.
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise SetupError(
            f'The local extra is missing ({error}). Run: pip install "pytest-locomo[local]"'
        ) from None
    try:
        files = [hf_hub_download(_REPOSITORY, name, revision=_COMMIT) for name in _FILES]
    except Exception as error:  # The hub's client raises many kinds, its HTTP library's too.
        raise SetupError(
            f"Cannot download {_REPOSITORY} ({brief(str(error), 200)}). "
            "Check the connection, or name a mirror in HF_ENDPOINT."
        ) from None
    source, folder = ModelSource(hf=_REPOSITORY), str(Path(files[-1]).parent)
    TextEmbedding.add_custom_model(LOCAL_MODEL, PoolingType.MEAN, True, source, _DIMENSIONS)
    return TextEmbedding(LOCAL_MODEL, cache_dir=folder, specific_model_path=folder)
