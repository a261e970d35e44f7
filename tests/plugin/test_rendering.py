"""What people see: the terminal, the job summary and a spreadsheet."""

import csv
import io
import os
import re

import pytest

from fakes.models import GOLD

HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> [a](http://x.test) | `b` @all"
HOSTILE += " \x1b[2J\x07\u202e\ud800"


@pytest.fixture
def regressed(project, models, monkeypatch, once):
    def build():
        project.run(run="main")
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.write("job.md", "earlier step\n")))
        models.answer = lambda question: HOSTILE if question.startswith("When") else GOLD[question]
        return project.run(
            "--locomo-baseline=main", "--locomo-no-cache", "--locomo-top-k=2", "--locomo-show-wrong"
        )

    return once(project, build)


def test_the_terminal_fits_80_columns_and_obeys_no_answer(project, regressed):
    own = regressed.outlines[
        next(n for n, line in enumerate(regressed.outlines) if "= wrong answers =" in line) :
    ]
    for lines in (
        own,
        project.cli("show", "r", "--failures").outlines,
        project.cli("compare", "r", "main").outlines,
    ):
        assert max(map(len, lines)) <= 80
        assert not re.search("[\x1b\x07\u202e]", "".join(lines))
    assert "\\x1b[2J" in project.said(regressed)
    assert str(os.path.join("reports", "r", "report.html")) in own  # noqa: PTH118


def test_no_color_is_respected(project, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1mbm25" in project.offline("-k", "temporal").stdout.str()
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in project.offline("-k", "temporal").stdout.str()


def test_the_job_summary_is_appended_and_holds_no_live_markup(project, regressed):
    from markdown_it import MarkdownIt

    summary = (project.path / "reports/r/summary.md").read_text("utf-8")
    assert (project.path / "job.md").read_text("utf-8") == f"earlier step\n\n{summary}"
    html = MarkdownIt().enable("table").render(summary)
    assert "Gate failed" in html
    assert "<td" in html
    assert "&lt;img src=x" in html
    assert not re.search("<img|<a |<script|\x1b", html)


def test_csv_holds_no_formula(project, regressed):
    project.cli("export", "r", "-o", "out.csv")
    rows = list(csv.DictReader(io.StringIO((project.path / "out.csv").read_text("utf-8-sig"))))
    assert rows[0]["answer"].startswith("'=1+1")
    assert len(rows) == 64
