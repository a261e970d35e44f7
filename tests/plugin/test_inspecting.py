"""locomo show's failures, and locomo audit."""

import pytest

from reports import evidence, make_report


@pytest.fixture
def failing(project):
    """Every answer is wrong, and only the temporal questions' evidence was found."""
    report = make_report(lambda q: evidence(q) if q.category == "temporal" else (), lambda q: 0)
    return project.write("report.json", report.model_dump_json())


def listed(result):
    return [line for line in result.outlines if line.startswith("sample-")]


def test_failures_fill_a_screen_unless_more_are_asked_for(project, failing):
    result = project.cli("show", failing, "--failures")
    assert len(result.outlines) < 45
    assert f"Shown: {len(listed(result))} of 64 failures" in result.outlines
    assert "evidence: D1:3 MISSED [2024-03-04] Ines: The bakery is on" in project.said(result)
    assert len(listed(project.cli("show", failing, "--failures", "--limit=20"))) == 20
    assert len(listed(project.cli("show", failing, "--failures", "--all"))) == 64
    assert len(project.cli_json("show", failing, "--failures")["questions"]) == 64


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        (["--category=Multi-Hop"], 12),
        (["--category=multi_hop", "--category=adversarial"], 22),
        (["--cause=evidence_not_retrieved"], 50),
        (["--cause=answered wrongly", "--category=temporal"], 14),
        (["--cause=not stored"], 0),
    ],
)
def test_failures_are_filtered(project, failing, filters, count):
    assert len(listed(project.cli("show", failing, "--failures", "--all", *filters))) == count


@pytest.mark.parametrize("flag", ["--category=billing", "--cause=retrieved"])
def test_a_filter_that_names_nothing_or_several_is_refused(project, failing, flag):
    project.refused(project.cli("show", failing, "--failures", flag), "Choose from")
