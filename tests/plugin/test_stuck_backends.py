"""A backend that never returns cannot hold up the run or the process."""

import pytest

from pytest_locomo._workers import scheduler

QUICK = ("--locomo-timeout=0.2", "--locomo-retry-for=0.1", "-k", "sample-1 and temporal")


@pytest.mark.parametrize(
    "body",
    [
        "async def ingest(self, *a): raise SystemExit(0)",
        "async def search(self, *a): raise KeyboardInterrupt",
        "def search(self, *a): raise SystemExit(0)",
        "async def search(self, *a):\n  async def leave(): raise SystemExit(0)"
        "\n  await __import__('asyncio').gather(leave())",
    ],
)
def test_exiting_in_a_backend_is_an_error(project, body):
    result = project.offline(
        "-k", "q000", "--locomo-fail-under=0", backend=project.backend(f"\n {body}")
    )
    assert (result.ret, project.report()["errors"]) == (1, 2)


@pytest.mark.parametrize("method", ["__init__", "start"])
def test_a_stuck_start_is_a_usage_error(project, method):
    backend = project.backend(f"\n def {method}(self): time.sleep(1)")
    project.refused(project.offline(*QUICK, backend=backend), "--locomo-timeout")


def test_a_call_that_timed_out_is_not_overlapped(project):
    backend = project.backend(
        "\n def search(self, ns, q, n):"
        "\n  Path('busy').touch(exist_ok=False); time.sleep('lease' in q); Path('busy').unlink()"
        "\n  return []"
    )
    assert project.offline(*QUICK, backend=backend).ret == 1
    [error] = filter(None, (entry["error"] for entry in project.report()["questions"]))
    assert "see --locomo-timeout" in error


def test_a_call_that_never_ends_stops_the_run_and_the_process(project):
    project.write("conftest.py", f"import {scheduler.__name__} as s; s._LEAST_WAIT_FOR_OVERDUE = 0")
    backend = project.backend(
        "\n async def search(self, *a): await __import__('asyncio').to_thread(time.sleep, 999)"
    )
    with project.begin("--locomo-offline", *QUICK, backend=backend) as process:
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 2
    assert "still in a call that timed out" in " ".join(output.split())


def test_a_wait_for_a_rate_limit_counts_against_no_time_out_or_latency(project):
    backend = project.backend(
        "\n def search(self, *a):\n  with self.workspace._untimed(): time.sleep(1)\n  return []"
    )
    project.offline(*QUICK, "-k", "sample-1 and q000", backend=backend)
    assert project.report()["questions"][0]["search_seconds"] < 1
