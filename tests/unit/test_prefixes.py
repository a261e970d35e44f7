"""The marks that let a provider cache the shared beginning of prompts."""

import pytest

from fakes.provider import ENDPOINT, KEY, Provider, fault, ok
from fakes.provider_rules import PromptCache, join_parts
from pytest_locomo import Memory
from pytest_locomo._analysis import costs
from pytest_locomo._grading.answerers import Asked, ModelAnswerer
from pytest_locomo._grading.prompts import Prompt
from pytest_locomo._llm.cache import ReplyCache
from pytest_locomo._llm.model import Model
from pytest_locomo._llm.protocol import Request

RULES = "Rule" * 2000
MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", ENDPOINT.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def messages(said, system=RULES):
    return [{"role": "system", "content": system}, {"role": "user", "content": said}]


def extract(provider, model="gpt-6-luna", system=RULES, **fields):
    for said in "abc":
        provider.run(provider.relay(model=model, messages=messages(said, system), **fields))


def cached(provider):
    """The tokens that OpenAI would read from its cache and write to it, for each call."""
    cache = PromptCache(lambda text: len(text) // 4)
    return [tuple(cache.details(body, join_parts(body)).values()) for body in provider.bodies]


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        *((name, MARK) for name in ("gpt-6-luna", "openai/gpt-5.6", "gpt-5.10-sol", "gpt-6.2-sol")),
        ("anthropic/claude-sonnet-4.5", {"cache_control": {"type": "ephemeral"}}),
        *((name, None) for name in ("gpt-4o-mini", "gpt-5.5", "gpt-35-turbo", "gpt-oss-120b")),
        *((name, None) for name in ("gpt-6b", "cerebras-gpt-13b", "claude-sonnet-4-5")),
    ],
)
def test_a_long_system_message_is_marked_only_for_models_that_need_it(model, mark):
    extract(provider := Provider(), model)
    if mark:
        assert provider.bodies[-1]["messages"] == messages(
            "c", [{"type": "text", "text": RULES, **mark}]
        )
    else:
        assert provider.bodies[-1] == {"model": model, "messages": messages("c")}


def test_only_what_is_shared_is_written_to_the_providers_cache():
    extract(provider := Provider())
    assert cached(provider) == [(0, 0), (0, 2000), (2000, 0)]


def test_a_backend_that_steers_the_cache_itself_is_left_alone():
    extract(provider := Provider(), prompt_cache_options={"mode": "implicit"})
    assert provider.bodies[-1]["messages"] == messages("c")
    assert provider.bodies[-1]["prompt_cache_options"] == {"mode": "implicit"}


def test_our_own_cache_knows_a_request_without_its_marks(tmp_path):
    extract(Provider(cache=(cache := ReplyCache(tmp_path))))
    request = Request(ENDPOINT, "ingest", {"model": "gpt-6-luna", "messages": messages("c")})
    assert cache.get(cache.key(request), request)
    cache.close()


@pytest.mark.parametrize("word", ["prompt_cache_options", "prompt_cache_breakpoint"])
def test_a_server_that_refuses_the_marks_gets_none(word):
    provider = Provider(lambda body: fault(400, f"No {word}") if word in str(body) else ok())
    extract(provider)
    assert (len(provider.bill), len(provider.bodies)) == (3, 4)
    assert "rejects prompt caching" in str([*costs.notes(provider.bill)][-1])


@pytest.mark.parametrize(
    ("transcripts", "reads"), [([RULES] * 3, True), ([RULES + end for end in "abc"], False)]
)
def test_a_transcript_is_cached_if_questions_share_it(transcripts, reads):
    provider = Provider()
    answerer = ModelAnswerer(Model(ENDPOINT, "gpt-6-luna"), Prompt("{context} So: {question}"))
    for question, text in zip("xyz", transcripts, strict=True):
        provider.run(answerer.answer(provider.pool, Asked(question), [Memory(text)]))
    assert cached(provider) == [(0, 0), (0, 2000 * reads), (2000 * reads, 0)]
    assert provider.bodies[-1]["messages"][0]["content"] == f"{transcripts[-1]} So: z"
