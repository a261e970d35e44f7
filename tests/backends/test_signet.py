"""Signet, through its daemon's routes."""

import pytest

from fakes.models import says
from fakes.server import KEY
from fakes.signet import Signet
from systems import EveryBackend, EveryService, System


@pytest.fixture
def signet(project, models, monkeypatch):
    with Signet() as server:
        monkeypatch.setenv("SIGNET_BASE_URL", server.url)
        monkeypatch.setenv("SIGNET_API_KEY", KEY)
        yield System(project, "signet", server=server)


class TestSignet(EveryService):
    @pytest.fixture
    def subject(self, signet):
        return signet


class TestStructured(EveryBackend):
    @pytest.fixture
    def subject(self, project, signet):
        return System(project, "signet", "model=extractor", server=signet.server, level="session")

    def test_garbled_extraction(self, models, subject):
        subject.assert_garbage_is_an_error_and_not_cached(models, says("{}"))


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="signet", apart=True), "SIGNET_BASE_URL")


def test_signet_that_ignores_scopes_is_refused(project, signet):
    signet.server.isolates = False
    project.refused(signet.grade(), "does not isolate scopes", "SIGNET_PATH")
    assert not signet.server.stored()


def test_signet_with_other_memories_is_refused_untouched(project, signet):
    signet.server.memories["1"] = {"id": "1", "who": "an-editor", "content": "Prefers tabs"}
    project.refused(signet.grade(), "holds other memories", "SIGNET_PATH")
    assert {call.method for call in signet.server.calls} == {"GET"}
