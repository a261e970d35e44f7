"""--locomo-estimate beside the bill of the same run on the stand-in provider.

Usage: python estimate.py [BACKEND...] [PYTEST FLAG...]. By default, conv-30 on each backend.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import pytest_command
from provider import MODEL, Provider, report

BACKENDS = ("bm25", "full-context", "rag", "mem0", "langmem", "graphiti")
FIGURES = ("calls", "input_tokens", "output_tokens", "cost")


def estimated(provider, command, folder):
    path = Path(folder, "estimate.json")
    named = [f"--locomo-model={MODEL}", f"--locomo-judge-model={MODEL}", "--locomo-estimate"]
    provider.run([*command, *named], folder, _LOCOMO_ESTIMATE_FILE=str(path))
    return json.loads(path.read_bytes())["phases"]


def compare(phases, usage):
    for bill in (phases, usage):
        bill["total"] = {name: sum(row[name] for row in bill.values()) for name in FIGURES}
    print(f"{'':8}", *(f"{name + ', its error':>28}" for name in FIGURES))
    for phase, paid in usage.items():
        cells = []
        for name in FIGURES:
            guess, real = phases.get(phase, {}).get(name, 0), paid[name]
            shown = f"{real:.4f}" if name == "cost" else f"{real:,}"
            cells.append(f"{shown:>20} {f'{guess / real - 1:+.1%}' if real else '-':>7}")
        print(f"{phase:8}", *cells, flush=True)


if __name__ == "__main__":
    flags = [argument for argument in sys.argv[1:] if argument.startswith("-")] or ["-kconv-30"]
    for backend in [name for name in sys.argv[1:] if not name.startswith("-")] or BACKENDS:
        with Provider() as provider, TemporaryDirectory() as folder:
            command = pytest_command(*flags, backend=backend)
            phases = estimated(provider, command, folder)
            print(backend, provider.run(command, folder))
            compare(phases, report(folder)["usage"])
