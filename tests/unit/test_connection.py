"""One attempt at a model server, over a real socket."""

import asyncio
import os
import time

import pytest

from fakes.server import Reply, Server
from pytest_locomo._llm.connection import HttpConnection
from pytest_locomo._llm.protocol import Endpoint


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Server() as server:
        server.fault = lambda call: Reply(429, {"said": "東京"}, {"Retry-After": "2"})
        yield server


def send(url, timeout=5):
    async def once():
        connection = HttpConnection(Endpoint(url, "KEY", "k"), timeout)
        try:
            return await connection.send("/chat/completions", {"text": "Żółć"})
        finally:
            await connection.close()

    return asyncio.run(once())


def test_it_sends_what_openais_client_would(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\n\nX-Tier: low")
    response = send(f"{server.url}/v1")
    assert (response.status, response.headers["retry-after"]) == (429, "2")
    assert response.json() == {"said": "東京"}
    [call] = server.calls
    assert call.body == {"text": "Żółć"}
    names = ("Authorization", "OpenAI-Organization", "OpenAI-Project", "X-Team", "X-Tier")
    assert [call.headers[name] for name in names] == ["Bearer k", "org-1", None, "a:b", "low"]


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_it_goes_through_the_environments_proxy_unless_told_not_to(server, monkeypatch, variable):
    with Server() as proxy:
        proxy.fault = lambda call: Reply(200, {})
        monkeypatch.setenv(variable, proxy.url)
        assert send(server.url).status == 200
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert send(server.url).status == 429


def test_a_login_in_the_address_is_sent(server):
    send(server.url.replace("//", "//me:pw@"))
    assert server.calls[0].headers["Authorization"] == "Basic bWU6cHc="


def test_a_slow_reply_is_told_from_no_connection(server):
    server.fault = lambda call: time.sleep(0.3)
    assert send(server.url, timeout=0.05).timed_out
    with Server() as closed:
        url = closed.url
    assert (send(url).status, send(url).timed_out) == (0, False)
