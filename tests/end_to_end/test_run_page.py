"""One run's page in a browser: what its figures are called, and the questions behind them."""

import pytest
from test_pages import PHONE, browser, follow, opened, shown, visit, with_memories  # noqa: F401

from invented import report
from pytest_locomo._model import Exposure
from pytest_locomo._render.page import run_page
from reports import QUESTIONS, against, evidence, make_report

# ruff: noqa: F811  (The fixture "visit" is imported.)


def test_a_leak_comes_first_and_leads_to_its_memory_and_owner(visit):
    made = with_memories(("Odile: Hello", []), ("My dentist is Dr Kelmantor.", []))
    for entry in made.questions:
        entry.leaks = []
    made.questions[0].leaks = [Exposure(1, "Kelmantor", "Dr Kelmantor.", "eli", "3 March 2023")]
    made.add_up()
    page = visit(run_page(made))
    assert page.inner_text("#leak").startswith("Leak: 1 of 20 searches")
    assert page.locator("#leak").bounding_box()["y"] < page.locator("#headline").bounding_box()["y"]
    follow(page, page.get_by_text("See every leak"))
    page.fill("#search", "kelmantor")
    assert shown(page) == 1
    page.click("#questions summary")
    assert opened(page).locator("ol li").nth(1).inner_text().startswith("leak from eli, 3 March")


def test_part_marks_are_called_a_mean_mark_and_can_be_listed(visit):
    def mark(number, entry):
        entry.score = [1, 0.75, 0.25, 0][number % 4]
        entry.correct, entry.cause = entry.score > 0.5, None if entry.score > 0.5 else "unknown"

    page = visit(run_page(report("r", (), change=mark)))
    assert page.inner_text("#headline") == "50.0% mean mark"
    assert "accuracy" not in page.text_content(".answer")
    for outcome, count in {"correct": 25, "part marks": 50, "fell short": 75}.items():
        page.select_option("#outcome", outcome)
        assert shown(page) == count


@pytest.mark.parametrize(
    ("right", "chance", "longest"),
    [
        (28, "does not beat", "does not beat"),
        (52, "beats", "does not beat"),
        (70, "beats", "beats"),
    ],
)
def test_a_choice_is_set_against_guessing_and_shows_its_options(visit, right, chance, longest):
    def choose(number, entry):
        entry.options = ["(a) Tea", "(b) Coffee", "(c) Milk", "(d) Water"]
        entry.gold, entry.longest_option = "(b) Coffee", float(number < 50)

    page = visit(run_page(report("r", range(right), change=choose)), "#open=c0-billing-q000")
    said = f"It {chance} chance (25.0%), and {longest} always choosing the longest option (50.0%)."
    assert said in page.inner_text(".answer")
    options = [" ".join(text.split()) for text in opened(page).locator("ul li").all_inner_texts()]
    assert options == ["(a) Tea", "gold answer (b) Coffee", "(c) Milk", "(d) Water"]


def test_a_row_that_opens_more_than_its_count_says_why(visit):
    made = make_report()
    next(entry for entry in made.questions if entry.category == "temporal").recall = None
    page = visit(run_page(made))
    follow(page, row := page.locator("#scores tr", has_text="temporal"))
    assert (row.locator("td").first.inner_text(), shown(page)) == ("13", 14)
    assert "including 1 that the scores leave out" in page.inner_text("#shown")


def test_see_which_opens_the_categories_that_its_sentence_names(visit):
    def regroup(number, entry):
        entry.category = "abc"[number % 3]

    page = visit(run_page(report("r", range(20, 100), change=regroup)))
    assert page.inner_text("#advice").startswith("Most is lost in a and b.")
    follow(page, page.get_by_text("See which"))
    assert shown(page) == 14


def test_search_finds_a_caption_a_story_and_what_only_a_memory_says(visit):
    made = with_memories(("We saw a heron.", []))
    made.turns["c0"]["D1:1"] += " [image: a brass kettle]"
    made.settings = made.settings.model_copy(update={"judge": "exact"})
    made.questions[7].reason = 'On 3 March the user said: "I bank at Jorvuneth."\nThe rule: ...'
    page = visit(run_page(made))
    for typed in ("kettle", '"bank at Jorvuneth"', "heron"):
        page.fill("#search", typed)
        assert shown(page) == 1, typed


def test_a_question_that_lost_recall_has_its_earlier_figure_and_the_lost_turn(visit):
    question = next(q for q in QUESTIONS if len(q.evidence) == 3)
    before = make_report(lambda q: evidence(q)[:2], run="main")
    now = against(before, make_report(lambda q: evidence(q)[:1]))
    detail = opened(visit(run_page(now), f"#open={question.id}"))
    assert "recall was 66.7%, and is 33.3%" in detail.inner_text()
    [lost] = detail.locator("li", has_text="lost since the baseline").all_inner_texts()
    assert question.evidence[1] in lost


def test_on_a_phone_each_figure_is_whole_and_under_its_heading(visit):
    page = visit(run_page(make_report()), **PHONE)
    page.evaluate("document.querySelectorAll('#details details').forEach(d => d.open = true)")
    assert page.locator(".scroll").evaluate_all("s => s.every(e => e.scrollWidth <= e.clientWidth)")
    cells = page.locator("details", has_text="Retrieval at").locator(".total td")
    headings = cells.evaluate_all("all => all.map(c => getComputedStyle(c, '::before').content)")
    assert headings == [f'"{n}"' for n in ("count", "recall", "hit", "precision", "MRR", "nDCG")]


@pytest.mark.parametrize(
    ("state", "printed", "more"),
    [("#outcome=wrong", 70, False), ("#open=c0-billing-q000", 20, True)],
)
def test_a_printed_list_is_whole_or_says_what_is_left_out(visit, state, printed, more):
    page = visit(run_page(report("r", range(30))), state)
    page.pdf()
    page.emulate_media(media="print")
    text = page.inner_text("#list")
    assert (text.count("Question "), "80 more are not printed" in text) == (printed, more)
