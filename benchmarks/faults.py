"""Whole runs with failing calls, bare 429s and a 30 s outage, against a clean run."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from common import measure, model_server, pytest_command

clean = None
faults = {"10% errors": ["--errors=0.1"], "20% 429s": ["--busy=0.2"], "outage": ["--outage=30"]}
for name, flags in {"clean": [], **faults}.items():
    with model_server(*flags) as server, TemporaryDirectory() as folder:
        command = pytest_command("-m", "not adversarial", "--locomo-concurrency=64")
        cost = measure(command, folder, **server)
        scores = json.loads(Path(folder, "reports/r/report.json").read_bytes())["categories"]
    clean = clean or scores
    print(f"{name:12} {cost}  same scores: {scores == clean}")
