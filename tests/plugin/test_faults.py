"""A misbehaving backend never gives a false score, and limits on concurrency hold."""

import time

import pytest


@pytest.mark.parametrize(
    ("body", "errors", "phrase"),
    [
        (
            "def ingest(self, ns, c): 1 / (c.index - 1); super().ingest(ns, c)",
            32,
            "ZeroDivisionError: division by zero (mine.py:3)",
        ),
        ("def search(self, *a): return ['text']", 64, "list of Memory"),
        ("def search(self, *a): pass", 64, "gave NoneType"),
    ],
)
def test_a_backends_failure_is_an_error_told_once(project, body, errors, phrase):
    result = project.offline("--locomo-fail-under=0", backend=project.backend(f"\n {body}"))
    assert result.ret == 1
    assert project.report()["errors"] == errors
    assert project.said(result).count(phrase) == 1


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("def search(self, *a): return []", "64 of 64 searches came back empty"),
        ("def search(self, ns, *a): return [Memory(str(self.stores[ns]))]", "whole conversation"),
    ],
)
def test_suspicious_searches_get_a_warning(project, body, phrase):
    assert phrase in project.said(project.offline(backend=project.backend(f"\n {body}")))


def test_full_context_gets_no_warning(project):
    result = project.offline("--locomo-fail-under=recall=1", backend="full-context")
    assert (result.ret, project.report()["graded"]) == (0, 64)
    assert "Warning" not in project.said(result)


@pytest.mark.parametrize("width", [5, 16])
def test_concurrency_is_reached_and_holds_over_all_workers(project, models, width):
    models.fault = lambda call: time.sleep(width / 40)
    project.run("-n2", f"--locomo-concurrency={width}").assert_outcomes(passed=64)
    assert models.peak == width


def test_a_backends_own_concurrency_holds_over_all_workers(project):
    backend = project.backend(
        "\n concurrency = 1"
        "\n def search(self, *a):"
        "\n  Path('busy').touch(exist_ok=False); time.sleep(0.01); Path('busy').unlink(); return []"
    )
    project.offline("-n2", backend=backend)
    assert project.report()["complete"]


def test_questions_start_while_another_conversation_still_ingests(project):
    backend = project.backend(
        "\n concurrency = 4"
        "\n searched = __import__('threading').Event()"
        "\n def ingest(self, ns, c):"
        "\n  assert c.index or self.searched.wait(30); super().ingest(ns, c)"
        "\n def search(self, *a): self.searched.set(); return super().search(*a)"
    )
    project.offline(backend=backend)
    assert project.report()["complete"]
