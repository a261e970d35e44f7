"""Runs real memory systems that need no language model, and prints the figures of docs/results.md.

    real_systems.py FOLDER [ROW...]

It makes the named rows' runs that FOLDER lacks, and then prints every row that FOLDER holds. So
rows whose packages conflict can be run from different environments. The variable PARTS names the
runs to make, by default all four. The MCP servers come from .ci/install-mcp-servers. The other rows
need the extra local, and their own extra or crewai.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from common import HERE, LOCOMO

from pytest_locomo._testing.rules import RULES

SERVERS = ("mempalace", "mcp-memory-service", "qdrant", "basic-memory", "server-memory")
AT_ONCE = "concurrency=4"
ON_DISK = (AT_ONCE, "persistent=true")
# Each row's backend, its options, and the package whose version it shows.
ROWS = {
    "bm25": ("bm25", [], "pytest-locomo"),
    **{server: ("mcp", [f"server={server}"], server) for server in SERVERS},
    "langgraph-memory": ("langgraph", ["store=stores:langgraph_memory", AT_ONCE], "langgraph"),
    "langgraph-sqlite": ("langgraph", ["store=stores:langgraph_sqlite", *ON_DISK], "langgraph"),
    "adk-memory": ("adk", ["service=stores:adk_memory", AT_ONCE], "google-adk"),
    "adk-sqlite": ("adk", ["service=stores:adk_sqlite", *ON_DISK], "google-adk"),
    "crewai": ("crew:Crew", [], "crewai"),
    "mem0": ("mem0", ["mode=oss", "infer=false"], "mem0ai"),
    "rag": ("rag", ["chunk_size=50"], "fastembed"),
}
SCORED = ["--locomo-offline", "--locomo-fail-under=0"]
EQUAL_CONTEXT = [f"--locomo-dataset={LOCOMO}", "--locomo-top-k=20", "--locomo-max-context=1500"]
ANY_LEAKS = "--locomo-fail-over=leaks=360"
ALONE = ["--locomo-concurrency=1", "--locomo-no-cache"]
PARTS = {
    "locomo": [*SCORED, *EQUAL_CONTEXT, "-m", "holdout and not adversarial"],
    # Leaks are allowed, so that a row which has them still gets its scores.
    "scenarios": [*SCORED, "--locomo-dataset=scenarios", "--locomo-top-k=10", ANY_LEAKS],
    "explore": [
        "--locomo-explore",
        "--locomo-limit=3",
        "-k",
        " or ".join(rule.name for rule in RULES),
    ],
    "latency": [*SCORED, *EQUAL_CONTEXT, *ALONE, "-k", "conv-30 and not adversarial"],
}


def run(folder, row, part):
    backend, options, package = ROWS[row]
    home = folder / row / part
    if (home / "done").exists():
        return
    home.mkdir(parents=True, exist_ok=True)
    flags = [f"--locomo-backend={backend}", *(f"--locomo-option={each}" for each in options)]
    flags += [*PARTS[part], "--locomo-run=r", "--junitxml=junit.xml", "--rootdir=."]
    for example in ("stores.py", "crew.py"):
        shutil.copy(HERE.parent / "docs/examples" / example, home)
    environment = os.environ | {"EMBEDDING_MODEL": "local"}
    with (home / "output.txt").open("w") as output:
        command = [sys.executable, "-m", "pytest", "-q", *flags]
        status = subprocess.call(command, cwd=home, env=environment, stdout=output, stderr=output)
    # A finding of the exploration is a result, but any other failure is not.
    if status == 0 or (part, status) == ("explore", 1):
        (home / "done").write_text(pinned(package) if backend == "mcp" else version(package))
    print(f"{row} {part}: exit status {status}", file=sys.stderr)


def pinned(server):
    """What a server says of its own version is often that of its SDK."""
    installer = (HERE.parent / ".ci/install-mcp-servers").read_text("utf-8")
    return re.search(rf"{server}\S*(?:==|@)([\d.]+)", installer)[1]


def done(folder, part):
    return [row for row in ROWS if (folder / row / part / "done").exists()]


def reports(folder, part):
    paths = {row: folder / row / part / "reports/r/report.json" for row in done(folder, part)}
    return {row: json.loads(path.read_bytes()) for row, path in paths.items()}


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print()


def retrieval(folder):
    timed, rows = reports(folder, "latency"), []
    found = reports(folder, "locomo")
    for row in sorted(found, key=lambda row: -(found[row]["overall"]["recall"] or 0)):
        overall, measures = found[row]["overall"], found[row]["measures"]
        seconds = timed[row]["measures"]["search_seconds"] if row in timed else None
        scores = [f"{100 * (overall[name] or 0):.1f}" for name in ("recall", "coverage")]
        times = [f"{1000 * seconds[p]:,.1f}" if seconds else "" for p in ("p50", "p95")]
        release = (folder / row / "locomo/done").read_text()
        rows.append(
            [row, release, *scores, f"{measures['context_characters']['mean']:,.0f}", *times]
        )
    table(["System", "Version", "Recall", "Coverage", "Characters", "Search, ms", "p95"], rows)


def scenarios(folder):
    found = reports(folder, "scenarios")
    categories = list(next(iter(found.values()))["categories"]) if found else []
    rows = []
    for row, report in found.items():
        scores = [report["overall"], *report["categories"].values()]
        leaks = report["leaks"]
        rows.append([row, *(f"{100 * each['judge']:.0f}" for each in scores), leaks])
    table(["System", "Overall", *categories, "Leaks"], rows)


def findings(folder):
    rows = []
    for row in done(folder, "explore"):
        cases = list(ElementTree.parse(folder / row / "explore/junit.xml").iter("testcase"))
        cells = [
            ", ".join(case.get("name") for case in cases if case.find(outcome) is not None)
            for outcome in ("failure", "skipped", "error")
        ]
        rows.append([row, *(re.sub(r"\btest_", "", cell) for cell in cells)])
    table(["System", "Broken", "Untested", "Errors"], rows)
    for found in sorted(folder.glob("*/explore/reports/r/found.py")):
        print(f"# {found.relative_to(folder).parts[0]}\n{found.read_text('utf-8')}")


results = Path(sys.argv[1]).resolve()
for name in sys.argv[2:]:
    for each in os.environ.get("PARTS", " ".join(PARTS)).split():
        run(results, name, each)
retrieval(results)
scenarios(results)
findings(results)
