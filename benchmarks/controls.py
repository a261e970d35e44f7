"""The offline figures of the two controls, and of bm25 with and without a window."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from common import pytest_command

SYSTEMS = [("none",), ("bm25",), ("bm25", "window=1"), ("bm25", "window=2"), ("oracle",)]
METRICS = ("recall", "coverage", "random_coverage", "judge")

print("system", *METRICS, "characters", sep=" | ")
for backend, *options in SYSTEMS:
    flags = ["--locomo-offline", *(f"--locomo-option={option}" for option in options)]
    with TemporaryDirectory() as folder:
        command = pytest_command(*flags, backend=backend)
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        report = json.loads(Path(folder, "reports/r/report.json").read_bytes())
    scores = (f"{report['overall'][metric]:.3f}" for metric in METRICS)
    size = report["measures"]["context_characters"]["mean"]
    print(" ".join([backend, *options]), *scores, f"{size:,.0f}", sep=" | ")
