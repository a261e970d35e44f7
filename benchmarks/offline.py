"""The free run of all 1,986 questions, at one and ten times the size, and the idle plugin."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median, median_low
from tempfile import TemporaryDirectory

from common import LOCOMO, measure, pytest_command

EMPTY = """
import pytest

@pytest.mark.parametrize("number", range(1986))
def test_nothing(number): pass
"""
IDLE = """
import time, pytest
from _pytest.config.argparsing import Parser
started = time.perf_counter()
from pytest_locomo import _plugin
_plugin.pytest_addoption(Parser(_ispytest=True))
print(time.perf_counter() - started)
"""


def run(copies):
    entries = json.loads(LOCOMO.read_bytes())
    with TemporaryDirectory() as folder:
        dataset = Path(folder, "copies.json")
        # Each copy's text is its own, so that nothing is saved by sharing it.
        copied = [
            json.loads(json.dumps(entry).replace('"text": "', f'"text": "{"x" * copy} '))
            | {"sample_id": f"{entry['sample_id']}-{copy}"}
            for copy in range(copies)
            for entry in entries
        ]
        dataset.write_text(json.dumps(copied))
        return measure(pytest_command("--locomo-offline", dataset=dataset), folder)


def empty_session():
    with TemporaryDirectory() as folder:
        Path(folder, "test_empty.py").write_text(EMPTY)
        return measure([sys.executable, "-m", "pytest"], folder)


# In turn, so that a machine whose speed drifts is as slow for one as for the other.
floor, whole = map(median_low, zip(*((empty_session(), run(1)) for _ in range(5)), strict=True))
print("1,986 empty tests", floor)
print("1,986 questions ", whole, f"{whole.seconds / floor.seconds:.2f} x the empty tests")
print("19,860 questions", run(10))
idle = median(float(subprocess.check_output([sys.executable, "-c", IDLE])) for _ in range(15))
print(f"idle plugin: {idle * 1000:.1f} ms to import and to add its options")
