"""Each ``locomo`` command, on runs of the sample and of all of LoCoMo. It needs a Unix.

A figure is the least of three tries: seconds of CPU, and the peak of resident memory.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import LOCOMO

COMMAND = Path(sys.executable).with_name("locomo")
GRID = [f"--locomo-top-k={k}" for k in (3, 5, 10, 20)]
GRID += [f"--locomo-option=window={window}" for window in (0, 1, 2)]
RUN, OTHER = "grid.bm25.k10.window-0", "grid.bm25.k5.window-0"
COMMANDS = [
    "backends",
    f"show {RUN}",
    f"show {RUN} --failures --all",
    f"export {RUN} -o results.json",
    f"export {RUN} --format csv",
    f"export {RUN} --format baseline",
    "score results.json --dataset {dataset}",
    "audit results.json --dataset {dataset} --judge lexical",
    f"compare {RUN} {OTHER}",
    "compare grid",
    "list",
]


def locomo(folder, *arguments):
    process = subprocess.Popen([COMMAND, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"locomo {' '.join(arguments)} failed.")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_a_unit / 1e6


def show(folder, command, dataset=""):
    arguments = [word.format(dataset=dataset) for word in command.split()]
    seconds, megabytes = min(locomo(folder, *arguments) for _ in range(3))
    print(f"{seconds:6.2f} s {megabytes:5.0f} MB  {command}", flush=True)
    return seconds


def main(dataset):
    print(f"\n{dataset}")
    with TemporaryDirectory() as folder:
        flags = ["--locomo-offline", "--locomo-backend=bm25", f"--locomo-dataset={dataset}"]
        locomo(folder, "sweep", "grid", *flags, *GRID)
        for command in COMMANDS:
            show(folder, command, dataset)
        # Twelve different runs in turn, so that each differs from the one before it.
        runs = sorted(Path(folder, "reports").glob("grid.*"))
        for count in (3, 60):
            for number in range(count):
                copy = Path(folder, str(count), f"run-{number:02}")
                shutil.copytree(runs[number % len(runs)], copy, copy_function=os.link)
        for command in ("list", "history"):
            few, many = (show(folder, f"{command} --report-dir {count}") for count in (3, 60))
            print(f"{many / few:6.2f} times as long for 60 runs as for 3")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("sample", LOCOMO):
        main(name)
