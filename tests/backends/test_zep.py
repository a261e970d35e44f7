"""Zep, through its real SDK."""

import pytest

from fakes.server import KEY
from fakes.zep import Zep
from systems import EveryService, System


@pytest.fixture
def zep(project, models, monkeypatch):
    with Zep() as server:
        monkeypatch.setenv("ZEP_BASE_URL", server.url)
        monkeypatch.setenv("ZEP_API_KEY", KEY)
        yield System(project, "zep", "settle=0", server=server)


class TestZep(EveryService):
    @pytest.fixture
    def subject(self, zep):
        return zep


def test_a_partial_batch_is_an_error(zep):
    zep.server.outcome = "partial"
    zep.assert_ingestion_fails("ended as partial")


def test_a_bad_key_is_named_and_not_shown(zep, monkeypatch):
    zep.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "ZEP_API_KEY")


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="zep", apart=True), "ZEP_API_KEY")


def test_a_missing_extra_is_named(project):
    project.write("conftest.py", "import sys; sys.modules['zep_cloud'] = None")
    project.refused(project.offline(backend="zep", apart=True), "pytest-locomo[zep]")


def test_zep_keeps_to_its_batch_episode_and_page_limits(project, zep):
    turns = [{"speaker": "A", "text": f"line {n}", "timestamp": "2024-01-01"} for n in range(400)]
    turns[0]["text"] = "long " * 3000
    questions = [{"question": "Which line?", "answer": "1", "category": 4}]
    project.write("long.json", {"0": {"conversation": turns, "question": questions}})
    zep.run("--locomo-offline", "--locomo-dataset=long.json", "--locomo-top-k=140")
    assert len(zep.server.stored()) == 401
    assert len(project.report()["questions"][0]["memories"]) == 71
