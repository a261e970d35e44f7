"""Serves a throwaway daemon's embeddings on loopback, from the run's own model server.

So they share the run's retries, rate limit, cache and bill, and the daemon never sees a key.
"""

import json
import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from more_itertools import sliced

from pytest_locomo import Workspace

from .._common.models import embed

DIMENSIONS = 768
"""The size of Signet's own vectors. With any other, it silently searches by keyword alone."""
_BATCH = 32


class EmbeddingRelay(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, workspace: Workspace, model: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.token = secrets.token_hex(16)  # Or any program on this machine could spend the key.
        self._workspace = workspace
        self._model = model
        self._prepared: dict[str, list[float]] = {}
        # OpenAI trained these so that the start of a vector can stand for the whole.
        self._warn_if_cut = "text-embedding-3" not in model
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def prepare(self, texts: Sequence[str]) -> None:
        """Embed ahead of the daemon, which gives up after 30 s and hides any error."""
        for batch in sliced([_as_stored(text) for text in texts], _BATCH):
            self._prepared.update(zip(batch, self._embed(batch), strict=True))

    def vector(self, text: str) -> list[float]:
        return self._prepared.pop(_as_stored(text), None) or self._embed([_as_stored(text)])[0]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors = embed(self._workspace, self._model, texts)
        if len(vectors[0]) > DIMENSIONS and self._warn_if_cut:
            self._warn_if_cut = False
            self._workspace.warn(
                f"Signet takes {DIMENSIONS} dimensions, so the {len(vectors[0])} of {self._model} "
                "were cut short, which may weaken its search. Set the option embedding_model."
            )
        return list(map(_fitted, vectors))


class _Handler(BaseHTTPRequestHandler):
    server: EmbeddingRelay

    def do_POST(self) -> None:
        status, reply = self._answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        content = json.dumps(reply).encode()
        with suppress(ConnectionError):  # The daemon has been stopped.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _answer(self, request: bytes) -> tuple[int, object]:
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            return 401, {"error": "wrong key"}
        try:
            texts = json.loads(request)["input"]
            vectors = map(self.server.vector, [texts] if isinstance(texts, str) else texts)
            return 200, {"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)]}
        except Exception as error:  # The backend's own checks notice the missing vector.
            return 502, {"error": type(error).__name__}


def _as_stored(text: str) -> str:
    """Signet collapses white space before it embeds a memory."""
    return " ".join(text.split())


def _fitted(vector: list[float]) -> list[float]:
    """Cut or padded to Signet's size. Padding with zeros changes no cosine."""
    kept = vector[:DIMENSIONS]
    length = math.hypot(*kept) or 1
    return [value / length for value in kept] + [0.0] * (DIMENSIONS - len(kept))
