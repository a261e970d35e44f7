"""Shared by the benchmarks. They need psutil, aiohttp and LOCOMO_TEST_DATA."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

if "LOCOMO_TEST_DATA" not in os.environ:
    sys.exit("Set LOCOMO_TEST_DATA to the folder that holds locomo10.json.")
DATA = Path(os.environ["LOCOMO_TEST_DATA"]).resolve()
LOCOMO = DATA / "locomo10.json"
HERE = Path(__file__).resolve().parent


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:6.1f} s {self.megabytes:5.0f} MB"


def measure(command, folder, **environment):
    """Wall time of the whole process, and the peak of its and its children's resident memory."""
    import psutil

    started, peak = time.perf_counter(), 0
    with (Path(folder) / "output.txt").open("w+") as output:
        process = psutil.Popen(command, cwd=folder, env=os.environ | environment, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.25)
        if process.wait():
            output.seek(0)
            sys.exit(output.read()[-2000:])
    return Cost(time.perf_counter() - started, peak / 1e6)


def pytest_command(*flags, backend="bm25", dataset=LOCOMO):
    run = [f"--locomo-backend={backend}", f"--locomo-dataset={dataset}", "--locomo-run=r"]
    return [sys.executable, "-m", "pytest", *run, "--locomo-fail-under=0", *flags]


@contextmanager
def model_server(*flags):
    command = [sys.executable, HERE / "model_server.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield {"OPENAI_BASE_URL": server.stdout.readline().strip(), "OPENAI_API_KEY": "none"}
        finally:
            server.kill()
