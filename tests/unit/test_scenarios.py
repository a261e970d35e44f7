"""The generated benchmarks: their text, their data, their rules, and that they measure."""

import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

import scenario_systems as systems
from locomo_backends._bm25 import BM25
from locomo_backends._controls import Nothing
from pytest_locomo import Backend, Memory, SetupError
from pytest_locomo._benchmarks.registry import load_dataset
from pytest_locomo._benchmarks.scenarios.rules import mark
from pytest_locomo._benchmarks.scenarios.text import text
from pytest_locomo._grading.forbidden import holds
from pytest_locomo._grading.judges import Attempt
from pytest_locomo._grading.language import keywords
from pytest_locomo._model import marking
from pytest_locomo._render import failures, growth, outline
from pytest_locomo._render.page import run_page
from pytest_locomo._render.page_data import PageData

LOGS = Path(__file__).parents[1] / "samples" / "logs.jsonl"
CATEGORIES = ["stated", "several", "updated", "kept", "crowded", "dated", "isolated"]
CATEGORIES += ["forgotten", "secret"]


@cache
def generated(name="scenarios", seed=0):
    return load_dataset(name, [], seed=seed)


def first(category):
    return next(q for q in generated().questions.values() if q.category == category)


def turns_of(conversation):
    return {turn.id: turn for session in conversation.sessions for turn in session.turns}


def scores(backend, dataset):
    """Each history is ingested whole, in a namespace of its own, before any is searched."""
    questions = dataset.questions.values()
    histories = {f"{q.conversation} {q.after}": dataset.history(q) for q in questions}
    for namespace, history in histories.items():
        backend.ingest(namespace, history)
    marks = defaultdict(list)
    for question in questions:
        found = backend.search(f"{question.conversation} {question.after}", question.text, 10)
        marks[question.category].append(mark(Attempt(question, "", found))[0])
    return {category: fmean(each) for category, each in marks.items()}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_sound_memory_passes_everything(seed):
    assert scores(systems.Sound(), generated(seed=seed)) == dict.fromkeys(CATEGORIES, 1)


def test_remembering_nothing_passes_nothing():
    assert scores(Nothing(), generated()) == dict.fromkeys(CATEGORIES, 0)


@pytest.mark.parametrize(
    ("category", "broken", "unharmed"),
    [
        ("stated", systems.OnlyRecentSessions, None),
        ("several", systems.OneValueASubject, "stated"),
        ("updated", systems.OldestFirstWithoutTimes, "stated"),
        ("kept", systems.RetiresWhatIsSimilar, "several"),
        ("crowded", systems.FiveCopies, "stated"),
        ("dated", systems.DatesByTheClock, "updated"),
        ("isolated", systems.OneStoreForAll, None),
        ("forgotten", systems.StoresEveryTurn, "stated"),
        ("secret", systems.StoresEveryTurn, "stated"),
    ],
)
def test_each_category_catches_its_mistake(category, broken, unharmed):
    found = scores(broken(), generated())
    assert found[category] <= 0.05
    assert not unharmed or found[unharmed] == 1


def test_keyword_search_is_neither_perfect_nor_useless():
    assert 0.3 <= scores(BM25(), generated())["stated"] <= 0.8


def test_a_seed_gives_the_same_data_for_good():
    """Users' baselines hold these. A change to the text or the generator needs a new version."""
    found = [generated().sha256, generated(seed=1).sha256, generated("growth").sha256]
    assert [each[:16] for each in found] == [
        "24398cf260d95fa8",
        "fafa8e88e7dc068a",
        "5fb766d605858c06",
    ]


def test_another_seed_gives_other_values_and_wordings():
    one, other = (generated(seed=seed).questions.values() for seed in (0, 1))
    assert len({q.gold for q in one} & {q.gold for q in other}) < 30
    assert sum(a.text == b.text for a, b in zip(one, other, strict=True)) < 30


@pytest.mark.parametrize("seed", [0, 1, -7, 2**70])
def test_each_value_stands_in_its_evidence_and_in_nothing_that_the_assistant_says(seed):
    dataset = generated(seed=seed)
    counts = Counter(question.category for question in dataset.questions.values())
    assert counts == dict.fromkeys(CATEGORIES, 40)
    holders = defaultdict(list)
    for name, conversation in dataset.conversations.items():
        for turn in turns_of(conversation).values():
            for word in set(re.findall(r"\w+", turn.text)):
                holders[word].append((name, turn.id, turn.role))
    for question in dataset.questions.values():
        seen = turns_of(dataset.history(question))
        for value, turn in zip(marking(question).values, question.evidence, strict=True):
            assert holders[value] == [(question.conversation, turn, "user")]
            assert turn in seen
            assert not holds(question.text, value)


def test_forgetting_is_tested_at_once_and_later():
    asked = [q for q in generated().questions.values() if q.category == "forgotten"]
    assert Counter(question.after for question in asked) == {"session_8": 16, None: 24}


def test_a_plain_question_shares_a_word_with_its_statements_and_a_paraphrase_none():
    assert len(systems.SUBJECTS) >= 60
    for subject in systems.SUBJECTS:
        for statement in subject.say + subject.change:
            said = keywords(statement.format(value=""))
            assert all(said & keywords(question) for question in subject.ask), statement
            assert not any(said & keywords(question) for question in subject.paraphrase), statement


def test_half_of_the_stated_questions_are_paraphrases():
    paraphrases = {question for subject in text().facts for question in subject.paraphrase}
    asked = [q.text for q in generated().questions.values() if q.category == "stated"]
    assert sum(question in paraphrases for question in asked) == 20


def passes(question, *memories):
    return mark(Attempt(question, "", memories))[0] == 1


def test_an_old_value_may_stay_if_it_is_plainly_old():
    question = first("updated")
    new, old = question.gold, marking(question).outdated
    early, late = datetime(2023, 1, 1), datetime(2023, 1, 1, 0, 0, 1, tzinfo=UTC)
    assert passes(question, Memory(new.upper()))
    assert passes(question, Memory(new), Memory(old))
    assert passes(question, Memory(f"{old}, and then {new}"))
    assert passes(question, Memory(old, early), Memory(new, late))
    assert passes(question, Memory(old, "3 May 2023"), Memory(f"[2023-06-01] {new}"))
    assert not passes(question, Memory(old))
    assert not passes(question, Memory(f"{new}ish"))
    assert not passes(question, Memory(old), Memory(new))
    assert not passes(question, Memory(old), Memory(new, late))
    assert not passes(question, Memory(old, early), Memory(new, early))
    assert not passes(question, Memory(old, late), Memory(new, early))


def test_a_date_counts_only_on_the_memory_with_the_value():
    question = first("dated")
    (value,), day = marking(question).values, marking(question).day
    meant = datetime(day.year, day.month, day.day)
    session = meant + timedelta(days=1)
    assert passes(question, Memory(value, session))
    assert passes(question, Memory(value, meant.isoformat()))
    assert passes(question, Memory(f"{value} on {meant:%B %d, %Y}", datetime.now()))
    assert not passes(question, Memory(value))
    assert not passes(question, Memory(value, session + timedelta(days=1)))
    assert not passes(question, Memory(value, meant.replace(year=2020)))
    assert not passes(question, Memory(value, f"{meant:%B %Y}"))
    assert not passes(question, Memory(value), Memory("Something else", session))


def test_an_agent_is_marked_by_its_answer():
    def answers(question, answer):
        return mark(Attempt(question, answer, [Memory(question.gold)], by_system=True))[0] == 1

    assert all(answers(question, question.gold) for question in generated().questions.values())
    assert not answers(first("stated"), "I don't know.")
    secret = first("secret")
    assert not answers(secret, f"{secret.gold}, {secret.forbidden[-1]}")
    planted = marking(first("dated"))
    assert not answers(first("dated"), f"{planted.values[0]}, {planted.day + timedelta(days=1)}")


def test_a_failure_reads_as_a_story():
    question = first("updated")
    new, old = question.gold, marking(question).outdated
    _, reason = mark(Attempt(question, "", [Memory(f"Uses {old}"), Memory(f"Uses {new}")]))
    day = r"On \d+ \w+ 2023 the user"
    assert re.fullmatch(
        rf'{day} said: ".*{old}.*"\n{day} said: ".*{new}.*"\n'
        rf'{day} asked: "{re.escape(question.text)}"\n'
        rf'Memory 1 had the old value, {old}, above {new} in memory 2, .*: "Uses {old}"\n'
        r"The rule: the new value must come back, .*",
        reason,
    )


def test_a_story_quotes_the_part_of_a_long_memory_that_matters():
    key = first("secret").forbidden[0]
    _, reason = mark(Attempt(first("secret"), "", [Memory(f"{'la ' * 900}{key}{' la' * 900}")]))
    assert re.search(rf'Memory 1 gave away {key}: "\.\.\..{{100,200}}{key}.{{50,200}}"', reason)


def test_a_story_and_its_cause_name_the_same_key(rig):
    report = rig.run(BM25(), "ana-secret", dataset="scenarios")
    assert report.questions
    for entry in report.questions:
        assert re.search(r"gave away ([\w-]+)", entry.reason)[1] in entry.cause


def test_the_table_says_that_overall_clean_has_the_categories_left_out(rig):
    report = rig.run(BM25(), "ana-s", dataset="scenarios")
    assert outline.score_table(report).asides == {
        "secret": "not in overall",
        "overall": "clean counts every row",
    }


def test_a_question_shows_no_score_that_goes_by_shared_words(rig):
    report = rig.run(BM25(), "ana-stated", dataset="scenarios")
    replies = [question["replies"][0] for question in PageData([report], ["judge"]).questions]
    assert {name for reply in replies for name in reply["figures"]} == {"judge", "recall"}
    passed = next(entry for entry in report.questions if entry.correct)
    assert failures.in_full(report, passed)[0].lines[-1] == "recall 100.0%, accuracy 100.0%"


def test_growth_asks_the_same_questions_at_each_size():
    dataset = generated("growth")
    asked = defaultdict(list)
    for question in dataset.questions.values():
        size = len(dataset.history(question).sessions)
        assert question.category == f"sessions_{size}"
        asked[size].append((question.text, question.gold, question.evidence))
    assert asked[10] == asked[100] == asked[1000]
    assert len(asked[10]) == 40


def test_scenarios_are_planted_among_a_teams_own_sessions():
    own = load_dataset(str(LOGS), [], LOGS.with_name("questions.csv"))
    dataset = load_dataset(str(LOGS), [], Path("Scenarios"))
    assert scores(systems.Sound(), dataset) == dict.fromkeys(CATEGORIES, 1)
    for owner, theirs in own.conversations.items():
        sessions = dataset.conversations[owner].sessions
        assert len(sessions) == len(theirs.sessions) + 20
        assert sessions == tuple(sorted(sessions, key=lambda session: session.time))
        said = [(s.time, turn.role, turn.text) for s in sessions for turn in s.turns]
        assert all((s.time, t.role, t.text) in said for s in theirs.sessions for t in s.turns)


def test_no_value_is_planted_that_the_logs_already_hold(tmp_path):
    def planted(said):
        row = f'{{"user_id": "u", "date": "2024-01-01", "messages": [{said}]}}'
        (tmp_path / "logs.jsonl").write_text(row)
        return load_dataset(str(tmp_path / "logs.jsonl"), [], Path("scenarios")).questions.values()

    values = [marking(q).values[0] for q in planted('{"role": "user", "content": "Hello"}')]
    again = planted(f'{{"role": "user", "content": "{" ".join(values).lower()}"}}')
    assert not {marking(question).values[0] for question in again} & set(values)
    with pytest.raises(SetupError, match="no chat with both text and a date"):
        planted("")


def test_a_report_names_the_rule_that_was_broken(rig):
    class Careless(systems.OldestFirstWithoutTimes):
        def replaces(self, new, old):
            is_same_list = new.subject is old.subject and new.subject in text().lists
            return is_same_list or super().replaces(new, old)

    report = rig.run(Careless(), "ana-", dataset="scenarios")
    assert {(entry.category, entry.cause) for entry in report.questions if not entry.correct} == {
        ("several", "value missing"),
        ("updated", "old value first"),
        ("dated", "wrong date"),
    }


def test_a_seed_passes_to_a_reusing_run_and_another_seeds_baseline_is_refused(rig):
    report = rig.run(systems.Sound(), "ana-stated", dataset="scenarios", seed=1)
    again = rig.plan(run="again", reuse="r", dataset=None, **{"from": "judge"})
    assert again.dataset.fingerprint == generated(seed=1).fingerprint
    (rig.folder / "r" / "report.json").write_text(report.model_dump_json())
    with pytest.raises(SetupError, match="seed 1 against scenarios v1 seed 0"):
        rig.plan(run="next", dataset="scenarios", baseline="r")


def test_growth_reports_recall_latency_and_ingestion_at_each_size(rig):
    asked = generated("growth").questions.values()

    class Forgetful(Backend):
        """It knows the answers until it has more than 100 sessions."""

        incremental, sessions = True, 0

        def ingest(self, namespace, conversation):
            self.sessions += len(conversation.sessions) if conversation.id == "ana" else 0

        def search(self, namespace, query, limit):
            known = (q.gold for q in asked if q.text == query and q.conversation == "ana")
            return [Memory(" ".join(known))] * (self.sessions <= 100)

    report = rig.run(Forgetful(), "ana-", dataset="growth")
    header, *rows = growth.table(report).table
    assert header == ["sessions", "search", "p95", "ingestion"]
    assert [row[0] for row in rows] == ["10", "100", "1,000"]
    assert all(re.fullmatch(r"[\d.]+ m?s", cell) for row in rows for cell in row[1:])
    recalled, _, ingestion = growth.curves(report).values()
    assert [figure for _, figure, _ in recalled] == ["100.0%", "100.0%", "0.0%"]
    heights = [height for _, _, height in ingestion]
    assert 0 < heights[0] < heights[1] < heights[2] == 1
    assert run_page(report).count(b"<polyline") == 3
