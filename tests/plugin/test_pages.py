"""The run's page and the comparison page, in a browser."""

import os
import shutil
from itertools import combinations

import pytest

from fakes.models import GOLD
from invented import ranking, report
from pytest_locomo._analysis.report import FoundMemory
from pytest_locomo._render.comparison_page import comparison_page
from pytest_locomo._render.page import run_page

HOSTILE = "</script><img src=x onerror=alert(1)> \x1b[2J\u202e\ud800"
SAID = "I signed the lease for the bakery on Friday."
PHONE = {"viewport": {"width": 390, "height": 800}}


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
def visit(browser, tmp_path):
    trouble, pages = [], []

    def visit(html, state="", **settings):
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(html, "utf-8")
        pages.append(page := browser.new_page(offline=True, **settings))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))
        page.goto(path.as_uri() + state)
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


def shown(page):
    return page.locator("#questions > details:not([hidden])").count()


def opened(page):
    page.wait_for_selector("#questions > details[open] dl")
    return page.locator("#questions > details[open]")


def with_memories(*memories, answer="-"):
    """Its first question has one turn of evidence, and found these."""

    def change(number, entry):
        entry.evidence, entry.memories = ["D1:1" if number == 0 else "D1:10"], []
        if number == 0:
            entry.memories, entry.answer = list(range(len(memories))), answer

    found = [FoundMemory(text=text, time=None, sources=sources) for text, sources in memories]
    turns = {"c0": {"D1:1": f"[2024-03-03] Odile: {SAID}"}}
    return report("r", range(5), count=20, change=change, memories=found, turns=turns)


def test_a_failed_baseline_leads_to_each_flip_and_the_answer_before(project, models, visit):
    project.run(run="main")
    models.answer = lambda question: GOLD[question] if question.startswith("What") else HOSTILE
    project.run("--locomo-baseline=main", "--locomo-no-cache", "--locomo-top-k=2")
    page = visit((project.path / "reports/r/report.html").read_text("utf-8"))
    assert "Gate FAILED" in page.inner_text("main")
    assert "-1.0000" in page.locator("section", has_text="Change from the baseline").inner_text()
    flips = page.locator("section", has_text="Flips from the baseline")
    for category in ("adversarial", "temporal"):
        link = flips.locator("tr", has_text=category).locator("a")
        link.click()
        page.wait_for_selector(f"#shown:has-text('{link.inner_text()} of 64')")
        assert page.input_value("#category") == category
    page.keyboard.press("/")
    page.keyboard.type("LEASE bakery")
    for key in ["Tab"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    detail = " ".join(opened(page).inner_text().split())
    assert "Baseline correct 3 March 2024" in detail
    assert "</script><img src=x" in detail
    assert page.locator("img").count() == 0


def test_a_sampled_runs_gate_says_so_and_gives_the_whole_command(project, visit):
    project.offline("--locomo-limit=10", "--locomo-fail-under=0.1")
    page = visit((project.path / "reports/r/report.html").read_text("utf-8"), **PHONE)
    assert "sample: 10 of 64" in page.locator(".finding.warn", has_text="Gate passed").inner_text()
    assert page.locator(".finding.good").count() == 0
    command = page.inner_text(".finding code")
    assert command.startswith("pytest --locomo-backend=bm25")
    assert "--locomo-limit" not in command
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def leave_ungraded(number, entry):
    entry.correct = None if number > 90 else entry.correct


@pytest.mark.parametrize(
    ("oddity", "label"),
    [
        ({"change": leave_ungraded}, "INCOMPLETE"),
        ({"mixed": ["its code changed"]}, "MIXED"),
        ({"mismatches": ["overall.judge says 0.92"]}, "EDITED"),
        ({"settings": {"control": True}}, "a control"),
        ({"settings": {"answerer": "agent"}}, "answered by itself"),
    ],
)
def test_both_pages_say_what_is_odd_about_a_run(visit, oddity, label):
    odd = report("odd", range(50), **oddity)
    assert label in visit(run_page(odd)).inner_text("h2")
    page = visit(comparison_page(ranking(odd, report("plain", range(9)))))
    assert label in page.inner_text("#verdict p")


def test_a_run_can_be_checked_from_its_page(visit):
    facts = {"command": "pytest -k x", "commit": "abc123", "prompts": {"judge": "Be <b>fair\n{x}"}}
    page = visit(run_page(report("r", (), date="2025-03-04T05:06:00Z", **facts)))
    page.get_by_text("How this run was made").click()
    for fact in ("2025-03-04 05:06 UTC", "pytest -k x", "abc123", "Be <b>fair\n{x}"):
        assert fact in page.inner_text("dl")


def test_part_marks_are_shown_and_count_as_disagreement(visit):
    def marked(name, mark):
        def change(number, entry):
            entry.score = mark if number == 0 else 1

        return report(name, range(100), change=change)

    assert "mark 0.75" in visit(run_page(marked("a", 0.75))).inner_text("#questions summary")
    html = comparison_page(ranking(marked("a", 0.75), marked("b", 1)))
    page = visit(html, "#answers=disagree")
    assert shown(page) == 1
    assert page.inner_text(".signs") == "✓◐"


def test_the_address_gives_the_same_view_after_a_reload_or_back(visit):
    page = visit(run_page(report("r", range(50))))
    page.select_option("#outcome", "wrong")
    page.fill("#search", "question 7")
    page.get_by_text("Question 71?").click()
    page.wait_for_url("**open=c1-shipping-q071")
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave()
        assert (page.input_value("#outcome"), page.input_value("#search")) == (
            "wrong",
            "question 7",
        )
        assert shown(page) == 14
        assert "r says 71" in opened(page).inner_text()
    page.goto(page.url.partition("#")[0] + "#outcome=gone&open=nothing")
    page.wait_for_selector("#shown:has-text('100 of 100')")


def test_a_link_to_the_last_question_brings_its_answer_into_view(visit):
    page = visit(run_page(report("r", range(50))), "#open=c9-shipping-q099", **PHONE)
    page.evaluate("async () => { for (let n = 4; n--;) await new Promise(requestAnimationFrame) }")
    assert 0 < opened(page).get_by_text("r says 99").bounding_box()["y"] < 780


def test_search_finds_turns_causes_and_test_ids(visit):
    page = visit(run_page(with_memories(("A memory", ["D7:7"]))))
    for typed, count in {
        "d1:1": 1,
        "D1:10": 19,
        "D7:7": 1,
        "cause of r": 15,
        "locomo::test_locomo[c3-shipping-q013]": 1,
        "FAILED tests/test_mine.py::test_own[c3-shipping-q013-fast] - assert 0": 1,
        "nowhere": 0,
    }.items():
        page.fill("#search", typed)
        assert shown(page) == count, typed


def test_a_memory_has_its_true_sources_and_its_evidence_marked(visit):
    scattered, filler = ["D1:1", "D1:10", "D3:2", "D5:8", "D9:4"], "Bram: Nothing new.\n" * 3000
    made = with_memories((f"{filler}Odile:  {SAID}\n{filler}", scattered), ("Unrelated", []))
    memory = opened(visit(run_page(made), "#open=c0-billing-q000")).locator("ol")
    assert ", ".join(scattered) in memory.inner_text()
    assert memory.locator("mark").all_text_contents() == ["D1:1", f"Odile:  {SAID}"]
    assert len(memory.inner_text()) < 2000
    memory.get_by_role("button").first.click()
    assert memory.inner_text().count("Nothing new.") == 6000


def test_evidence_says_how_it_failed_to_come_back(visit):
    made = with_memories(("A memory", []))
    entry = made.questions[0]
    entry.evidence, entry.missed = ["D1:1", "D1:2", "D1:3"], ["D1:1", "D1:2"]
    entry.not_stored, entry.fact_lost, entry.source_id = ["D1:2"], ["D1:3"], "gpt4_e47"
    page = visit(run_page(made), "#search=gpt4_e47&open=c0-billing-q000")
    assert shown(page) == 1
    assert opened(page).locator("ul .tag").all_inner_texts() == [
        "missed",
        "not stored",
        "fact lost",
    ]


def test_a_page_that_is_cut_to_size_keeps_the_evidence():
    filler = "lorem " * 200_000
    html = run_page(with_memories(*((f"{n} {filler}{SAID} {filler}", []) for n in range(5))))
    assert len(html.encode()) < 10_000_000
    assert html.count(f"has it all] {SAID}") == 5


def test_right_to_left_text_tabs_and_line_ends_are_shown_as_written(visit):
    hebrew = "Dana: קניתי אתמול iPhone בחנות החדשה"
    made = with_memories((f"{hebrew}\r\nplain\ttext", []), answer="a\tb\r\nc")
    page = visit(run_page(made), "#open=c0-billing-q000", color_scheme="dark")
    assert "a\tb\nc" in opened(page).text_content()
    lines = opened(page).locator("ol li > .passage .line")
    assert lines.all_text_contents() == [f"{hebrew}\n", "plain\ttext"]
    left_of = """(line, word) => {
        const range = new Range(), start = line.textContent.indexOf(word);
        range.setStart(line.firstChild, start);
        range.setEnd(line.firstChild, start + word.length);
        return range.getBoundingClientRect().left;
    }"""
    places = [lines.first.evaluate(left_of, word) for word in hebrew.split()[1:]]
    assert places == sorted(places, reverse=True)
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(229, 233, 239)"


@pytest.fixture(scope="module")
def three():
    warned = {"notes": ["Warning: it read little. Raise num_ctx."]}
    return comparison_page(
        ranking(
            report("small", range(40), context=294, cost=0.02, **warned),
            report("middle", range(41), context=1464, cost=0.3),
            report("whole", range(80), context=100_000, cost=9.0),
        )
    )


def test_the_comparison_ranks_by_name_and_plots_every_point_readably(visit, three):
    page = visit(three)
    assert page.locator("#ranking tbody th").all_inner_texts() == ["whole", "middle", "small*"]
    assert "but mind this: small: it read little" in page.inner_text("#verdict p")
    assert "Raise num_ctx." in page.inner_text("main")
    for title, values in {
        "Accuracy against cost": ["0.800, $9.0000", "0.410, $0.3000", "0.400, $0.0200"],
        "Accuracy against context": ["100,000", "1,464", "294"],
    }.items():
        plot = page.locator("section", has_text=title)
        texts = plot.locator(".value").all_text_contents()
        assert all(value in text for value, text in zip(values, texts, strict=True))
        boxes = [part.bounding_box() for part in plot.locator(".whisker, .value").all()]
        for a, b in combinations(boxes, 2):
            sides = (("x", "width"), ("y", "height"))
            assert any(a[p] + a[size] <= b[p] or b[p] + b[size] <= a[p] for p, size in sides)


def test_any_two_systems_disagreements_open_readably_on_a_phone(visit, three):
    page = visit(three, **PHONE)
    page.get_by_text("List the questions on which they disagree").click()
    page.wait_for_selector("#shown:has-text('40 of 100')")
    page.select_option("#first", "middle")
    page.select_option("#second", "small")
    assert shown(page) == 1
    page.get_by_text("Question 40?").click()
    whole, middle, small = opened(page).locator("article").all()
    assert "cause of small" in small.inner_text()
    assert "cause of" not in whole.inner_text() + middle.inner_text()
    small.locator("summary").click()
    assert small.locator("ol").inner_text().strip().startswith("small...")
    assert small.locator("dd").first.bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_only_equal_questions_are_joined(visit):
    def reword(number, entry):
        entry.question = "Another?" if number == 3 else entry.question

    html = comparison_page(ranking(report("old", range(50)), report("new", (), change=reword)))
    page = visit(html, "#open=c3-shipping-q003~2")
    assert shown(page) == 101
    assert "new says 3" in opened(page).inner_text()
    assert "old says" not in opened(page).inner_text()
