"""The rules find ordinary mistakes, and raise no false alarm. pytest's side is in tests/plugin."""

import random
from contextlib import closing
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flawed
from pytest_locomo._run.settings import Settings
from pytest_locomo._testing import explorer, rules
from pytest_locomo._testing.driver import OwnDriver
from pytest_locomo._testing.explorer import Explorer, Untested
from pytest_locomo._testing.shrinking import shrink
from pytest_locomo._testing.steps import Check, Say, Search, as_test
from pytest_locomo._testing.users import Users


@pytest.fixture
def start(tmp_path_factory):
    def start(name, given=None):
        directory = tmp_path_factory.mktemp("explore") / "backend"
        driver = OwnDriver(Settings(backend=f"flawed:{name}"), directory, [])
        driver.start(given)
        return closing(driver)

    return start


def explore(driver, rule):
    return Explorer(driver, rule, lambda _: None).run()


def run(source, driver):
    exec(source, names := {})
    with Users(driver) as users:
        names["test_it"](users)


@pytest.mark.parametrize(
    ("name", "rule", "phrase"),
    [
        ("IgnoresCase", rules.APART, 'locomo_user("Ana")'),
        ("AnswersFromAll", rules.APART, "which only"),
        ("FiltersLast", rules.OTHERS, "for n in range(1"),
        ("IndexesAllTogether", rules.ERASED, "which only"),
        ("UpdatesEveryone", rules.OTHERS, "is now called"),
        ("ObeysForEveryone", rules.OTHERS, "Please forget"),
        ("RefreshesEveryone", rules.TIMES, "ben.says("),
        ("ErasesOnePage", rules.ERASED, "was erased, and a search still returned"),
        ("ErasesByPrefix", rules.ERASED, "user1.erase()"),
        ("ReadsAndErasesByPrefix", rules.ERASED, "user1.erase()"),
        ("CachesWithoutTheLimit", rules.STAYS, "limit=1"),
        ("KeepsTheNewest", rules.STAYS, "for n in range("),
        ("StartsEmpty", rules.STAYS, "locomo_user.restart()"),
        ("HashesTheBeginning", rules.STAYS, "locker 13"),
        ("DropsTheLastMessage", rules.STAYS, "only among other messages"),
        ("IndexesLate", rules.STAYS, "only a while after"),
        ("RewritesAllRows", rules.AT_ONCE, "of 10 replays"),
        ("ChunksWithoutOverlap", rules.ANY_TEXT, "talk[:"),
        ("CompilesTheQuery", rules.ANY_TEXT, "The backend failed: "),
        ("AnHourAhead", rules.TIMES, "assert date("),
        ("OldestFirst", rules.BEST, "[:1]"),
    ],
)
def test_a_mistake_becomes_a_short_test_that_a_sound_memory_passes(
    start, monkeypatch, name, rule, phrase
):
    monkeypatch.setattr(explorer, "_SECONDS_FOR_A_LATE_INDEX", 0.6)
    with start(name) as driver:
        finding = explore(driver, rule)
    source = as_test("it", finding.sentence, finding.steps)
    assert phrase in source
    assert len(finding.steps) <= 6
    with start(name) as driver, pytest.raises(Exception, match=r"^$|^error|PatternError"):
        run(source, driver)
    with start("Sound") as driver:
        run(source, driver)


@pytest.mark.parametrize("name", ["Sound", "Rewrites", "Substring", "Answers"])
def test_a_sound_memory_passes_every_rule_and_is_left_empty(start, name):
    with start(name, getattr(flawed, name)()) as driver:
        for rule in rules.RULES[:-1] if name == "Answers" else rules.RULES:
            assert explore(driver, rule) is None
        assert driver.backend.sql("SELECT * FROM notes") == []


def test_a_plain_leak_is_left_to_the_rule_about_leaks(start):
    class Generous(flawed.Sound):
        def rows(self, namespace, query, limit):
            own = super().rows(namespace, query, limit)
            return own or self.ranked(self.sql("SELECT * FROM notes"), query)

    with start("Generous", Generous()) as driver:
        assert explore(driver, rules.OTHERS) is None


def test_a_model_that_slips_now_and_then_raises_no_alarm(start):
    class Slips(flawed.Sound):
        chance = random.Random(0)

        def notes(self, *arguments):
            return [note for note in super().notes(*arguments) if self.chance.random() > 0.03]

    with start("Slips", Slips()) as driver:
        assert [explore(driver, rule) for rule in (rules.OTHERS, rules.STAYS)] == [None, None]


@pytest.mark.parametrize(
    ("changes", "rule", "reason"),
    [
        ({"search": lambda *_: []}, rules.APART, "even one plain fact"),
        ({"concurrency": None}, rules.AT_ONCE, "no concurrency"),
        ({"_adapter_keeps": ("users",)}, rules.OTHERS, "the adapter"),
        ({"selective": False}, rules.BEST, "does not rank"),
    ],
)
def test_what_cannot_be_tested_is_no_pass(start, changes, rule, reason):
    backend = type("Limited", (flawed.Sound,), changes)()
    with start("Limited", backend) as driver, pytest.raises(Untested, match=reason):
        explore(driver, rule)


@given(st.sets(st.integers(0, 39), min_size=1, max_size=3))
def test_shrinking_keeps_just_what_the_failure_needs(needed):
    steps = tuple(Say("ana", str(n), datetime(2024, 1, 1)) for n in range(40))
    shortest = shrink(steps, lambda steps: needed <= {int(step.text) for step in steps})
    assert shortest == tuple(Say("ana", str(n)) for n in sorted(needed))


@settings(max_examples=30)
@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_and_text_are_printed_as_they_are(name, text):
    class User:
        def search(self, query):
            calls.append(query)
            return [text]

    calls = []
    exec(as_test("it", text, [Search(name, text, Check("found", text))]), names := {})
    names["test_it"](lambda given: calls.append(given) or User())
    assert calls == [name, text]
