"""One attempt at a model server, over a real socket."""

import asyncio
import logging
import os
import time

import pytest

from fakes.proxy import Proxy
from fakes.server import Reply, Server
from pytest_locomo import _text
from pytest_locomo._errors import SetupError
from pytest_locomo._llm import faults
from pytest_locomo._llm.pool import open_connection
from pytest_locomo._llm.protocol import Endpoint


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(_text, "_secrets", set())
    monkeypatch.setattr(_text, "_header_values", set())
    with Server() as server:
        server.fault = lambda call: Reply(429, {"said": "東京"}, {"Retry-After": "2"})
        yield server


def send(url, timeout=20, text="Żółć"):
    async def once():
        connection = open_connection(Endpoint(url, "KEY", "k"), timeout)
        try:
            return await connection.send("/chat/completions", {"text": text})
        finally:
            await connection.close()

    return asyncio.run(once())


def test_it_sends_what_openais_client_would(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\n\nX-Tier: low")
    response = send(f"{server.url}/v1")
    assert (response.status, response.headers["retry-after"]) == (429, "2")
    assert response.document == {"said": "東京"}
    [call] = server.calls
    assert call.body == {"text": "Żółć"}
    names = ("Authorization", "OpenAI-Organization", "OpenAI-Project", "X-Team", "X-Tier")
    assert [call.headers[name] for name in names] == ["Bearer k", "org-1", None, "a:b", "low"]


@pytest.fixture
def private_headers(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "hush-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "hush-project")
    lines = "X-Gate: hush-1\nauthorization: hush-2\nAPI-Key: hush-3"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", lines)


def test_another_server_gets_its_own_key_and_no_other_header(server, private_headers, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    send(f"{server.url}/v1?api-version=1")
    [call] = server.calls
    assert "hush" not in str(call.headers)
    assert (call.headers["Authorization"], call.headers["api-key"]) == ("Bearer k", "k")


def test_credentials_follow_a_redirect_only_within_the_origin(server, private_headers, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url := f"{server.url}/v1?api-version=1")
    with Server() as other:
        other.fault = lambda call: Reply(200, {})
        places = iter(["/moved", other.url])
        server.fault = lambda call: Reply(307, "", {"Location": next(places)})
        assert send(url).status == 200
    assert [call.headers["X-Gate"] for call in server.calls] == ["hush-1"] * 2
    [call] = other.calls
    assert "hush" not in str(call.headers)
    assert (call.headers["Authorization"], call.headers["api-key"]) == (None, None)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_it_goes_through_the_environments_proxy_unless_told_not_to(server, monkeypatch, variable):
    with Server() as proxy:
        proxy.fault = lambda call: Reply(200, {})
        monkeypatch.setenv(variable, proxy.url)
        assert send(server.url).status == 200
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert send(server.url).status == 429


def test_a_login_in_the_address_is_sent_and_never_shown(server):
    url = server.url.replace("//", "//me:pw@")
    send(url)
    assert server.calls[0].headers["Authorization"] == "Basic bWU6cHc="
    _text.guard_secrets({"url": url})
    assert _text.redact("Basic bWU6cHc=") == "Basic ***"


def test_a_slow_reply_is_told_from_no_connection(server):
    server.fault = lambda call: time.sleep(0.3)
    assert send(server.url, timeout=0.05).timed_out
    with Server() as closed:
        url = closed.url
    assert (send(url).status, send(url).timed_out) == (0, False)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_sees_no_secret_of_an_encrypted_call(server, monkeypatch, scheme):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: hush")
    with Proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{proxy.address}")
        send(server.url.replace("http:", "https:") + "/v1?api-version=1&code=hush", timeout=1)
    [opening] = proxy.openings
    assert opening.startswith(b"CONNECT" if scheme == "http" else b"\x05")
    assert not [word for word in (b"bearer", b"api-key", b"hush") if word in opening.lower()]


def test_a_call_gets_through_a_socks_proxy(server, monkeypatch):
    with Proxy() as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
        assert send(server.url).status == 429
    assert len(proxy.openings) == 1


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ALL_PROXY", "socks4://me:hush@127.0.0.1:9"),
        ("OPENAI_CUSTOM_HEADERS", "X-Team: hush\u2019"),
    ],
)
def test_a_setting_that_the_client_cannot_use_is_named(server, monkeypatch, variable, value):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=variable) as raised:
        send(server.url)
    assert "hush" not in str(raised.value)


def test_a_long_reply_header_is_read(server):
    server.fault = lambda call: Reply(200, {}, {"Set-Cookie": "x" * 30_000})
    assert send(server.url).status == 200


def test_half_a_surrogate_pair_does_not_fail_a_call(server):
    assert send(server.url, text="Cut \ud83d").status == 429


def test_secrets_that_a_server_quotes_reach_no_error_or_log(server, monkeypatch, caplog):
    url = f"{server.url}/v1?api-version=2024-10-21&pw=hush%2Fquery"
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Auth: Bearer hush-named\nX-Gate: hush-unnamed")
    _text.guard_secrets({})
    server.fault = lambda call: Reply(400, f"{call.query} hush-named {call.headers['X-Gate']}")
    with caplog.at_level(logging.INFO):
        said = faults.describe(send(url))
    assert said == "HTTP 400: {'api-version': '2024-10-21', 'pw': '***'} *** ***"
    assert "pw=***" in caplog.text
    shown = str(Endpoint.of())
    assert shown.endswith("?api-version=2024-10-21&pw=***")


def test_an_ordinary_header_is_left_in_answers_and_commands(server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Title: pytest-locomo")
    _text.guard_secrets({"url": "http://127.0.0.1:9/?db=pytest-locomo&signature=hush-signed"})
    assert _text.redact("pytest-locomo hush-signed") == "pytest-locomo ***"
