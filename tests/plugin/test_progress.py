"""The line that says how far a run is."""

import re
import threading

import pytest

from fakes.provider_rules import TokenBucket

LEASE = "When did Ines sign"
OFTEN = """
from pytest_locomo._hooks import progress
progress._FIRST_LINE_SECONDS = progress._LONGEST_SILENCE = 0.5
"""


def test_progress_is_printed_while_a_test_waits(project, models):
    project.write("conftest.py", OFTEN)
    shown = threading.Event()
    models.when("answer", lambda _: shown.wait(60) and None, about=f"Question: {LEASE}")
    with project.begin("-k", "temporal") as process:
        line = next(line for line in process.stdout if "questions 13/14" in line)
        shown.set()
        process.communicate()
    assert "accuracy so far 100.0%" in line
    assert "left" in line
    assert "\x1b" not in line


def test_a_limited_ingestion_shows_the_money_spent_and_the_time_left(project, models):
    project.write("conftest.py", OFTEN)
    # It admits a chunk at a time, for over a minute, so that its pace shows from the start.
    models.limits["text-embedding-3-small"] = TokenBucket(80, speed=25)
    options = ("--locomo-option=chunk_size=50", "--locomo-option=batch_size=1")
    with project.begin(*options, "--locomo-ingest-only", backend="rag") as process:
        limited = (line for line in process.stdout if "rate limited" in line and "left" in line)
        next(limited)  # This one may come at the very start of the ingestion.
        line = next(limited)
        process.kill()
    found = re.search(r"ingested 0/2, \$0.0000 spent, 0:(\d\d):(\d\d) left", line)
    assert 10 < 60 * int(found[1]) + int(found[2]) < 300, line


BUSY_UNTIL_RELEASED = """
import threading, time, pytest
from spies import *
released = threading.Event()

class Busy(Spy):
    def search(self, namespace, query, limit):
        deadline = time.monotonic() + 30
        while hasattr(self, "searched") and not released.is_set():
            assert time.monotonic() < deadline
        self.searched = True
        return super().search(namespace, query, limit)

@pytest.fixture(scope="session")
def locomo_backend(): return Busy()
"""
AFTER_A_TEST = """
@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    ran = yield
    released.set()
    return ran
"""
AT_THE_SECOND_TEST = """
started = []
def pytest_runtest_protocol(item):
    started.append(item)
    if len(started) == 2: released.set()
"""


@pytest.mark.parametrize(
    ("release", "flags"),
    [(AFTER_A_TEST, []), (AT_THE_SECOND_TEST, ["-x"]), (AT_THE_SECOND_TEST, ["--stepwise"])],
    ids=["inside a test", "-x", "--stepwise"],
)
def test_where_nothing_waits_for_the_run_to_get_ahead(project, monkeypatch, release, flags):
    monkeypatch.setattr("pytest_locomo._run.engine._LONGEST_PAUSE", 600)
    project.write("conftest.py", BUSY_UNTIL_RELEASED + release)
    project.offline("-k", "sample-1 and temporal", *flags)
    assert project.report()["graded"] > 1
    assert project.report()["errors"] == 0
