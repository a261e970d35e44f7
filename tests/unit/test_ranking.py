"""The order of systems, their ties, and the table that says so."""

import csv
import io
import re
import shutil
import subprocess
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from invented import ranking, report
from pytest_locomo._analysis.ranking import System, rank, shared_ranks, tie_letters
from pytest_locomo._analysis.report import BenchmarkFacts, Usage
from pytest_locomo._errors import SetupError
from pytest_locomo._model import Exposure
from pytest_locomo._render import ranking_writers as writers
from pytest_locomo._render import terminal
from pytest_locomo._render.figures import short_names
from pytest_locomo._render.plot import Dot, Plot
from pytest_locomo._render.ranking_table import RankingTable
from pytest_locomo._render.ranking_text import claim, notes, reservations
from reports import make_report

AWKWARD = ["=1+1|x", r"[a](b) <i>$5 & 10%_#^~{}\input", "*@all` -- \x1b[2J"]


def verdict(ranked):
    return " ".join([claim(ranked), *reservations(ranked)])


def lines(ranked):
    return [text for text, _ in terminal.render(writers.to_terminal(ranked, detailed=True))]


def rows(ranked):
    return list(csv.DictReader(io.StringIO(writers.to_csv(ranked).removeprefix("\ufeff"))))


def test_systems_are_ordered_by_name_with_ties_grouped():
    ranked = ranking(report("low", range(20)), report("top", range(80)), report("near", range(78)))
    found = [(s.system.name, s.rank, s.groups) for s in ranked.standings]
    assert found == [("top", 1, "a"), ("near", 1, "a"), ("low", 3, "b")]
    assert verdict(ranked) == "top and near tie for first."


def test_a_lead_that_holds_for_one_pair_may_be_chance_among_many():
    a, b = report("a", range(57)), report("b", range(50))
    assert verdict(ranking(a, b)) == "a leads b by 7.0 points."
    crowd = ranking(a, b, *(report(f"like b {n}", range(50)) for n in range(4)))
    assert verdict(crowd) == "a, b, like b 0 and 3 more tie."


@given(st.sets(st.sampled_from(list(combinations("ABCDEF", 2)))))
def test_letters_are_shared_exactly_by_ties_and_ranks_only_by_ties(tied):
    ties = {n: {n} | {o for pair in tied if n in pair for o in pair} for n in "ABCDEF"}
    letters, ranks = tie_letters("ABCDEF", ties), shared_ranks("ABCDEF", ties)
    assert all(letters.values())
    for a, b in combinations("ABCDEF", 2):
        assert bool({*letters[a]} & {*letters[b]}) == ((a, b) in tied)
        assert ranks[a] < ranks[b] or (a, b) in tied


def test_repeats_give_a_mean_and_a_spread_but_no_more_questions():
    varied = System("varied", [report("v", range(right)) for right in (50, 54, 58)])
    steady = System("steady", [report("s", range(55))] * 3)
    ranked = rank([varied, steady])
    assert (varied.score("judge").mean, varied.score("judge").spread) == pytest.approx((0.54, 0.04))
    assert ranked.comparisons[0].count == 100
    assert ranked.comparisons[0].difference == pytest.approx(-0.01)
    assert "54.0 ±4.0" in "\n".join(lines(ranked))
    assert float(rows(ranked)[1]["judge_sd"]) == pytest.approx(0.04)


def test_a_control_takes_no_rank():
    ceiling = report("oracle", range(100), settings={"control": True})
    ranked = ranking(ceiling, report("a", range(60)), report("b", range(10)))
    assert [standing.rank for standing in ranked.standings] == [None, 1, 2]
    assert claim(ranked) == "a leads b by 50.0 points."
    assert re.search(r"oracle[^a]* \(control\)", " ".join(lines(ranked)))


def fail_some(number, entry):
    if number >= 97:
        entry.correct, entry.error = None, "boom"


def test_crashing_on_the_hard_questions_earns_no_rank():
    def crash(number, entry):
        if number >= 60:
            entry.correct, entry.error = None, "boom"

    crashing = report("crashing", range(60), change=crash)
    ranked = ranking(crashing, report("whole", range(70)))
    assert [(s.system.name, s.rank) for s in ranked.standings] == [("whole", 1), ("crashing", None)]
    assert verdict(ranked).startswith("whole and crashing tie. crashing: INCOMPLETE")
    alone = ranking(report("floor", (), settings={"control": True}), crashing)
    assert [standing.rank for standing in alone.standings] == [None, None]
    assert "crashing leads floor (a control) by" in verdict(alone)


def test_a_question_that_was_only_searched_is_not_among_those_that_the_score_rests_on():
    def interrupt(number, entry):
        entry.recall = 1
        if number >= 70:
            entry.correct = None

    stopped = report("stopped", range(50), change=interrupt)
    ranked = rank([System("stopped", [stopped])], ["recall"])
    assert RankingTable(ranked).title == "LoCoMo, 70 questions: 1 system by recall"


def test_part_marks_are_not_called_accuracy():
    def half(number, entry):
        entry.score = 0.5

    assert (
        "accuracy" not in writers.to_markdown(ranking(report("a", range(99), change=half))).lower()
    )


def leak_once(number, entry):
    entry.leaks = [] if number else [Exposure(memory=0, owner="eli", day="", text="", quote="")]


def find_nothing(number, entry):
    entry.memories = [] if number % 4 == 0 else [0]


@pytest.mark.parametrize(
    ("oddity", "caveat"),
    [
        ({"change": fail_some}, "b: INCOMPLETE, with 97 of 100 graded and 3 errors"),
        ({"change": leak_once}, "b: another user's data came back in 1 question"),
        ({"change": find_nothing}, "b: 25 of 100 searches came back empty"),
        ({"settings": {"answerer": "agent"}}, "b: an agent that answered by itself"),
        ({"mixed": ["its code changed"]}, "b: MIXED"),
        ({"count": 60, "subset": "sample: 60 of 100 questions"}, "b: sample of 60 of 100"),
        ({"count": 60}, "questions differ"),
        ({"notes": ["Warning: it read little. Raise num_ctx."]}, "b: it read little."),
    ],
)
def test_a_caveat_stands_below_the_claim_in_every_format(oddity, caveat):
    ranked = ranking(report("a", range(80)), report("b", range(20), **oddity))
    assert caveat in verdict(ranked)
    assert claim(ranked).startswith("a leads b by")
    assert "*" not in "".join(lines(ranked))
    for render in writers.FORMATS.values():
        assert caveat.removeprefix("b: ").rstrip(".") in render(ranked)


def test_a_system_without_a_score_is_named_in_every_format():
    ranked = rank([System("a", [report("a", range(80))])], absent={"b": "No key. Set one."})
    assert verdict(ranked).endswith("b is missing: No key.")
    assert all("b is missing" in render(ranked) for render in writers.FORMATS.values())


def test_rank_figures_and_verdict_all_go_by_the_shared_questions():
    whole = report("whole", range(50), cost=2.0)
    ranked = ranking(report("slice", range(30), count=50, cost=1.0), whole)
    found = [(r["system"], r["rank"], float(r["judge"]), r["cost_usd"]) for r in rows(ranked)]
    assert found == [("whole", "1", 1, ""), ("slice", "2", 0.6, "1.0")]
    assert float(rows(ranked)[0]["judge_low"]) > 0.9
    assert "whole leads slice by 40.0 points." in verdict(ranked)
    assert "the 50 that they share" in verdict(ranked)


@pytest.mark.parametrize(
    ("odd", "word"),
    [
        ({"count": 5}, "fewer questions"),
        ({"count": 0}, "fewer questions"),
        ({"settings": {"dataset_fingerprint": "other"}}, "other dataset"),
        ({"settings": {"judge": "strict"}}, "other judge"),
    ],
)
def test_a_run_on_other_terms_has_no_rank_and_changes_nothing_for_the_rest(odd, word):
    two = report("a", range(57), cost=3.0), report("b", range(50), cost=3.0)
    ranked = ranking(report("odd", range(100), cost=0.1, **odd), *two)
    assert [(s.system.name, s.rank) for s in ranked.standings] == [
        ("a", 1),
        ("b", 2),
        ("odd", None),
    ]
    assert ranked.comparisons == ranking(*two).comparisons
    assert verdict(ranked).startswith("a leads b by 7.0 points.")
    assert f"({word})" in "".join(lines(ranked))
    assert rows(ranked)[2]["cost_usd"] == ("0.1" if word == "other judge" else "")


def test_whole_controls_do_not_keep_samples_from_their_ranks():
    controls = [report(name, (), settings={"control": True}) for name in ("none", "oracle")]
    ranked = ranking(*controls, report("a", range(40), count=40), report("b", (), count=40))
    assert claim(ranked) == "a leads b by 100.0 points."


@pytest.mark.parametrize(
    "other",
    [{"judge": "strict"}, {"judge_model": "m"}, {"judge_prompt": "2"}, {"judge_params": {"a": 1}}],
)
def test_there_are_no_ranks_across_judges_and_the_shared_metric_is_named(other):
    runs = report("a", range(20)), report("b", range(80), settings=other)
    ranked = ranking(*runs)
    assert [(s.system.name, s.rank) for s in ranked.standings] == [("a", None), ("b", None)]
    assert not ranked.comparisons
    assert verdict(ranked).startswith("There are no ranks")
    assert all(
        "--metric f1" in render(ranked).replace("{}", "") for render in writers.FORMATS.values()
    )
    on_f1 = ranking(*runs, metrics=["f1", "judge"])
    assert (claim(on_f1), on_f1.metrics) == ("a and b tie.", ["f1"])


def test_mixed_results_earn_no_rank():
    ranked = ranking(report("a", range(20)), report("b", range(80), mixed=["its code changed"]))
    assert [(s.system.name, s.rank) for s in ranked.standings] == [("a", 1), ("b", None)]


def test_systems_with_no_question_in_common_are_refused():
    first, last = report("first", (), count=50), report("last", ())
    del last.questions[:50]
    with pytest.raises(SetupError, match="first and last have no graded question in common"):
        ranking(first, last)


def test_the_context_of_an_agent_that_hides_some_is_not_shown():
    shy = report("shy", (), change=find_nothing, settings={"answerer": "agent"})
    assert rows(ranking(shy))[0]["context_characters"] == ""


def test_recall_that_is_bought_with_text_is_named():
    def made(name, context):
        def recall(_, entry):
            entry.recall = context / 1000

        return report(name, (), context=context, change=recall)

    ranked = ranking(made("lean", 100), made("all", 1000), metrics=["recall"])
    assert "It returns 10 times as much text, which recall rewards." in verdict(ranked)


def test_coverage_crowns_no_vendor():
    def made(backend, coverage):
        def cover(_, entry):
            entry.coverage = coverage

        return report(f"{backend}{coverage}", (), change=cover, settings={"backend": backend})

    assert "suits one" not in verdict(ranking(made("a", 0.9), made("a", 0.1), metrics=["coverage"]))
    assert "suits one" in verdict(ranking(made("a", 0.9), made("b", 0.1), metrics=["coverage"]))


def test_only_differences_that_the_names_do_not_tell_are_listed():
    def printed(*names):
        made = (report(n, (), settings={"top_k": k}) for n, k in zip(names, (1, 10), strict=True))
        return "\n".join(lines(ranking(*made)))

    assert "top k: 1 (k=10) against 10 (b)" in printed("k=10", "b")
    assert "They differ" not in printed("mine k=1", "mine k=10")


def test_runs_with_different_limits_on_context_are_told_apart():
    ranked = ranking(report("a", range(9), settings={"max_context": 3000}), report("b", ()))
    assert "max context: 3000 (a) against none (b)" in "\n".join(lines(ranked))
    assert [row["max_context"] for row in rows(ranked)] == ["3000", ""]


def test_a_tie_does_not_hide_a_sure_difference_in_another_metric():
    mute = make_report(score=lambda question: 0, run="mute")
    said = verdict(ranking(mute, make_report(run="good")))
    assert said.startswith("good and mute tie. On accuracy, good leads mute.")


def test_a_latency_that_the_cache_hid_is_explained():
    def timed(number, entry):
        entry.answer_seconds = 1.0

    assert "--locomo-no-cache" in " ".join(notes(ranking(report("a", (), cost=1))))
    partly_cached = report("a", (), cost=1, change=timed)
    assert "--locomo-no-cache" not in " ".join(notes(ranking(partly_cached)))


def test_cost_is_uncached_and_unknown_is_never_zero():
    old = Usage(calls=1, cached_calls=5, input_tokens=9, output_tokens=1, cost=0.1)
    ranked = ranking(
        report("priced", range(90), cost=2.0),
        report("old", range(60), usage={"answer": old}),
        report("file", range(30), settings={"answerer": "file"}),
    )
    found = [(row["cost_usd"], row["paid_usd"]) for row in rows(ranked)]
    assert found == [("2.0", "0.5"), ("", "0.1"), ("", "")]


def test_the_cheapest_of_the_tied_leaders_is_named_if_every_cost_is_known():
    dear, cheap = report("dear", range(80), cost=9.0), report("cheap", range(79), cost=2.0)
    ranked = ranking(dear, cheap, report("poor", (), cost=0.1))
    assert claim(ranked) == "dear and cheap tie for first. cheap costs 22% as much as dear."
    unknown = report("file", range(80), settings={"answerer": "file"})
    assert "costs" not in claim(ranking(dear, cheap, unknown))


def test_the_known_cost_stands_in_every_table_that_has_costs():
    made = report("a", range(80), cost=2.0)
    made.usage["judge"] = Usage(calls=1, cached_calls=0, input_tokens=9, output_tokens=1, cost=None)
    ranked = ranking(made)
    for render in (writers.to_markdown, writers.to_latex):
        assert (render(ranked).count("$2.00+"), render(ranked).count("$0.50+")) == (2, 1)
    assert (rows(ranked)[0]["cost_usd"], rows(ranked)[0]["known_cost_usd"]) == ("", "2.0")
    assert "leaves out the judge calls" in verdict(ranked)


def test_csv_has_each_score_by_category_as_a_number():
    [row] = rows(ranking(report("a", range(0, 100, 2))))
    expected = {"judge": 0.5, "billing.judge": 1, "shipping.judge": 0, "shipping.f1": 0.5}
    expected |= {"billing.bleu": 0.25, "search_p95_ms": 94.05, "context_characters": 20}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)


def test_the_mean_of_the_categories_is_shown_where_it_is_official():
    facts = BenchmarkFacts(name="longmemeval", title="LongMemEval", task_averaged=True)
    ranked = ranking(report("a", [0, 2], count=3, benchmark=facts))
    assert float(rows(ranked)[0]["task_averaged"]) == 0.5
    assert re.search(r"task-averaged.*\n.*\n.*66.67.*50.00", writers.to_markdown(ranked))


def test_a_published_table_gives_each_categorys_id_and_size():
    made = report("a", ())
    made.categories["shipping"].id = 2
    for render in (writers.to_markdown, writers.to_latex):
        assert "shipping is 2 (50)" in render(ranking(made))


def test_names_are_not_cut_so_short_that_they_look_alike():
    names = [f"results_of_the_{month}_harness.json" for month in ("may", "june")]
    printed = lines(ranking(*(report(name, range(9)) for name in names)))
    assert not any(line.startswith("1. ") for line in printed)


def test_the_search_time_makes_way_for_whole_names():
    names = [f"windows.bm25.k{k}.window-0" for k in (5, 20)]
    printed = lines(ranking(*(report(name, range(9)) for name in names)))
    assert [line.split()[0] for line in printed[4:6]] == names
    assert "search" in lines(ranking(report("a", ()), report("b", ())))[3]


def test_a_table_says_which_variant_of_its_benchmark_it_is():
    facts = BenchmarkFacts(notes=["This variant gives part marks."])
    ranked = ranking(*(report(name, (), benchmark=facts) for name in "ab"))
    assert writers.to_latex(ranked).count("This variant gives part marks.") == 1


def test_many_categories_go_down_the_side_of_a_terminal():
    def spread_out(number, entry):
        entry.category = f"a_long_name_of_a_category_{number % 10}"

    printed = lines(ranking(*(report(name, range(50), change=spread_out) for name in "ab")))
    assert printed.count("Accuracy by category (%)") == 1
    assert "a_long_name_of_a_category_9  50.0  50.0" in printed


def test_a_top_k_that_limits_nothing_is_not_shown():
    everything = report("all", range(9), settings={"selective": False, "top_k": 1})
    assert [row["top_k"] for row in rows(ranking(everything, report("b", ())))] == ["", "10"]


def test_eight_systems_fit_a_screen_and_stay_apart_however_long_their_names():
    names = [f"a-long-name-for-a-system-{n}-with-a-long-ending" for n in range(8)]
    printed = lines(ranking(*(report(name, range(10 * n)) for n, name in enumerate(names))))
    assert len(printed) <= 60
    assert max(map(len, printed)) <= 80
    shown = [line.split()[0] for line in printed[5:13]]
    assert shown == [f"…system-{n}…" for n in range(7, -1, -1)]


def test_a_cut_name_keeps_the_option_beside_its_value():
    names = [f"windows.bm25.k5.window-{n}" for n in (0, 2)]
    assert short_names(names, 20) == ["…window-0", "…window-2"]


@given(st.lists(st.text("ab1 -=.", min_size=1, max_size=60), min_size=1, max_size=8, unique=True))
def test_short_names_fit_and_differ(names):
    short = short_names(names, 20)
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 20


@pytest.fixture(scope="module")
def awkward():
    return ranking(*(report(name, range(90 - 30 * n)) for n, name in enumerate(AWKWARD)))


def test_names_stay_text_in_the_terminal_markdown_and_csv(awkward):
    assert "\x1b" not in "".join(lines(awkward))
    assert rows(awkward)[0]["system"] == "'=1+1|x"
    html = MarkdownIt().enable("table").render(writers.to_markdown(awkward))
    assert re.search(r"<code>=1\+1\|x</code></td>\s*<td[^>]*>1</td>", html)
    assert not re.search("<a |<i>|<em>|\x1b", html)


@given(st.text("\\{}$&#^_~%[*a\n"))
def test_latex_gets_no_command_from_text(text):
    known = r"\\text\w+\{\}|\\[#$%&_{}]|\{[\[*]\}"
    assert not re.search(r"[\\{}$&#^_~%\[*\n]", re.sub(known, "", writers.latex_text(text)))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(awkward, tmp_path):
    body = writers.to_latex(awkward)
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1e-4, 294, 300, 1464, 1e5]), st.floats(0.05, 0.95)),
        min_size=1,
        max_size=12,
    )
)
def test_points_keep_their_places_and_no_label_hides_another(figures):
    points = [Dot("n" * 22, "", x, y, (y - 0.05, y + 0.05)) for x, y in [*figures, (7, 0.5)]]
    plot = Plot(points)
    for a, b in combinations(plot.placed, 2):
        assert (a.x == b.x) >= (a.point.amount == b.point.amount)
        assert not a.label.overlaps(b.label)
    for at in plot.placed:
        assert plot.top <= at.y <= plot.bottom
        assert plot.left <= at.label.left <= plot.right - at.label.width
