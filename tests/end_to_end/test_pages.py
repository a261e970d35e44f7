"""The run's page and the comparison page, in a browser."""

import os
import re
import shutil
import subprocess
from datetime import datetime
from itertools import combinations

import pytest

from invented import ranking, report
from pytest_locomo._analysis.ranking import System, rank
from pytest_locomo._analysis.report import FoundMemory, Usage
from pytest_locomo._analysis.scores import RubricItem
from pytest_locomo._cli.main import main
from pytest_locomo._notes import Note
from pytest_locomo._render.comparison_page import comparison_page
from pytest_locomo._render.page import run_page
from reports import QUESTIONS, against, evidence, make_report

HOSTILE = "</script><img src=x onerror=alert(1)> \x1b[2J\u202e\ud800"
SAID = "I signed the lease for the bakery on Friday."
PHONE = {"width": 390}


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not executable:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=executable, args=flags).new_context(
            offline=True
        )


@pytest.fixture
def visit(browser, tmp_path):
    trouble, pages = [], []

    def visit(html, state="", width=1280):
        path = tmp_path / f"{len(pages)}.html"
        path.write_bytes(html)
        pages.append(page := browser.new_page())
        page.set_viewport_size({"width": width, "height": 800})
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
    return int(page.inner_text("#shown").split()[0])


def follow(page, link):
    """Returns once the list has taken the focus."""
    link.click()
    page.wait_for_selector("#list:focus")


def fits(page, element):
    box, size = element.bounding_box(), page.viewport_size
    return box["x"] + box["width"] <= size["width"] and box["y"] + box["height"] <= size["height"]


def opened(page):
    page.wait_for_selector("#questions > details[open] dl")
    return page.locator("#questions > details[open]")


def with_memories(*memories, answer="-"):
    """Its first question has one turn of evidence, and found these."""

    def change(number, entry):
        entry.evidence, entry.memories = ["D1:1" if number == 0 else "D1:10"], []
        if number == 0:
            entry.memories, entry.answer = list(range(len(memories))), answer
            entry.relevant = entry.memories[:1]

    found = [FoundMemory(text=text, time=None, sources=sources) for text, sources in memories]
    turns = {"c0": {"D1:1": f"[2024-03-03] Odile: {SAID}"}}
    return report("r", range(5), count=20, change=change, memories=found, turns=turns)


def test_a_failed_baseline_leads_to_the_questions_that_lost_evidence(visit):
    before = make_report(run="main")
    before.questions[0].answer = HOSTILE.replace("\ud800", "")
    now = make_report(lambda q: () if q.category in ("temporal", "adversarial") else evidence(q))
    page = visit(run_page(against(before, now)))
    assert page.inner_text("#headline") == "74.1% recall"
    assert "fell 25.9 points from main (14 questions lost evidence" in page.inner_text(".bad")
    assert all(fits(page, page.locator(part)) for part in (".finding.bad", "#scores", "#search"))
    follow(page, page.get_by_text("See the questions that lost evidence"))
    assert shown(page) == 14
    page.keyboard.press("/")
    page.keyboard.type("LEASE bakery")
    for key in ["Tab"] * 6 + ["Enter"]:
        page.keyboard.press(key)
    assert "is 0.0% It answered: </script><img src=x" in " ".join(opened(page).inner_text().split())
    assert page.locator("img").count() == 0


def test_a_sampled_runs_gate_says_so_and_gives_the_whole_command(visit):
    made = make_report()
    made.subset, made.whole_command = "sample: 10 of 64 questions", f"pytest {'--flag' * 30}"
    page = visit(run_page(against(None, made, "recall=0.1")), **PHONE)
    assert "sample: 10 of 64" in page.locator(".finding.warn", has_text="Gate passed").inner_text()
    assert page.locator(".finding.good").count() == 0
    assert page.inner_text(".finding code") == made.whole_command
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_bar_filters_the_questions_and_tab_goes_on_from_the_list(visit):
    page = visit(run_page(make_report()))
    for _ in range(2):  # The second time, the address is that view's already.
        follow(page, page.locator("#scores tr", has_text="temporal"))
        page.keyboard.press("Tab")
        assert (shown(page), page.locator("#list :focus").count()) == (14, 1)


def test_a_long_category_leaves_its_scores_in_view_on_a_phone(visit):
    def rename(number, entry):
        entry.category = f"questions_about_{'delivery' * 8}_{number % 2}"

    page = visit(run_page(report("r", range(50), change=rename)), **PHONE)
    assert all(
        fits(page, cell) for cell in page.locator("#scores tbody tr").first.locator("td").all()
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_causes_add_up_to_the_score_and_lead_to_their_questions(visit):
    made = make_report(lambda q: (), lambda q: QUESTIONS.index(q) % 2, judge="lenient")
    page = visit(run_page(made))
    page.get_by_text("Why answers were wrong").click()
    fold = page.locator("#details details[open]")
    [link] = fold.locator(".total a").all()
    assert int(link.inner_text()) == round(54 * (1 - made.overall.judge))
    follow(page, link)
    assert shown(page) == int(link.inner_text())
    assert "evidence not retrieved: The search found none" in fold.inner_text()


def test_a_question_has_its_day_and_each_rubric_item_its_mark_and_reason(visit):
    made = with_memories()
    entry = made.questions[0]
    entry.asked_at, entry.score, entry.reason = datetime(2023, 5, 30, 9), 0.25, "0, 0.5"
    entry.rubric = [
        RubricItem(text="Names the <b>date", mark=0, reason="It has none."),
        RubricItem(text="Names the place", mark=0.5, reason="Only the country."),
    ]
    detail = opened(visit(run_page(made), "#open=c0-billing-q000"))
    assert "Asked on\nTuesday, 30 May 2023" in detail.inner_text()
    items = [" ".join(text.split()) for text in detail.locator(".rubric li").all_inner_texts()]
    assert items == ["0 Names the <b>date It has none.", "0.5 Names the place Only the country."]


def leave_ungraded(number, entry):
    entry.correct = None if number > 90 else entry.correct


@pytest.mark.parametrize(
    ("oddity", "label"),
    [
        ({"change": leave_ungraded}, "incomplete"),
        ({"mixed": ["its code changed"]}, "mixed"),
        ({"settings": {"control": True}}, "control"),
        ({"settings": {"answerer": "agent"}}, "agent"),
    ],
)
def test_both_pages_say_what_is_odd_about_a_run(visit, oddity, label):
    odd = report("odd", range(50), **oddity)
    assert visit(run_page(odd)).inner_text("h1 .tag") == label
    page = visit(comparison_page(ranking(odd, report("plain", range(9)))))
    assert page.locator("#ranking tr", has_text="odd").locator(".tag").all_inner_texts() == [label]
    assert page.inner_text("#caveats").startswith("odd: ")


def test_a_run_can_be_checked_from_its_page(visit):
    facts = {"command": "pytest -k x", "commit": "abc123", "prompts": {"judge": "Be <b>fair\n{x}"}}
    page = visit(run_page(report("r", (), date="2025-03-04T05:06:00Z", **facts)))
    page.get_by_text("How this run was made").click()
    for fact in ("2025-03-04 05:06 UTC", "pytest -k x", "abc123", "Be <b>fair\n{x}"):
        assert fact in page.inner_text("#details dl")


def test_part_marks_are_shown_and_count_as_disagreement(visit):
    def marked(name, mark):
        def change(number, entry):
            entry.score = mark if number == 0 else 1

        return report(name, range(100), change=change)

    assert "mean mark 75%" in visit(run_page(marked("a", 0.75))).inner_text("#questions summary")
    html = comparison_page(ranking(marked("a", 0.75), marked("b", 1)))
    page = visit(html, "#answers=disagree")
    assert shown(page) == 1
    assert page.inner_text(".signs") == "✓◐"


def test_the_address_gives_the_same_view_after_a_reload_or_back(visit):
    page = visit(run_page(report("r", range(50))))
    page.select_option("#outcome", "wrong")
    page.fill("#search", "shipping")
    page.get_by_text("Question 71?").click()
    page.wait_for_url("**open=c1-shipping-q071")
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave()
        assert (page.input_value("#outcome"), page.input_value("#search")) == (
            "wrong",
            "shipping",
        )
        assert shown(page) == 25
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


def test_search_finds_a_cause_a_word_or_a_phrase_and_marks_it(visit):
    causes = ["evidence not retrieved", "partly retrieved", "retrieved but answered wrongly"]
    answers = ["Not the art fair", "A party, a fair, and art", "Smart cartography"]

    def change(number, entry):
        entry.cause, entry.answer = causes[number], answers[number]

    page = visit(run_page(report("r", (), count=3, change=change)))
    for typed, marks in {
        "not retrieved": ["not retrieved"],
        "art": ["art", "art"],
        '"art fair"': ["art fair"],
        "\u201cfair art\u201d": [],
        "cartog": ["cartog"],
    }.items():
        page.fill("#search", typed)
        assert (shown(page), page.locator("mark").all_inner_texts()) == (len(marks), marks)
    page.click("#questions summary")
    assert opened(page).locator("dd mark").all_inner_texts() == ["cartog"]


def test_nothing_is_marked_as_evidence_that_was_missed(visit):
    made = with_memories(("Odile: Thanks, Melanie. What a day!", ["D4:2"]))
    made.turns["c0"]["D1:1"] = f"[2024-03-03] Odile: Thanks, Melanie. {SAID}"
    made.questions[0].relevant, made.questions[0].missed = [], ["D1:1"]
    assert opened(visit(run_page(made), "#open=c0-billing-q000")).locator("mark").count() == 0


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
    assert len(html) < 10_000_000
    assert html.decode().count(f"has it all] {SAID}") == 5


def test_right_to_left_text_tabs_and_line_ends_are_shown_as_written(visit):
    hebrew = "Dana: קניתי אתמול iPhone בחנות החדשה"
    made = with_memories((f"{hebrew}\r\nplain\ttext", []), answer="a\tb\r\nc")
    made.questions[
        0
    ].question = "Christopher Montgomery \u0623\u064a\u0646 \u064a\u0639\u0645\u0644 Microsoft"
    made.questions[0].gold = "\u0645\u0631\u062d\u0628\u0627 is how one says hello"
    page = visit(run_page(made), "#open=c0-billing-q000")
    page.emulate_media(color_scheme="dark")
    assert opened(page).locator(".asked").get_attribute("dir") == "rtl"
    assert opened(page).locator(".line").first.get_attribute("dir") == "ltr"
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
    warned = {"notes": [Note.warning("it is cut", "it read little. Raise num_ctx.")]}
    return comparison_page(
        ranking(
            report("small", range(40), context=294, cost=0.02, **warned),
            report("middle", range(41), context=1464, cost=0.3),
            report("whole", range(80), context=100_000, cost=9.0),
        )
    )


def column(page, place):
    return page.locator(f"#ranking tbody tr > :nth-child({place})").all_inner_texts()


def test_the_ranking_sorts_and_marks_its_best_cells(visit, three):
    page = visit(three)
    assert page.inner_text("#claim") == "whole leads middle by 39.0 points."
    assert column(page, 2) == ["whole", "middle", "small it is cut"]
    assert page.locator(".best").all_inner_texts() == ["80.0%", "$0.0200", *["294"] * 3]
    assert "small: it read little." in page.inner_text("#caveats")
    assert "Raise num_ctx." in page.text_content("#details")
    for first in ("294", "100,000"):
        page.get_by_role("button", name="median chars").click()
        assert column(page, 6)[0] == first


def test_each_row_says_how_many_questions_it_rests_on(visit):
    def stop_early(number, entry):
        entry.correct = entry.correct if number < 9 else None

    sample = report("sample", range(30), count=50, subset="sample: 50 of 100 questions")
    runs = report("whole", range(40)), sample, report("cut", range(100), change=stop_early)
    page = visit(comparison_page(ranking(*runs)))
    assert column(page, 2) == ["whole", "sample sample", "cut incomplete"]
    assert (column(page, 5), page.inner_text(".best")) == (["50", "50", "9"], "80.0%")


def test_a_judge_without_a_price_leaves_the_known_cost(visit):
    runs = report("a", range(80), cost=2.0), report("b", range(80), cost=0.5)
    for run in runs:
        run.usage["judge"] = Usage(
            calls=1, cached_calls=0, input_tokens=9, output_tokens=1, cost=None
        )
    page = visit(comparison_page(ranking(*runs)))
    assert column(page, 5) == ["$2.00+", "$0.50+"]
    assert page.text_content("#details").count("$2.00+") == 2
    assert "leaves out the judge calls, which have no known price" in page.inner_text("#caveats")
    assert "against cost" in page.inner_text("figcaption")


def test_a_plot_needs_amounts_that_differ_and_names_what_differs(visit):
    stem = "my_project.memory:VectorStore chunk_size={} reranker=cross-encoder-large"
    sizes = {128: 900, 256: 900, 512: 4000}
    runs = (report(stem.format(n), range(n // 9), context=c, cost=0) for n, c in sizes.items())
    page = visit(comparison_page(ranking(*runs)))
    assert page.locator("figcaption").all_inner_texts() == ["Accuracy against context"]
    assert page.locator("svg .name").all_text_contents() == [f"…size={n}…" for n in (512, 256, 128)]
    assert len({dot.get_attribute("cx") for dot in page.locator("circle").all()}) == 2
    for a, b in combinations([name.bounding_box() for name in page.locator(".name").all()], 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(a[p] + a[size] <= b[p] or b[p] + b[size] <= a[p] for p, size in sides)


def test_two_chosen_systems_are_compared_on_the_rankings_metric_alone(visit):
    def missing(category, **more):
        return make_report(lambda q: () if q.category == category else evidence(q), **more)

    runs = missing("temporal", run="a"), missing("open_domain", run="b", score=lambda q: 0)
    page = visit(
        comparison_page(ranking(*runs, missing("single_hop", run="c"))), "#first=a&second=b"
    )
    for control, value in (("#cause", "evidence not retrieved"), ("#answers", "disagree")):
        page.select_option(control, value)
        assert shown(page) == 14 + 7
        page.select_option(control, "")
    page.click("#questions summary")
    assert opened(page).locator("h3").all_inner_texts() == ["misseda", "foundb"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a_printed_comparison_has_every_column_and_each_title_with_its_plot(visit):
    def spread_out(number, entry):
        entry.category = f"a_long_name_of_a_category_{number % 10}"
        entry.f1 = 0.987 if number % 10 == 9 else 0.5

    runs = (
        report(f"s{n}", range(n), context=n, cost=n, change=spread_out) for n in range(9, 99, 9)
    )
    pdf = visit(comparison_page(ranking(*runs))).pdf(format="A4")
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True).stdout.decode()
    assert len(re.findall(r"\b98\.7\b", text)) >= 10  # The last column of F1 by category.
    [sheet] = [sheet for sheet in text.split("\f") if "Accuracy against cost" in sheet]
    assert "US dollars a run" in sheet
    assert "Question 7?" not in text


def test_any_two_systems_disagreements_open_readably_on_a_phone(visit, three):
    page = visit(three, **PHONE)
    page.get_by_text("See where the systems disagree").click()
    page.wait_for_selector("#shown:has-text('39 of 100')")
    page.select_option("#first", "middle")
    page.select_option("#second", "small")
    assert shown(page) == 1
    page.get_by_text("Question 40?").click()
    middle, small = opened(page).locator("article").all()
    assert "cause of small" in small.inner_text()
    assert "cause of" not in middle.inner_text()
    small.locator("summary").click()
    assert small.locator("ol").inner_text().strip().startswith("small...")
    assert small.locator("dd").first.bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_link_lists_the_questions_that_its_sentence_counts(visit, repeats):
    def losing(name, *categories):
        return make_report(lambda q: () if q.category in categories else evidence(q), run=name)

    best = System("a&b", [losing("a", "adversarial"), losing("a", "multi_hop")][:repeats])
    rest = [System(c, [losing(c, "temporal", c)] * repeats) for c in ("open_domain", "single_hop")]
    page = visit(comparison_page(rank([*rest, best])))
    counts = re.search(r"on (\d+) of .* worse on (\d+)", page.inner_text("#claim + p")).groups()
    follow(page, page.get_by_text("See where the systems disagree"))
    assert shown(page) == sum(map(int, counts)) > 0
    equal = visit(comparison_page(ranking(losing("a", "adversarial"), losing("b"))))
    assert equal.get_by_text("See where").count() == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_signs_stand_under_their_names_in_the_chosen_order(visit, width):
    names = [f"bm25 window={n} k=20" for n in range(4)]
    runs = (report(name, range(20 * n)) for n, name in enumerate(names))
    page = visit(comparison_page(ranking(*runs)), width=width)
    for chosen, marks in ((names[::-1], "✓✓✓✗"), ([names[0], names[2]], "✗✓")):
        for picker, name in zip(("#first", "#second"), chosen, strict=False):
            page.select_option(picker, name if len(chosen) == 2 else "")
            assert page.locator(picker).bounding_box()["width"] > 170
        heads, signs = page.locator("#names .sign"), page.locator("details:first-child .sign")
        assert (heads.all_inner_texts(), "".join(signs.all_inner_texts())) == (chosen, marks)
        for head, sign in zip(heads.all(), signs.all(), strict=True):
            assert head.bounding_box()["x"] == pytest.approx(sign.bounding_box()["x"], abs=2)


def test_a_phone_shows_how_far_each_systems_searches_overrun_without_a_swipe(visit):
    def overrun(number, entry):
        entry.memories = [0] * (3 if number == 0 else 2 if number < 20 else 1)

    runs = (report(n, range(80), context=2900, cost=2.0, change=overrun) for n in "ab")
    page = visit(comparison_page(ranking(*runs)), **PHONE)
    for name, size in {"median": "2,900", "p95": "5,800", "max": "8,700"}.items():
        cell = page.locator(f"td[data-name='{name} chars']").first
        assert (cell.inner_text().strip(), fits(page, cell)) == (size, True)
    assert page.locator("#ranking").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_historys_first_line_leads_to_its_questions(browser, tmp_path):
    for day, right in enumerate((80, 81, 60), 1):
        made = report(f"day{day}", range(right), date=f"2025-01-0{day}T12:00:00Z")
        (tmp_path / made.run).mkdir()
        (tmp_path / made.run / "report.json").write_text(made.model_dump_json())
    assert main(["history", f"--report-dir={tmp_path}"]) == 0
    with browser.new_page() as page:
        page.goto((tmp_path / "history.html").as_uri())
        assert page.inner_text("#claim").startswith("Accuracy fell 21.0 points in day3: 21 ")
        assert page.locator("svg .bad").count() == 1
        follow(page, page.get_by_text("See which questions changed"))
        assert shown(page) == 21
        assert page.locator("#names .sign").all_inner_texts() == ["before", "after"]


def test_only_equal_questions_are_joined(visit):
    def reword(number, entry):
        entry.question = "Another?" if number == 3 else entry.question

    html = comparison_page(ranking(report("old", range(50)), report("new", (), change=reword)))
    page = visit(html, "#open=c3-shipping-q003~2")
    assert shown(page) == 101
    assert "new says 3" in opened(page).inner_text()
    assert "old says" not in opened(page).inner_text()
