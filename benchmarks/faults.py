"""Whole runs with 10% of calls failing and with a 30 s outage, against a clean run's scores."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from common import measure, model_server, pytest_command

clean = None
for name, flags in {"clean": [], "10% errors": ["--errors=0.1"], "outage": ["--outage=30"]}.items():
    with model_server(*flags) as server, TemporaryDirectory() as folder:
        command = pytest_command("-m", "not adversarial", "--locomo-concurrency=64")
        cost = measure(command, folder, **server)
        scores = json.loads(Path(folder, "reports/r/report.json").read_bytes())["categories"]
    clean = clean or scores
    print(f"{name:12} {cost}  same scores: {scores == clean}")
