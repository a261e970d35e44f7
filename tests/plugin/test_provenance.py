"""A score describes what really produced it."""

import subprocess

import pytest

from fakes.models import Models, error

GATE = "--locomo-fail-under=0"
FEW = ("-k", "q000 or q001")
BROKEN = "def rank(memories): return []"
WITH_HELPER = """
 def search(self, *a):
  {}
  return helper.rank(super().search(*a))"""


@pytest.fixture
def install(project, monkeypatch):
    """Put a distribution where pip would."""
    site = project.path / "site-packages"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(name, version, source, entry_point=""):
        project.write(f"site-packages/{name}.py", source)
        info = f"site-packages/{name}.dist-info"
        project.write(f"{info}/METADATA", f"Name: {name}\nVersion: {version}\n")
        project.write(f"{info}/top_level.txt", name)
        project.write(f"{info}/entry_points.txt", f"[pytest_locomo.backends]\n{entry_point}")

    return install


@pytest.mark.parametrize(
    "loading", ["import helper", "helper = __import__('importlib').import_module('hel' + 'per')"]
)
def test_a_changed_helper_module_is_refused_by_name(project, loading):
    backend = project.backend(WITH_HELPER.format(loading))
    project.write("helper.py", "def rank(memories): return memories")
    project.write("unrelated.py", "")
    assert project.offline(*FEW, GATE, backend=backend).ret == 0
    report = project.report()
    project.write("unrelated.py", "changed = True")
    assert project.offline(*FEW, GATE, backend=backend).ret == 0

    project.write("helper.py", BROKEN)
    for selection in (FEW, ()):
        result = project.offline(*selection, GATE, backend=backend)
        project.refused(result, "code has changed in helper", "a new name")
    assert project.report()["overall"] == report["overall"]


@pytest.mark.parametrize(("version", "change"), [("2.0", ""), ("1.0", "\n def search(*a): ...")])
def test_a_packaged_backend_that_changed_is_refused(project, install, version, change):
    source = (project.path / "keywords.py").read_text() + "\nclass Memo(Keywords):\n top_k = 10"
    install("memo", "1.0", source, "memo = memo:Memo")
    assert project.offline(*FEW, GATE, backend="memo").ret == 0
    install("memo", version, source + change, "memo = memo:Memo")
    phrase = "code has changed in memo" if change else "from 1.0 to 2.0"
    project.refused(project.offline(*FEW, GATE, backend="memo"), phrase)
    assert project.report()["settings"]["backend_version"] == "1.0"


def test_an_upgraded_dependency_is_refused(project, install):
    backend = project.backend(WITH_HELPER.format("import ranker as helper"))
    install("ranker", "1.0", "def rank(memories): return memories")
    project.offline(*FEW, backend=backend)
    install("ranker", "1.1", BROKEN)
    project.refused(project.offline(*FEW, backend=backend), "ranker has changed from 1.0 to 1.1")


def test_a_changed_fixture_is_refused(project):
    fixture = (
        "import pytest, spies\n@pytest.fixture\ndef locomo_backend(): return spies.Lasting({})"
    )
    project.write("conftest.py", fixture.format(""))
    project.offline(*FEW, backend="mine")
    project.write("conftest.py", fixture.format("reverse=True"))
    project.refused(project.offline(*FEW, backend="mine"), "code has changed in conftest")


FIXTURE = "import pytest, mine\n@pytest.fixture\ndef locomo_backend({}): return mine.Mine({})"
BY_PATH = """
from importlib.util import module_from_spec, spec_from_file_location
helper = module_from_spec(spec := spec_from_file_location("helper", "lib/helper.py"))
spec.loader.exec_module(helper)
"""


@pytest.mark.parametrize(
    ("loading", "header"), [("", BY_PATH), ("sys.path.append('lib'); import helper", "import sys")]
)
def test_a_helper_off_the_path_is_refused_only_once_it_has_changed(project, loading, header):
    backend = project.backend(WITH_HELPER.format(loading) + f"\n{header}")
    project.write("lib/helper.py", "def rank(memories): return memories")
    for _ in range(2):
        assert project.offline(*FEW, GATE, backend=backend).ret == 0
    project.write("lib/helper.py", BROKEN)
    project.refused(project.offline(*FEW, GATE, backend=backend), "helper")


def test_a_conftest_counts_once_it_can_patch_the_backend(project):
    backend = project.backend(" pass")
    for unrelated in ("a = 1", "a = 1000"):
        project.write("conftest.py", unrelated)
        assert project.offline(*FEW, GATE, backend=backend).ret == 0
    project.write("conftest.py", "import spies\nspies.Spy.search = lambda *a: []")
    project.refused(project.offline(*FEW, GATE, backend=backend), "has changed in conftest")


def test_a_library_reinstalled_from_a_folder_is_refused(project, install):
    backend = project.backend(WITH_HELPER.format("import ranker as helper"))
    install("ranker", "1.0", "def rank(memories): return memories")
    project.write("site-packages/ranker.dist-info/direct_url.json", {"url": "file:///ranker"})
    project.write("site-packages/ranker.dist-info/RECORD", "ranker.py,sha256=first,1")
    project.offline(*FEW, backend=backend)
    project.write("site-packages/ranker.dist-info/RECORD", "ranker.py,sha256=second,1")
    project.refused(project.offline(*FEW, backend=backend), "ranker has changed from 1.0 (build")


def test_a_fixture_that_the_backends_fixture_takes_counts_too(project):
    project.backend("\n def __init__(self, rank): super().__init__()")
    project.write("conftest.py", "pytest_plugins = ['ranking']\n" + FIXTURE.format("rank", "rank"))
    ranking = "import pytest\n@pytest.fixture\ndef rank(): return {}"
    project.write("ranking.py", ranking.format("sorted"))
    project.offline(*FEW, backend="mine")
    project.write("ranking.py", ranking.format("lambda rows: []"))
    project.refused(project.offline(*FEW, backend="mine"), "code has changed in ranking")


def test_what_a_fixture_builds_the_backend_with_counts_but_not_its_places(project, monkeypatch):
    project.backend(
        "\n def __init__(self, keep, port, url):"
        "\n  super().__init__(); self._keep, self.port, self.url = keep, port, url"
    )
    project.write("conftest.py", FIXTURE.format("", "*mine.os.environ['BUILD'].split()"))
    for arguments in ("10 8001 http://localhost:8001", "10 8002 http://localhost:8002"):
        monkeypatch.setenv("BUILD", arguments)
        assert project.offline(*FEW, GATE, backend="mine").ret == 0
    monkeypatch.setenv("BUILD", "0 8001 http://localhost:8001")
    result = project.offline(*FEW, GATE, "--junitxml=junit.xml", backend="mine")
    project.refused(result, "keep has changed from 10 to 0")
    assert 'failures="1"' in (project.path / "junit.xml").read_text()


def test_a_change_after_ingesting_is_refused_and_reuse_warns(project):
    project.offline("--locomo-ingest-only", backend=project.backend(" pass", base="Lasting"))
    backend = project.backend("\n def ingest(*a): pass", base="Lasting")
    project.refused(project.offline(backend=backend), "has changed in mine", "--locomo-reuse=r")
    project.offline(*FEW, "--locomo-reuse=r", "--locomo-from=search", backend=None, run="b")
    assert "since the reused memories were made" in " ".join(project.report("b")["notes"])


def test_a_mended_run_is_mixed_for_good_and_passes_no_gate(project):
    failing = "\n def search(self, ns, q, n): return super().search(ns, q, n // ('lease' not in q))"
    assert project.offline(*FEW, GATE, backend=project.backend(failing)).ret == 1
    backend = project.backend(" pass")
    for _ in range(2):
        assert project.offline(*FEW, GATE, backend=backend).ret == 1
        report = project.report()
        assert report["complete"]
        assert report["mixed"] == ["the backend's code has changed in mine"]
    reuse = ("--locomo-reuse=r", "--locomo-from=judge")
    assert project.offline(*reuse, GATE, backend=None, run="b").ret == 1
    assert project.cli("export", "r", "--format=baseline").ret == 4


def test_another_model_server_gets_no_old_scores(project, models, monkeypatch):
    project.run(*FEW, run="finished")
    models.when("judge", error(400, "no"), about="lease")
    project.run(*FEW, "--locomo-no-cache", run="unfinished")
    with Models() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
        project.refused(project.run(*FEW, run="finished"), "model server has changed", other.url)
        assert project.run(*FEW, GATE, run="unfinished").ret == 1
    assert project.report("unfinished")["mixed"]


def test_the_server_behind_a_backends_own_calls_counts_too(project, models, monkeypatch):
    project.offline(*FEW, backend="rag")
    with Models() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
        project.refused(project.offline(*FEW, backend="rag"), "embedding server has changed")


@pytest.mark.parametrize(
    ("declaration", "is_refused"), [("", True), ("ingest_options = ()", False)]
)
def test_reuse_refuses_an_option_that_may_shape_the_memories(project, declaration, is_refused):
    backend = project.backend(
        f"\n persistent = True\n stores = {{}}\n {declaration}"
        "\n def __init__(self, chunk=1): pass\n def search(self, *a): return []"
    )
    project.offline(*FEW, backend=backend, run="a")
    flags = (*FEW, "--locomo-reuse=a", "--locomo-from=search", "--locomo-option=chunk=4")
    for _ in range(2):
        result = project.offline(*flags, backend=None)
        assert (result.ret == pytest.ExitCode.USAGE_ERROR) == is_refused
        assert ("chunk (1 against 4)" in project.said(result)) == is_refused


def test_memories_that_another_model_wrote_are_not_reused_in_silence(project, models):
    backend = project.backend(
        "\n def ingest(self, *a): self.workspace.model; super().ingest(*a)", base="Lasting"
    )
    project.run(*FEW, "--locomo-model=gpt-4o-mini", backend=backend)
    reuse = ("--locomo-reuse=r", "--locomo-from=search", "--locomo-model=gpt-4o")
    result = project.run(*FEW, *reuse, backend=None, run="b")
    assert "model has changed from gpt-4o-mini to gpt-4o" in project.said(result)


def test_a_report_has_its_date_command_commit_and_prompts(project, models):
    models.own_fields = ("auth", "extra")
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.test"]
    for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "First"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    secrets = (
        "--locomo-param=auth=hunter2-hunter2",
        '--locomo-judge-param=extra={"api_key": "hunter2-hunter3"}',
    )
    project.run("--locomo-limit", "3", *secrets)
    report = project.report()
    assert report["commit"] == commit
    assert report["date"].startswith("20")
    assert "--locomo-limit 3" in report["command"]
    assert "--locomo-limit" not in report["whole_command"]
    assert "Question: {question}" in report["prompts"]["answer"]
    for path in (project.path / "reports/r").iterdir():
        assert b"hunter2" not in path.read_bytes()
