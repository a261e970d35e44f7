"""Memobase, through its real SDK."""

import pytest

from fakes.memobase import Memobase
from fakes.server import KEY
from systems import EveryService, System


@pytest.fixture
def memobase(project, models, monkeypatch):
    with Memobase() as server:
        monkeypatch.setenv("MEMOBASE_PROJECT_URL", server.url)
        monkeypatch.setenv("MEMOBASE_API_KEY", KEY)
        yield System(project, "memobase", level=None, server=server)


class TestMemobase(EveryService):
    @pytest.fixture
    def subject(self, memobase):
        return memobase


def test_a_failed_buffer_is_an_error(memobase):
    memobase.server.failed = ["blob"]
    memobase.assert_ingestion_fails("failed to process 1")


def test_a_bad_key_is_named_and_not_shown(memobase, monkeypatch):
    memobase.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "MEMOBASE_API_KEY")


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="memobase", apart=True), "MEMOBASE_API_KEY")


def test_memobase_changes_the_profile_only_when_given_one(project, memobase):
    memobase.grade()
    assert memobase.server.profile is None
    project.write("profile.yaml", "language: en")
    memobase.grade("--locomo-option=profile_config=profile.yaml", run="other")
    assert memobase.server.profile == "language: en"
