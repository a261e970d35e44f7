"""Nothing is paid for twice."""

import os
import signal
import threading
import time
from itertools import count

import pytest

from fakes.models import prompt

posix = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals and limits")
LASTING = "spies:Lasting"
TWENTY = ("-k", "q00")  # Of both conversations.
FLAGS = ("--locomo-no-cache", "--locomo-concurrency=4")


def stall_after(models, verdicts):
    calls, release = count(), threading.Event()
    models.when("judge", lambda _: release.wait(60) and None if next(calls) >= verdicts else None)
    return release


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@posix
@pytest.mark.parametrize(("name", "workers"), [("SIGKILL", ["-n1"]), ("SIGINT", [])])
def test_a_killed_run_repeats_only_what_was_in_flight(project, models, name, workers):
    release = stall_after(models, 6)
    with project.begin(*TWENTY, *FLAGS, *workers, backend=LASTING) as process:
        project.wait(lambda: len(models.made("judge")) == 10)
        project.refused(project.run(backend=LASTING), "live in another process")
        process.send_signal(getattr(signal, name))
        output = process.communicate()[0]
    release.set()
    assert process.returncode != 0
    assert len(models.made("judge")) == 10
    assert name == "SIGKILL" or "INCOMPLETE: 6 of 20" in output
    assert "INCOMPLETE" in project.said(project.cli("show", "r"))
    ingested = len(list((project.path / "reports/r/backend").iterdir()))
    before = len(project.events("ingest"))

    project.run(*TWENTY, *FLAGS, backend=LASTING).assert_outcomes(passed=20)
    assert len(project.events("ingest")) - before == 2 - ingested
    assert len(project.events("search")) == len(models.made("answer")) == 20
    assert len(models.made("judge")) == 20 + 4


def test_a_half_ingested_conversation_starts_again_clean(project):
    backend = project.backend(
        "\n def ingest(self, ns, c):"
        "\n  if not Path('died').exists(): Path('died').write_text(ns); os._exit(9)"
        "\n  super().ingest(ns, c)",
        base="Lasting",
    )
    flags = ("-k", "sample-1", "--locomo-fail-under=0")
    assert project.offline(*flags, backend=backend, apart=True).ret == 9
    assert project.offline(*flags, backend=backend).ret == 0
    half = (project.path / "died").read_text()
    assert project.events("forget") == [[half]]
    assert project.events("ingest")[0][1] != half


def test_a_dead_worker_costs_no_model_call(project, models):
    backend = project.backend(
        "\n def search(self, ns, q, n):"
        "\n  if 'flood' in q and not Path('died').exists(): Path('died').touch(); os._exit(9)"
        "\n  return super().search(ns, q, n)"
    )
    project.run("-n2", "-k", "temporal", *FLAGS, backend=backend)
    assert project.report()["complete"]
    assert len(models.made("answer")) == len(models.made("judge")) == 14


def test_ingesting_alone_is_a_test_for_each_conversation(project):
    project.offline("--locomo-ingest-only", backend=LASTING).assert_outcomes(passed=2)
    assert (len(project.events("ingest")), project.events("search")) == (2, [])


def test_reuse_from_search_keeps_the_memories_and_the_first_run(project):
    project.offline(backend=LASTING, run="a")
    before = contents(project.path / "reports/a")
    reuse = ("--locomo-reuse=a", "--locomo-from=search")
    project.offline(*reuse, "--locomo-option=reverse=true", "--locomo-top-k=5", backend=None)
    assert len(project.events("ingest")) == 2
    assert project.report()["overall"]["mrr"] < project.report("a")["overall"]["mrr"]
    assert contents(project.path / "reports/a") == before
    project.refused(
        project.offline(*reuse, "--locomo-option=flavour=x", backend=LASTING, run="c"), "flavour"
    )

    assert "Removed 0 namespaces" in project.said(project.cli("clean", "r"))
    assert "the run r reuses these memories" in project.said(project.cli("clean", "a"))
    assert {ns for (ns,) in project.events("forget")} == {ns for _, ns in project.events("ingest")}


def test_the_cache_makes_a_repeat_free(project, models):
    project.run(*TWENTY, run="a")
    usage = project.report("a")["usage"]["answer"]
    read = sum(map(models.read, models.made("answer")))
    assert (usage["calls"], usage["input_tokens"], usage["output_tokens"]) == (20, read, 200)
    assert usage["cost"] == pytest.approx((read * 0.1 + 200 * 0.5) / 1e6)
    models.calls.clear()
    project.run(*TWENTY)
    assert [call.method for call in models.calls] == ["GET"]
    report = project.report()
    assert (report["usage"]["judge"]["calls"], report["usage"]["judge"]["cached_calls"]) == (0, 20)
    assert report["measures"]["answer_seconds"] is None


def test_an_unknown_price_is_unknown(project, models):
    project.run("-k", "q000", "--locomo-model=home-made")
    assert project.report()["usage"]["answer"]["cost"] is None


def test_a_token_budget_stops_the_run_resumably(project, models):
    flags = (*TWENTY, "--locomo-no-cache")
    result = project.run(*flags, "--locomo-token-budget", "3000", "-n2", backend="spies:Spy")
    assert result.ret != 0
    assert "token budget of 3,000 is used up" in project.said(result)
    assert 3000 <= sum(models.read(call) + 10 for call in models.calls) <= 4000
    assert "token-budget" not in project.report()["finish_command"]
    project.run(*flags, backend="spies:Spy").assert_outcomes(passed=20)
    assert len(models.made("answer")) == len(models.made("judge")) == 20


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_exitfirst_stops_spending(project, models, workers):
    models.answer = lambda question: "Atlantis"
    for name in ("answer", "judge"):
        models.when(name, lambda call: time.sleep(0.2))
    flags = ("-x", "--locomo-concurrency=2", "--locomo-fail-under=0", *workers)
    result = project.run(*flags, backend="spies:Spy")
    assert result.ret != 0
    assert len({prompt(call) for call in models.made("answer")}) <= 8
    assert not project.report()["complete"]


@posix
def test_a_full_disk_spoils_nothing(project, models):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        result = project.run(*FLAGS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert result.ret != 0
    assert "Cannot write" in project.said(result)
    assert "Traceback" not in project.said(result)
    project.run(*FLAGS).assert_outcomes(passed=64)
    assert len(models.made("answer")) + len(models.made("judge")) <= 128 + 4
