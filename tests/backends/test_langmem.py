"""LangMem, through the real library."""

import gc
from importlib import import_module

import pytest

import libraries
from fakes.models import prompt, says
from libraries import CHAT, EveryLibrary
from locomo_backends._langmem import LangMem
from systems import EveryBackend, System

models, start = libraries.models, libraries.start


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Once for all runs in this process, since these take seconds to import."""
    for name in ("langmem", "langchain_openai"):
        import_module(name)
    gc.freeze()


@pytest.fixture
def langmem(project, models):
    return System(project, "langmem", apart=False)


class TestLangMem(EveryBackend, EveryLibrary):
    @pytest.fixture
    def build(self):
        return LangMem

    @pytest.fixture
    def subject(self, langmem):
        return langmem


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        (says(None, tools=[("Memory", '{"content": "cut o')]), "malformed"),
        (says("Nothing."), "kept nothing"),
    ],
)
def test_unusable_replies_are_an_error_and_do_not_stay_cached(models, langmem, reply, phrase):
    libraries.assert_unusable_replies_fail_one_run_only(langmem, models, reply, phrase)


def test_a_chat_goes_in_exchanges_with_its_own_roles(models, start):
    start(LangMem()).ingest("n", CHAT)
    first, _ = map(prompt, models.made("extract"))
    assert first.index("Ai Message") < first.index("hostel") < first.index("Human Message")


def test_a_mostly_empty_memory_is_warned_of(models, start):
    models.when("extract", says("Nothing."), about="Skipped")
    libraries.assert_a_mostly_empty_memory_is_warned_of(start(LangMem()))


def test_ingests_on_a_model_that_takes_tools_only_without_reasoning(models, langmem):
    libraries.assert_tools_work_on_a_model_that_reasons(langmem, models)
