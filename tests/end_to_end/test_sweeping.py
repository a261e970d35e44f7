"""``locomo sweep`` and ``locomo list``. Each cell is a pytest process, so grids here are small."""

import csv
import json
import signal
import subprocess
import sys
import time

import pytest

from fakes.models import GOLD

FEW = ("-q", "--locomo-limit=10")
OFFLINE = (*FEW, "--locomo-offline")


def table(project):
    with (project.path / "reports/s/table.csv").open(encoding="utf-8-sig") as file:
        return {row["system"]: row for row in csv.DictReader(file)}


def test_cells_share_an_ingestion_where_its_options_allow(project):
    options = [f"--locomo-option={o}" for o in ("flavour=a", "flavour=b", "reverse=0", "reverse=1")]
    result = project.cli("sweep", "s", "--locomo-backend=spies:Lasting", *options, *OFFLINE)
    assert result.ret == 0
    assert len(project.events("ingest")) == 2 * 2
    assert len(project.events("search")) == 4 * 10
    assert "spies:Lasting flavour=b reverse=1" in table(project)
    assert result.outlines[0].startswith("1/4 spies:Lasting flavour=a reverse=0: recall ")
    assert "4 systems by recall" in project.said(result)
    assert len(result.outlines) <= 25
    assert len(project.cli_json("compare", "s")["pairs"]) == 6

    listed = project.cli_json("list")["runs"]
    assert [row["kind"] for row in listed] == ["run"] * 4 + ["sweep"]
    assert listed[0]["judge"] == project.report(listed[0]["name"])["overall"]["judge"]
    assert "s (a sweep of 4 runs" in project.said(project.cli("list"))

    cleaned = project.cli("clean", "s", "--option=api_key=of-another-backend")
    assert (cleaned.ret, "Warning" in project.said(cleaned)) == (0, False)
    assert sorted(project.events("forget")) == sorted(e[1:] for e in project.events("ingest"))


@pytest.mark.parametrize("added", ["keep=1", "**options"])
def test_an_option_that_a_subclass_adds_shares_no_ingestion(project, added):
    backend = project.backend(f"\n def __init__(self, {added}): super().__init__()", base="Lasting")
    flags = (f"--locomo-backend={backend}", "--locomo-option=keep=1", "--locomo-option=keep=2")
    assert project.cli("sweep", "s", *flags, *OFFLINE).ret == 0
    assert len(project.events("ingest")) == 2 * 2


def test_backends_that_conftest_would_replace_are_not_ranked(project):
    project.write(
        "conftest.py",
        "import pytest, spies\n"
        "@pytest.fixture(scope='session')\ndef locomo_backend(): return spies.Lasting()",
    )
    result = project.cli("sweep", "s", "--locomo-backend=bm25", "--locomo-backend=none", *OFFLINE)
    project.refused(result, "none would not run", "No system has a score")


def test_repeats_ask_afresh_and_a_resume_pays_for_nothing(project, models):
    secret = "a-secret-of-the-backend"
    backend = project.backend("\n def __init__(self, token=''): super().__init__()")
    command = ("sweep", "s", "--repeats=2", f"--locomo-backend={backend}", *FEW)
    command += ("--locomo-option", f"token={secret}")
    models.answer = lambda question: GOLD[question] if len(models.made("answer")) <= 10 else "No"
    assert project.cli(*command).ret == 0
    assert len(models.made("answer")) == 20
    row = table(project)[backend]
    assert (row["repeats"], float(row["judge"])) == ("2", 0.5)
    assert float(row["judge_sd"]) == pytest.approx(0.5**0.5)
    assert float(row["cost_usd"]) > 0

    assert project.cli(*command).ret == 0
    assert (len(models.made("answer")), len(models.made("judge"))) == (20, 20)
    assert json.loads((project.path / "reports/s/sweep.json").read_bytes())["format"] == 1
    for path in (project.path / "reports").glob("*/*.*"):
        assert secret.encode() not in path.read_bytes()
        assert path.name != "summary.md" or b"cache_dir" not in path.read_bytes()


def test_the_estimate_prices_the_grid_that_is_then_run(project, models):
    flags = ("--locomo-backend=rag", "--locomo-option=chunk_size=60", *FEW)
    command = ("sweep", "s", *flags, "--locomo-top-k=1", "--locomo-top-k=3")

    def calls(*extra):
        result = project.cli(*command, "--locomo-estimate", *extra)
        assert result.ret == 0
        rows = (line.rsplit(maxsplit=4) for line in result.outlines[2:5])
        return {name: int(count) for name, count, *_ in rows}

    twice = calls("--repeats=2")
    assert not models.calls
    assert not (project.path / "reports").exists()
    assert twice["rag k=1"] > twice["rag k=3"], "only the first ingests"
    assert twice["total"] == twice["rag k=1"] + twice["rag k=3"]
    assert project.cli(*command, "--locomo-no-cache").ret == 0
    for name, run in {"rag k=1": "k1", "rag k=3": "k3"}.items():
        usage = project.report(f"s.rag.{run}.chunk_size-60")["usage"]
        assert twice[name] / 2 == pytest.approx(sum(u["calls"] for u in usage.values()), abs=1)
    assert calls()["total"] == 0


def test_a_cell_that_cannot_be_priced_leaves_the_total_unknown(project):
    result = project.cli("sweep", "s", "--locomo-backend=bm52", "--locomo-estimate")
    project.refused(result, "total unknown", "Did you mean 'bm25'")


def test_a_cell_whose_code_changed_is_red_and_its_old_score_is_not_ranked(project):
    command = ("sweep", "s", f"--locomo-backend={project.backend(' pass')}", *OFFLINE)
    assert project.cli(*command).ret == 0
    project.backend("\n def search(self, *a): return []")
    project.refused(project.cli(*command), "code has changed", "No system has a score")
    assert not (project.path / "reports/s/table.csv").exists()
    project.refused(project.cli("compare", "s"), "Nothing has a score yet")


def test_cells_share_no_ingestion_that_a_search_may_change(project):
    backend = project.backend("\n read_only_search = False", base="Lasting")
    flags = (f"--locomo-backend={backend}", "--locomo-top-k=9", "--locomo-top-k=1")
    assert project.cli("sweep", "s", *flags, *OFFLINE).ret == 0
    assert len(project.events("ingest")) == 2 * 2


def test_a_failing_cell_spoils_no_other_and_is_finished_by_the_same_command(project):
    backend = project.backend(
        "\n def search(self, namespace, query, limit):"
        "\n  if limit == 9 and Path('down').exists(): raise ValueError('down')"
        "\n  return super().search(namespace, query, limit)",
        base="Lasting",
    )
    down = project.write("down", "")
    command = ("sweep", "s", f"--locomo-backend={backend}", "--locomo-top-k=9", "--locomo-top-k=1")
    result = project.cli(*command, *OFFLINE)
    assert result.ret == 1
    assert "mine:Mine k=9 is missing: INCOMPLETE" in project.said(result)
    assert list(table(project)) == ["mine:Mine k=1"]
    down.unlink()
    assert project.cli(*command, *OFFLINE).ret == 0
    assert len(table(project)) == 2
    assert (len(project.events("ingest")), len(project.events("search"))) == (2, 20)


def test_memories_that_a_model_wrote_are_not_shared_with_another_model(project, models):
    backend = project.backend(
        "\n def ingest(self, *a): note('model', self.workspace.model); super().ingest(*a)",
        base="Lasting",
    )
    flags = (f"--locomo-backend={backend}", "--locomo-model=a", "--locomo-model=b", *FEW)
    assert project.cli("sweep", "s", *flags).ret == 0
    assert sorted(project.events("model")) == [["a"], ["a"], ["b"], ["b"]]


def test_a_backend_that_exits_as_it_is_imported_is_not_green(project):
    project.write("mine.py", "raise SystemExit(0)")
    result = project.cli("sweep", "s", "--locomo-backend=mine:Mine", *OFFLINE)
    assert result.ret != 0
    assert "No system has a score" in project.said(result)


def test_a_flag_that_pytest_refuses_in_every_cell_is_a_usage_error(project):
    result = project.cli("sweep", "s", "--locomo-backend=bm25", "--locomo-ofline")
    project.refused(result, "unrecognized arguments: --locomo-ofline")


@pytest.mark.parametrize(
    ("source", "flag", "problem"),
    [
        ("\n def search(self, *a): os._exit(0)", "-q", "INCOMPLETE"),
        (" pass", "--locomo-fail-under=1", "the gate overall.recall >= 1 failed"),
        (" pass", "test_own.py", "pytest ended with status 1"),
        (" pass", "--collect-only", "pytest ran no question"),
    ],
)
def test_no_broken_cell_is_green(project, source, flag, problem):
    project.write("test_own.py", "def test_own(locomo_result): assert False")
    backend = f"--locomo-backend={project.backend(source)}"
    result = project.cli("sweep", "s", backend, flag, *OFFLINE)
    assert result.ret == 1
    assert problem in project.said(result)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_ending_the_sweep_ends_its_run_with_no_new_call(project, models, how):
    models.when("answer", lambda _: time.sleep(0.5))
    script = "from pytest_locomo._cli.main import main; raise SystemExit(main())"
    command = [sys.executable, "-c", script, "sweep", "s", "--locomo-backend=bm25"]
    with subprocess.Popen([*command, "--locomo-concurrency=1"], stdout=subprocess.PIPE) as sweep:
        project.wait(lambda: models.made("answer"))
        sweep.send_signal(getattr(signal, how))
        before = len(models.made("answer"))
        said = sweep.communicate(timeout=60)[0]  # The run holds the output open until it ends.
    assert len(models.made("answer")) <= before + 1  # One may have been on its way.
    assert project.report("s.bm25")["stopped"] == "Interrupted."
    if how == "SIGTERM":
        assert (sweep.returncode, b"the sweep was interrupted" in said) == (2, True)
        assert "FAILED or unfinished" in project.said(project.cli("list"))


def test_a_sweep_whose_reader_has_left_is_not_green(project, monkeypatch):
    def close_the_pipe(blocks):
        raise BrokenPipeError

    monkeypatch.setattr("pytest_locomo._cli.output.render", close_the_pipe)
    assert project.cli("sweep", "s", "--locomo-backend=bm25", *OFFLINE).ret == 1


def test_a_run_is_not_overwritten_and_a_damaged_one_hides_no_other(project):
    assert "no runs" in project.said(project.cli("list"))
    project.offline("--locomo-limit=10")
    project.refused(project.cli("sweep", "r", "--locomo-backend=bm25"), "r is a run already")
    project.write("reports/torn/report.json", "{")
    said = project.said(project.cli("list"))
    assert "r (sample: 10 of 64" in said
    assert "torn (unreadable" in said
