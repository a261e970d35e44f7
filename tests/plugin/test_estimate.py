"""--locomo-estimate, against the bill of the run that it stands for."""

import json

import pytest

from fakes.models import error
from fakes.provider_rules import PromptCache

FEW = ("-k", "sample-1")
UNKNOWN = dict.fromkeys(("calls", "input_tokens", "output_tokens", "cost"))


@pytest.fixture
def estimate(project, monkeypatch):
    def estimate(*flags, **keywords):
        path = project.path / "estimate.json"
        monkeypatch.setenv("_LOCOMO_ESTIMATE_FILE", str(path))
        result = project.run("--locomo-estimate", *flags, **keywords)
        estimate.said = project.said(result)
        assert result.ret == 0, estimate.said
        return json.loads(path.read_bytes())["phases"]

    return estimate


def calls(phases):
    return {name: phase["calls"] for name, phase in phases.items() if phase["calls"] != 0}


def test_it_needs_no_key_and_leaves_nothing(project, models, estimate, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    phases = estimate("-n2", "--locomo-fail-under=1")
    assert calls(phases) == {"check": 1, "answer": 64, "judge": 64}
    assert f"total 129 {sum(p['input_tokens'] for p in phases.values()):,}" in estimate.said
    assert "Warning: no gate was tested" in estimate.said
    assert "workers" not in estimate.said
    assert (models.calls, (project.path / "reports").exists()) == ([], False)


@pytest.mark.parametrize(
    ("backend", "flags"),
    [
        ("bm25", ["-m", "temporal", "--locomo-top-k=3", "--locomo-judge-repeats=3"]),
        ("full-context", ["--locomo-limit=15", "--locomo-model=gpt-6-luna"]),
        ("oracle", [*FEW, "--locomo-judge=lexical"]),
        ("rag", [*FEW, "--locomo-option=chunk_size=100", "--locomo-option=num_chunks=2"]),
    ],
)
def test_it_is_near_the_real_bill(project, models, estimate, backend, flags):
    models.prompt_cache = PromptCache(models.count)
    phases = estimate(*flags, backend=backend)
    project.run(*flags, backend=backend)
    usage = project.report()["usage"]
    del phases["check"], usage["check"]
    assert calls(phases) == calls(usage)
    for name, phase in phases.items():
        assert phase["input_tokens"] == pytest.approx(usage[name]["input_tokens"], rel=0.2)
    assert phases["answer"]["cost"] == pytest.approx(usage["answer"]["cost"], rel=0.2)


def test_stored_work_is_left_out(project, models, estimate):
    seven = ("-k", "sample-1 and temporal")
    models.when("judge", error(400, "No."), about="When did Ines sign")
    project.run(*seven, "--locomo-top-k=2")
    assert calls(estimate(*seven, "--locomo-top-k=2")) == {"check": 1, "judge": 1}
    reused = {"backend": None, "run": "b"}
    assert calls(estimate("--locomo-reuse=r", "--locomo-from=judge", **reused)).keys() == {
        *("check", "judge")
    }
    answers = estimate("--locomo-reuse=r", "--locomo-from=answer", **reused)["answer"]
    paid = project.report()["usage"]["answer"]
    assert answers["input_tokens"] == pytest.approx(paid["input_tokens"], rel=0.01)
    assert [folder.name for folder in (project.path / "reports").iterdir()] == ["r"]


def test_kept_memories_are_not_ingested_again(project, models, estimate):
    assert calls(estimate(*FEW, "--locomo-ingest-only", backend="rag")) == {"ingest": 1}
    project.run(*FEW, "--locomo-ingest-only", backend="rag")
    assert "ingest" not in estimate(*FEW, backend="rag")
    phases = estimate("--locomo-reuse=r", "--locomo-from=search", backend=None, run="b")
    assert phases["ingest"]["calls"] == 1


def test_what_cannot_be_told_is_unknown_and_never_zero(project, estimate):
    phases = estimate("--locomo-relevance", "--locomo-judge-model=home-made", backend="spies:Spy")
    assert phases["ingest"] == phases["search"] == UNKNOWN
    assert phases["answer"] | {"output_tokens": None} == UNKNOWN | {"calls": 64}
    assert (phases["relevance"]["input_tokens"], phases["judge"]["cost"]) == (None, None)
    assert "total unknown unknown unknown unknown" in estimate.said
    assert "for every 1,000 tokens" in estimate.said
    assert "No list price is known for home-made" in estimate.said
    assert not project.events("ingest")


def test_an_agent_pays_for_its_own_answers(project, estimate):
    project.write(
        "own.py",
        "from pytest_locomo import Agent\nclass Own(Agent):"
        "\n def ingest(self, ns, c): pass\n def answer(self, ns, q): return q",
    )
    phases = estimate(backend="own:Own")
    assert (phases["answer"], phases["judge"]["calls"]) == (UNKNOWN, 64)


def test_an_offline_run_is_free(estimate):
    assert estimate("--locomo-offline") == {}
    assert "would call no model" in estimate.said
