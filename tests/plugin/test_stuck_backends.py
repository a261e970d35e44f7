"""A backend that never returns cannot hold up the run or the process."""

import pytest

from pytest_locomo._hooks import process as exiting
from pytest_locomo._workers import worker

QUICK = ("--locomo-timeout=0.2", "--locomo-retry-for=0.1", "-k", "sample-1 and temporal")
SHORT_WAITS = f"""
import {worker.__name__} as worker, {exiting.__name__} as exiting
worker._LEAST_WAIT_FOR_OVERDUE, exiting._SECONDS_TO_EXIT = 0, 0.1
"""


@pytest.mark.parametrize("method", ["__init__", "start"])
def test_a_stuck_start_is_a_usage_error(project, method):
    backend = project.backend(f"\n def {method}(self): time.sleep(1)")
    project.refused(project.offline(*QUICK, backend=backend), "--locomo-timeout")


def test_a_call_that_never_ends_stops_the_run_and_the_process(project):
    project.write("conftest.py", SHORT_WAITS)
    backend = project.backend(
        "\n async def search(self, *a): await __import__('asyncio').to_thread(time.sleep, 999)"
    )
    with project.begin("--locomo-offline", *QUICK, backend=backend) as process:
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 2
    assert "still in a call that timed out" in " ".join(output.split())
