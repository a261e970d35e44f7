"""The settings of a throwaway daemon.

On its defaults Signet starts other programs, imports memories from the home folder, downloads
a model and syncs git, and its searches change later rankings. These settings turn all that off.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from .client import MOST_RECALLED
from .embeddings import DIMENSIONS, EmbeddingRelay

_PASSED_ON = ("SIGNET_VEC_PATH", "LD_LIBRARY_PATH")
_EXTENSIONS = ("sqlite-vec-*/vec0.*", ".bun/sqlite-vec-*/node_modules/sqlite-vec-*/vec0.*")
# Signet's own parser reads only this plain form of YAML, with comments on lines of their own.
_AGENT = """\
# Without it, Signet switches features back on when it starts.
configVersion: 2
embedding:
{embedding}
search:
  # top_k is read only beside alpha, which also moves min_score. Both keep their defaults.
  alpha: 0.7
  min_score: 0.1
  top_k: {top_k}
  rehearsal_enabled: false
git:
  enabled: false
  autoCommit: false
  autoSync: false
updates:
  autoInstall: false
memory:
  pipelineV2:
    enabled: false
    telemetryEnabled: false
    extraction:
      # It is never called, but any other provider is looked for on start.
      provider: ollama
      endpoint: {own_url}
    synthesis:
      enabled: false
    predictor:
      enabled: false
    procedural:
      enabled: false
    modelRegistry:
      enabled: false
    reranker:
      # Every candidate, by word or by vector. Those left out would keep scores on another scale.
      topN: {candidates}
    guardrails:
      maxContentChars: 100000
      recallTruncateChars: 100000
"""
_EMBEDDING = """\
  provider: openai
  model: relayed
  base_url: {url}
  dimensions: {dimensions}"""


def configure(
    command: Sequence[str], agents: Path, home: Path, port: int, relay: EmbeddingRelay | None
) -> dict[str, str]:
    """Write agent.yaml, and return the daemon's whole environment. It holds none of our keys."""
    settings = _AGENT.format(
        embedding=(
            _EMBEDDING.format(url=relay.url, dimensions=DIMENSIONS) if relay else "  provider: none"
        ),
        top_k=MOST_RECALLED,
        candidates=2 * MOST_RECALLED,
        own_url=f"http://127.0.0.1:{port}",
    )
    (agents / "agent.yaml").write_text(settings, encoding="utf-8")
    return {
        "SIGNET_VEC_PATH": _vector_extension(command),
        **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        **({"OPENAI_API_KEY": relay.token} if relay else {}),
        "HOME": str(home),
        "PATH": str(home),  # It holds no programs. An unset PATH would mean the usual folders.
        "SIGNET_PATH": str(agents),
        "SIGNET_HOST": "127.0.0.1",
        "SIGNET_PORT": str(port),
        "SIGNET_TELEMETRY_OPTOUT": "1",
        "DO_NOT_TRACK": "1",
    }


def _vector_extension(command: Sequence[str]) -> str:
    """The sqlite-vec nearest to the script. Signet would look in the home folder and ask npm."""
    scripts = [Path(word).resolve() for word in reversed(command) if os.path.lexists(word)]
    found = (
        extension
        for script in scripts
        for folder in script.parents
        for pattern in _EXTENSIONS
        for extension in (folder / "node_modules").glob(pattern)
    )
    return str(next(found, ""))
