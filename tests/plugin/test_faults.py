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
        ("def search(*_): return [Memory('word ' * 2_000_001)]", 64, "the most is 10,000,000"),
    ],
)
def test_a_backends_failure_is_an_error_told_once(project, body, errors, phrase):
    result = project.offline("--locomo-fail-under=0", backend=project.backend(f"\n {body}"))
    assert result.ret == 1
    assert project.report()["errors"] == errors
    assert project.said(result).count(phrase) == 1


def test_only_the_top_k_of_a_generator_are_read(project):
    body = "\n def search(self, *_):\n  while True: note('read'); yield Memory('Hello.')"
    flags = ("--locomo-fail-under=0", "--locomo-top-k=3", "--locomo-limit=2")
    assert project.offline(*flags, backend=project.backend(body)).ret == 0
    assert len(project.events("read")) == 6


def test_full_context_gets_no_warning(project):
    result = project.offline("--locomo-fail-under=recall=1", backend="full-context")
    assert (result.ret, project.report()["graded"]) == (0, 64)
    assert "Warning" not in project.said(result)


def test_concurrency_is_reached_and_holds_over_all_workers(project, models):
    models.fault = lambda call: time.sleep(0.1)
    flags = ("-n2", "--locomo-concurrency=5", "-k", "temporal")
    project.run(*flags, backend="spies:Spy").assert_outcomes(passed=14)
    assert models.peak == 5


def test_a_backends_own_concurrency_holds_over_all_workers(project):
    backend = project.backend(
        "\n concurrency = 1"
        "\n def search(self, *a):"
        "\n  Path('busy').touch(exist_ok=False); time.sleep(0.01); Path('busy').unlink(); return []"
    )
    project.offline("-n2", backend=backend)
    assert project.report()["complete"]
