"""The time of --locomo-explore, and the rules that each backend breaks over many seeds.

    python benchmarks/explore.py [--seeds N] [BACKEND...]

The backends that it takes by default are sound, so any rule that they break is a false alarm.
"""

import argparse
import shlex
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_locomo._run.settings import Settings
from pytest_locomo._testing.driver import OwnDriver
from pytest_locomo._testing.explorer import Explorer, Untested
from pytest_locomo._testing.rules import RULES

HERE = Path(__file__).resolve().parent
FOLDERS = [Path.cwd(), HERE, HERE.parent / "tests"]
SOUND = ["bm25", "flawed:Sound", "flawed:Rewrites", "team_memory:TeamMemory"]


def seconds(backend):
    with TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "pytest",
            f"--locomo-backend={backend}",
            "--locomo-explore",
        ]
        command += ["-o", f"pythonpath={shlex.join(map(str, FOLDERS))}"]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started


def outcomes(backend, seed):
    with TemporaryDirectory() as folder:
        settings = Settings(backend=backend, seed=seed)
        with closing(OwnDriver(settings, Path(folder, "backend"), FOLDERS)) as driver:
            driver.start()
            for rule in RULES:
                try:
                    if Explorer(driver, rule, lambda _: None).run():
                        yield f"breaks {rule.name}"
                except Untested:
                    yield f"untested {rule.name}"


parser = argparse.ArgumentParser()
parser.add_argument("backends", nargs="*", default=SOUND)
parser.add_argument("--seeds", type=int, default=100)
given = parser.parse_args()
for name in given.backends:
    counts = Counter(outcome for seed in range(given.seeds) for outcome in outcomes(name, seed))
    print(f"{name}: {seconds(name):.1f} s. In {given.seeds} seeds: {dict(counts)}", flush=True)
