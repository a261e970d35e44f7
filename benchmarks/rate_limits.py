"""Runs at 200,000 tokens a minute, with and without headers that describe the limit.

The aim is at most 1.15 times the time that the limit allows, and no more refusals than calls.
Usage: python rate_limits.py [SPEED OF THE PROVIDER'S CLOCK, by default 10]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import pytest_command
from provider import Provider

# As Mem0 on LoCoMo: two streams for each of ten conversations, with long prompts.
STREAMS = """
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pytest_locomo import Backend

class Streams(Backend):
    concurrency = 10

    def ingest(self, namespace, conversation):
        def stream(side):
            for step in range(10):
                text = f"Input:\\n{conversation.id} {side} {step}" + " word" * 9500
                self.workspace.openai().chat.completions.create(
                    model=self.workspace.model, messages=[{"role": "user", "content": text}]
                )

        with ThreadPoolExecutor() as pool:
            for done in [pool.submit(copy_context().run, stream, side) for side in "ab"]:
                done.result()

    def search(self, namespace, query, limit):
        return []
"""
RUNS = {
    "full-context, 80 questions": pytest_command("--locomo-limit=80", backend="full-context"),
    "20 ingestion streams": pytest_command("--locomo-ingest-only", backend="streams:Streams"),
}

speed = float(sys.argv[1]) if sys.argv[1:] else 10
for name, command in RUNS.items():
    for tells in (True, False):
        with Provider(speed, tells=tells) as provider, TemporaryDirectory() as folder:
            Path(folder, "streams.py").write_text(STREAMS)
            provider.run(command, folder)  # It exits unless the run is complete.
        print(f"{name}, {'with' if tells else 'without'} headers: {provider.describe_limit()}")
