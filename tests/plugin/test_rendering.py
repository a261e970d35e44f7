"""What people see: the terminal, the job summary, a spreadsheet and the page."""

import csv
import io
import os
import re
import shutil

import pytest

from fakes.models import GOLD

HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> [a](http://x.test) | `b` @all"
HOSTILE += " \x1b[2J\x07\u202e\ud800"


@pytest.fixture
def regressed(project, models, monkeypatch):
    project.run(run="main")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.write("job.md", "earlier step\n")))
    models.answer = lambda question: HOSTILE if question.startswith("When") else GOLD[question]
    return project.run(
        "--locomo-baseline=main", "--locomo-no-cache", "--locomo-top-k=2", "--locomo-show-wrong"
    )


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not executable:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-background-networking"]
        )


@pytest.fixture
def visit(browser, project):
    trouble = []

    def visit(name, **settings):
        page = browser.new_page(offline=True, **settings)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on(
            "request",
            lambda request: request.is_navigation_request() or trouble.append(request.url),
        )
        page.goto((project.path / name).as_uri())
        return page

    yield visit
    assert trouble == []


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
    monkeypatch.delenv("PY_COLORS", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1mScores" in project.offline().stdout.str()
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in project.offline().stdout.str()


def test_the_job_summary_is_appended_and_holds_no_live_markup(project, regressed):
    from markdown_it import MarkdownIt

    summary = (project.path / "reports/r/summary.md").read_text("utf-8")
    assert (project.path / "job.md").read_text("utf-8") == f"earlier step\n\n{summary}"
    html = MarkdownIt().enable("table").render(summary)
    assert "Gate FAILED" in html
    assert "<td" in html
    assert "&lt;img src=x" in html
    assert not re.search("<img|<a |<script|\x1b", html)


def test_csv_holds_no_formula(project, regressed):
    project.cli("export", "r", "-o", "out.csv")
    rows = list(csv.DictReader(io.StringIO((project.path / "out.csv").read_text("utf-8-sig"))))
    assert rows[0]["answer"].startswith("'=1+1")
    assert len(rows) == 64


def test_the_page_filters_searches_and_opens_by_keyboard(project, regressed, visit):
    page = visit("reports/r/report.html")
    assert "Gate FAILED" in page.inner_text("main")
    assert page.locator(".bar i").count() == 6
    for name, value, shown in (("flip", "lost", 13), ("conversation", "sample-2", 6)):
        page.select_option(f"#{name}", value)
        assert page.locator("#questions > details:visible").count() == shown
    page.reload()
    page.keyboard.press("/")
    page.keyboard.type("LEASE bakery")
    assert page.inner_text("#shown") == "1 of 64 questions"
    for key in ["Tab"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    opened = page.inner_text("details[open] dl")
    assert "3 March 2024" in opened
    assert "</script><img src=x" in opened
    assert "evidence" in opened
    assert page.locator("img").count() == 0


def test_the_page_marks_missed_evidence_and_follows_the_colour_scheme(project, regressed, visit):
    pages = [visit("reports/r/report.html", color_scheme=scheme) for scheme in ("light", "dark")]
    assert len({page.evaluate("getComputedStyle(document.body).color") for page in pages}) == 2
    pages[0].get_by_text("What does Ines do in her free time?").click()
    assert "missed" in pages[0].inner_text("details[open] dl")


def test_the_comparison_page_plots_accuracy(project, regressed, visit):
    project.cli("compare", "r", "main", "--html", "both.html")
    page = visit("both.html")
    assert "main is better" in page.inner_text("main")
    assert page.locator("svg circle").count() == 6


def test_the_page_stays_under_10_mb_whatever_a_backend_returns(project):
    backend = project.backend(
        "\n def search(self, ns, q, n): return [Memory(q + ' lorem' * 30_000)]"
    )
    project.offline(backend=backend)
    assert (project.path / "reports/r/report.html").stat().st_size < 10_000_000
