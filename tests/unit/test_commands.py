import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo._run.command import Commands, spell


@pytest.mark.parametrize(
    ("typed", "finish", "whole"),
    [
        ("-x --locomo-run old -n 8", "-n 8", "-n 8"),
        ("--locomo-token-budget 5 --maxfail=2 -q", "-q", "-q"),
        ("--locomo-cost-budget 0.5 -q", "-q", "-q"),
        ("-k temporal --locomo-limit=5 -q", "-k temporal --locomo-limit=5 -q", "-q"),
        ("-mtuning --lf -v", "-mtuning --lf -v", "-v"),
        ("--locomo-ingest-only locomo::test_locomo", "locomo::test_locomo", ""),
    ],
)
def test_the_commands_that_follow_from_one(typed, finish, whole):
    commands = Commands(typed.split(), "r")
    assert commands.finish.split() == ["pytest", *finish.split(), "--locomo-run=r"]
    assert commands.whole.split() == ["pytest", *whole.split(), "--locomo-run=r"]


@pytest.mark.parametrize(
    "typed", ["--locomo-option api_key=abc", "--locomo-option=token=abc", "--locomo-param=auth=abc"]
)
def test_a_secret_is_hidden(typed):
    assert "abc" not in str(vars(Commands(typed.split(), "r")))


@given(st.lists(st.text(" $`'\";|&*\\ab\n")))
def test_any_text_stays_one_word_in_a_shell(words):
    assert shlex.split(spell(words)) == words
