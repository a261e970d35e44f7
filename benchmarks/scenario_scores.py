"""Three retrievers on the scenarios, over five seeds. It needs sentence-transformers."""

import io
import json
from collections import defaultdict
from contextlib import chdir, redirect_stdout
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pytest

from pytest_locomo._benchmarks.scenarios.text import text

SYSTEMS = {
    "bm25": "bm25",
    "all-MiniLM-L6-v2": "scenario_backends:Embeddings",
    "hybrid": "scenario_backends:Hybrid",
}
PARAPHRASES = {question for subject in text().facts for question in subject.paraphrase}


def scores(backend, seed):
    """In this process, so that the model is loaded once and each text is embedded once."""
    flags = f"backend={backend}", "dataset=scenarios", f"seed={seed}", "run=r", "fail-under=0"
    with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()) as output:
        assert pytest.main([f"--locomo-{flag}" for flag in flags]) == 0, output.getvalue()
        report = json.loads(Path("reports/r/report.json").read_bytes())
    stated = defaultdict(list)
    for entry in report["questions"]:
        if entry["category"] == "stated":
            shared = "no shared word" if entry["question"] in PARAPHRASES else "a shared word"
            stated[f"stated, {shared}"].append(entry["correct"])
    rows = report["categories"] | {"overall": report["overall"]}
    split = {name: fmean(marks) for name, marks in sorted(stated.items())}
    return split | {name: row["judge"] for name, row in rows.items()}


def cell(values):
    return f"{100 * fmean(values):.1f} ({100 * min(values):.0f} to {100 * max(values):.0f})"


runs = [[scores(backend, seed) for seed in range(5)] for backend in SYSTEMS.values()]
print("category", *SYSTEMS, sep=" | ")
for row in runs[0][0]:
    print(row, *(cell([run[row] for run in seeds]) for seeds in runs), sep=" | ")
