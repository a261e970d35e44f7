"""The fixtures that the tests share."""

import gc
import importlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import time
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from hypothesis import settings

import pytest_locomo
from fakes.models import Models
from fakes.server import KEY
from pytest_locomo._cli.main import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")

DATA = os.environ.get("LOCOMO_TEST_DATA")
ROOT = Path(__file__).parents[1]
KEYWORDS = (ROOT / "README.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
PREFIXES = (
    "OPENAI",
    "OPENROUTER",
    "MEM0",
    "ZEP",
    "MEMOBASE",
    "SIGNET",
    "HINDSIGHT",
    "COGNEE",
    "GRAPHITI",
    "SUPERMEMORY",
    "LOCOMO",
    "LANGSMITH",
    "GITHUB",
)
# pytest prints longer lines on CI, and colour where these ask for it.
DISPLAY = ("CI", "BUILD_NUMBER", "FORCE_COLOR", "NO_COLOR", "PY_COLORS", "TERM")
SETTINGS = ("MODEL", "EMBEDDING_MODEL", "HF_ENDPOINT", "PYTEST_XDIST_WORKER")

# A shell's background job ignores Ctrl-C, and its children inherit that.
INTERRUPTIBLE = """
import signal, pytest
signal.signal(signal.SIGINT, signal.default_int_handler)
raise SystemExit(pytest.main())
"""

SPY = '''
import os, pickle, time
from pathlib import Path
from keywords import Keywords
from pytest_locomo import Memory

def note(*words):
    with open("events.log", "a") as log:
        log.write(" ".join(map(str, words)) + "\\n")

class Spy(Keywords):
    """Notes its calls in a file that all workers share."""

    def ingest(self, namespace, conversation):
        note("ingest", conversation.id, namespace)
        super().ingest(namespace, conversation)

    def search(self, namespace, query, limit):
        note("search", namespace)
        return super().search(namespace, query, limit)

class Lasting(Spy):
    persistent = True
    read_only_search = True
    concurrency = 4
    ingest_options = ["flavour"]

    def __init__(self, flavour="plain", reverse=False):
        super().__init__()
        self.reverse = reverse

    def ingest(self, namespace, conversation):
        super().ingest(namespace, conversation)
        (self.workspace.directory / namespace).write_bytes(pickle.dumps(self.stores[namespace]))

    def search(self, namespace, query, limit):
        self.stores[namespace] = pickle.loads((self.workspace.directory / namespace).read_bytes())
        return super().search(namespace, query, limit)[:: -1 if self.reverse else 1]

    def forget(self, namespace):
        note("forget", namespace)
'''


class Project:
    """An empty folder in which a user runs pytest and locomo."""

    def __init__(self, pytester, capsys):
        self.pytester = pytester
        self.path = pytester.path
        self._capsys = capsys
        self.write("keywords.py", KEYWORDS)
        self.write("spies.py", SPY)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    def backend(self, source, base="Spy"):
        """Define mine:Mine from the body of its class."""
        self.write("mine.py", f"from spies import *\nclass Mine({base}):{source}")
        return "mine:Mine"

    def arguments(self, extra, backend, run):
        named = {"backend": backend, "run": run}
        return [*(f"--locomo-{flag}={value}" for flag, value in named.items() if value), *extra]

    def run(self, *extra, backend="bm25", run="r", apart=False):
        arguments = self.arguments(map(str, extra), backend, run)
        if apart:
            return self.pytester.runpytest_subprocess(*arguments, timeout=300)
        return self.pytester.runpytest_inprocess(*arguments)

    def offline(self, *extra, **keywords):
        return self.run("--locomo-offline", *extra, **keywords)

    def begin(self, *extra, backend="bm25", run="r"):
        command = [sys.executable, "-c", INTERRUPTIBLE, *self.arguments(extra, backend, run)]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def cli(self, *arguments):
        self._capsys.readouterr()
        status = main(list(map(str, arguments)))
        out, err = self._capsys.readouterr()
        return pytest.RunResult(status, out.splitlines(), err.splitlines(), 0)

    def cli_json(self, *arguments):
        result = self.cli(*arguments, "--json")
        assert result.ret == 0, result.stderr.str()
        return json.loads(result.stdout.str())

    def report(self, run="r"):
        return json.loads((self.path / "reports" / run / "report.json").read_bytes())

    def events(self, kind):
        log = self.path / "events.log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [line[1:] for line in lines if line[0] == kind]

    @staticmethod
    def wait(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    @staticmethod
    def said(result):
        """Its output, without the line breaks that wrapping adds."""
        return " ".join(f"{result.stdout.str()} {result.stderr.str()}".split())

    def refused(self, result, *phrases):
        said = self.said(result)
        assert result.ret == pytest.ExitCode.USAGE_ERROR, said
        assert "Traceback" not in said
        for phrase in phrases:
            assert phrase in said


def remembered(attribute):
    """That property of a distribution, read only once unless a test installed it."""
    known = {}

    def read(distribution):
        folder = str(getattr(distribution, "_path", ""))
        if not folder.startswith(sys.prefix + os.sep):
            return attribute.fget(distribution)
        if folder not in known:
            known[folder] = attribute.fget(distribution)
        return known[folder]

    return property(read)


@pytest.fixture(scope="session")
def known_packages():
    """Each in-process run would parse the records of every installed package anew."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("entry_points", "files", "metadata"):
            patch.setattr(Distribution, name, remembered(getattr(Distribution, name)))
        yield


@pytest.fixture(scope="session")
def preloaded():
    """pytester unloads what an in-process run imported, and numpy cannot be imported twice."""
    own = pkgutil.walk_packages(pytest_locomo.__path__, "pytest_locomo.")
    others = ("genai_prices", "locomo_backends._bm25", "openai.resources", "pooch")
    others += ("httpcore2", "httpx2", "tenacity", "xdist.plugin")
    for name in (*(module.name for module in own), *others):
        importlib.import_module(name)
    gc.freeze()  # Or each in-process run ends by scanning all that was imported.


@pytest.fixture
def project(preloaded, known_packages, pytester, capsys, monkeypatch):
    for name in list(os.environ):
        if name.startswith(PREFIXES) or name in (*DISPLAY, *SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LOCOMO_DATASET", "sample")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")  # Never the real one.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin in each new process.
    # These plugins would load in every run, and compiling anew slows each start.
    unwanted = ("langsmith_plugin", "hypothesispytest", "anyio", "platformdirs", "rerunfailures")
    unwanted += ("unraisableexception",)  # It ends each process with five scans for garbage.
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in unwanted))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Project(pytester, capsys)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """``once(project, build)`` gives the result and files of ``build()``, which runs only once."""
    built = {}

    def once(project, build):
        if (key := build.__code__) in built:
            shutil.copytree(built[key][1], project.path, dirs_exist_ok=True)
        else:
            built[key] = build(), tmp_path_factory.mktemp("once")
            shutil.copytree(project.path, built[key][1], dirs_exist_ok=True)
        return built[key][0]

    return once


@pytest.fixture
def models(project, monkeypatch):
    # Each client would parse a whole bundle of certificates, and this server needs none.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(project.path))
    with Models() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


@pytest.fixture(scope="session")
def data():
    return Path(DATA) if DATA else pytest.skip("set LOCOMO_TEST_DATA to the public data's folder")


@pytest.fixture
def real(project, data, monkeypatch):
    monkeypatch.setenv("LOCOMO_DATASET", str(data / "locomo10.json"))
    return data


@pytest.fixture
def example_server(project, monkeypatch):
    command = [sys.executable, ROOT / "docs/examples/server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        monkeypatch.setenv("LOCOMO_HTTP_URL", process.stdout.readline().strip())
        yield process
        process.kill()
