"""LangMem, through the real library."""

import pytest

from fakes.models import says
from systems import EveryBackend, System


@pytest.fixture
def langmem(project, models):
    return System(project, "langmem")


class TestLangMem(EveryBackend):
    @pytest.fixture
    def subject(self, langmem):
        return langmem


def test_garbled_extraction(models, langmem):
    garbage = says(None, tools=[("Memory", '{"content": "cut o')])
    langmem.assert_garbage_is_an_error_and_not_cached(models, garbage)
