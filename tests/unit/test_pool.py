import asyncio
import json
from dataclasses import replace

import pytest

from fakes.provider import ENDPOINT, KEY, Provider, fault, now, ok
from pytest_locomo._analysis import costs
from pytest_locomo._errors import Outage, RunStopped, SetupError, StepFailed
from pytest_locomo._llm.cache import ReplyCache
from pytest_locomo._llm.model import Model
from pytest_locomo._llm.protocol import Endpoint, Request, Response, chat
from pytest_locomo._llm.sender import without_keys
from pytest_locomo._text import guard_secrets, hide_keys, redact

ANY = Request(ENDPOINT, "answer", chat("m", "Where?"))
JSON = {"response_format": {"type": "json_object"}}
TOOLS = {"tools": [{"type": "function", "function": {"name": "note"}}]}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", ENDPOINT.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for name in ("LOCOMO_EMBEDDING_BASE_URL", "LOCOMO_EMBEDDING_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cache(tmp_path):
    yield (cache := ReplyCache(tmp_path))
    cache.close()


def inside_a_200(response):
    return replace(response, status=200)


@pytest.mark.parametrize(
    "blip",
    [
        inside_a_200(fault(502, "Upstream error", code=502)),
        inside_a_200(fault(429, "Slow down", code="429")),
        inside_a_200(fault(500, "Overloaded")),
        Response(200, '{"choices": [{"error": {"code": 502}, "message": {"content": "Os"}}]}'),
        fault(402, "Calls in flight hold your credit", {"retry-after": "1"}),
        fault(429, "You exceeded your current quota. Please retry in 2s."),
    ],
)
def test_a_passing_fault_is_sat_out(blip):
    provider = Provider(lambda body: blip if now() < 3 else ok(), latency=0.1)
    assert set(provider.run(*(provider.ask() for _ in range(20)))) == {"Oslo"}
    assert len(provider.bill) == 20


@pytest.mark.parametrize(("status", "other_ends"), [(502, 2), (503, 31), (429, 31)])
def test_a_pause_holds_up_other_calls_only_if_it_is_about_the_server(status, other_ends):
    replies = iter([fault(status, "Later", {"retry-after": "30"})])
    provider = Provider(lambda body: next(replies, ok()))

    async def ask_at(second):
        await asyncio.sleep(second)
        await provider.ask()
        return round(now())

    assert provider.run(ask_at(0), ask_at(1)) == [31, other_ends]


@pytest.mark.parametrize(
    ("response", "kind", "phrase", "calls"),
    [
        (inside_a_200(fault(401, "No such key", code=401)), SetupError, "Check the key", 1),
        (inside_a_200(fault(402, "No credit", code=402)), SetupError, "used up", 1),
        (inside_a_200(fault(403, "Flagged", code=403)), StepFailed, "content filter", 1),
        (fault(429, "Quota", id="GenerateRequestsPerDayPerProject"), SetupError, "used up", 1),
        (fault(429, "No", code="credit_balance_exhausted"), SetupError, "used up", 1),
        (fault(429, "No", code="organization_usage_limit_exceeded"), SetupError, "used up", 1),
        (fault(429, "Later", {"retry-after": "3600"}), SetupError, "pause of 3,600 s", 1),
        (fault(400, "The model m has been decommissioned"), SetupError, "does not serve", 1),
        (ok(None, refusal="I cannot help."), StepFailed, "refused to reply: I cannot help.", 1),
        (ok("It was Os", "error"), StepFailed, "broken off", 3),
        (ok("It was Os", "length"), StepFailed, "cut off", 3),
        (fault(400, "No", code="json_validate_failed"), StepFailed, "bad JSON", 3),
    ],
)
def test_a_lasting_fault_is_named(response, kind, phrase, calls):
    provider = Provider(lambda body: response)
    error = provider.run(provider.ask())
    assert (isinstance(error, kind), len(provider.bodies)) == (True, calls)
    assert phrase in str(error)


@pytest.mark.parametrize(
    "response",
    [fault(503, "Down"), Response(0, "reset"), Response(408, "no reply", timed_out=True)],
)
def test_giving_up_on_a_fault_that_may_pass_is_an_outage(response):
    replies = iter([ok()])
    provider = Provider(lambda body: next(replies, response))
    provider.run(provider.ask())
    assert type(provider.run(provider.ask("Again?"))) is Outage


@pytest.mark.parametrize("empty", [ok(""), ok(None, "length"), ok("<think>Hm</think>")])
def test_replies_that_are_always_empty_stop_the_run(empty):
    provider = Provider(lambda body: empty)
    errors = provider.run(*(provider.ask() for _ in range(5)))
    [stop] = [error for error in errors if type(error) is not StepFailed]
    assert isinstance(stop, SetupError)
    assert "only empty replies" in str(stop)


def test_a_slow_model_finishes_by_default():
    provider = Provider(latency=300)
    assert provider.run(provider.ask()) == "Oslo"


def test_a_call_that_times_out_is_billed_and_seldom_repeated():
    provider = Provider(latency=90, timeout=60)
    assert "--locomo-timeout" in str(provider.run(provider.ask("word" * 999)))
    assert [call.input_tokens for call in provider.bill] == [1000, 1000]
    assert "2 calls timed out" in str(next(costs.notes(provider.bill)))


def test_calls_that_time_out_use_up_the_budget():
    provider = Provider(latency=0.2, timeout=0.1, tokens=2000, concurrency=1)
    errors = provider.run(*(provider.ask("word" * 999) for _ in range(9)))
    assert {type(error) for error in errors} == {RunStopped}
    assert len(provider.bodies) == 2


def test_parameters_are_dropped_one_at_a_time():
    both = fault(400, "`temperature` and `top_p` cannot both be specified")
    provider = Provider(lambda body: both if {"temperature", "top_p"} <= body.keys() else ok())
    provider.run(*(provider.relay(temperature=0, top_p=0.1) for _ in range(3)))
    assert provider.bodies[-1]["temperature"] == 0
    assert list(map(str, costs.notes(provider.bill))) == [
        "m rejects top_p, and was used without it."
    ]


def test_a_refused_response_format_does_not_take_the_other_kind_with_it():
    no = fault(400, "json_schema is not supported")
    provider = Provider(lambda body: no if "json_schema" in str(body) else ok("{}"))
    provider.run(provider.relay(response_format={"type": "json_schema"}))
    provider.run(provider.relay(**JSON))
    assert [body.get("response_format") for body in provider.bodies[1:]] == [None, *JSON.values()]


@pytest.mark.parametrize(
    ("role", "flag"), [("answer", "--locomo-param"), ("judge", "--locomo-judge-param")]
)
def test_a_parameter_that_the_user_chose_is_never_dropped(role, flag):
    provider = Provider(
        lambda body: fault(400, "No temperature") if "temperature" in body else ok()
    )
    error = provider.run(Model(ENDPOINT, "m", {"temperature": 0.7}).check(provider.pool, role))
    assert isinstance(error, SetupError)
    assert flag in str(error)
    assert "address" not in str(error)


def test_a_model_that_two_roles_share_is_checked_once():
    provider, model = Provider(), Model(ENDPOINT, "m")
    provider.run(*(model.check(provider.pool, role) for role in ("answer", "judge")))
    assert len(provider.bodies) == len(provider.bill) == 1


def test_reasoning_is_turned_off_only_for_tools_and_the_report_says_so(cache):
    def respond(body):
        refuses = "tools" in body and body.get("reasoning_effort") != "none"
        return (
            fault(400, "Function tools with reasoning_effort are not supported")
            if refuses
            else ok()
        )

    for _ in ("paid", "cached"):
        provider = Provider(respond, cache=cache)
        provider.run(provider.relay(**TOOLS))
        assert 'reasoning_effort="none"' in str(list(costs.notes(provider.bill)))
    provider.run(provider.ask())
    assert "reasoning_effort" not in provider.bodies[-1]


def embedder(body):
    texts = body["input"]
    if len(texts) > 10 or "poison" in texts:
        return fault(400, "Bad input")
    data = [{"index": n, "embedding": [int(text)]} for n, text in enumerate(texts)]
    return Response(200, json.dumps({"data": data[::-1], "usage": {"prompt_tokens": len(texts)}}))


def embed(provider, texts):
    body = {"model": "e", "input": list(map(str, texts))}
    return provider.run(provider.pool.relay("ingest", "/embeddings", body, True))


def test_a_rejected_batch_is_split_and_the_size_remembered(cache):
    provider = Provider(embedder, cache=cache)
    reply = embed(provider, range(35)).value
    assert reply["data"] == [{"index": n, "embedding": [n]} for n in range(35)]
    assert reply["usage"]["prompt_tokens"] == sum(c.input_tokens for c in provider.bill) == 35
    provider.bodies.clear()
    assert embed(provider, range(35)).seconds is None
    embed(provider, range(18))
    assert [len(body["input"]) for body in provider.bodies] == [9, 9]


def test_one_bad_text_does_not_shrink_later_batches():
    provider = Provider(embedder)
    assert isinstance(embed(provider, [1, 2, 3, "poison"]), StepFailed)
    embed(provider, range(10))
    assert len(provider.bodies[-1]["input"]) == 10


@pytest.mark.parametrize(
    ("fields", "bad"),
    [
        ({}, ok("")),
        ({}, ok("Ana has", "length")),
        ({}, ok("Ana has", "error")),
        ({}, ok(None, refusal="No.")),
        ({}, Response(200, '{"object": "list"}')),
        (JSON, ok("Sure, here it is")),
        (JSON, ok('{"memory": [{"text": "a"}, {"te')),
        (TOOLS, ok(None, "tool_calls", tool_calls=[{"function": {"arguments": '{"a'}}])),
        (TOOLS | {"tool_choice": "required"}, ok("Noted.")),
    ],
)
def test_an_unusable_reply_to_a_backend_is_neither_cached_nor_taken_from_the_cache(
    cache, fields, bad
):
    provider = Provider(lambda body: bad, cache=cache)
    provider.run(provider.relay(**fields))
    key = cache.key(Request(ENDPOINT, "ingest", provider.bodies[0]))
    assert cache.get(key, ANY) is None
    cache.put(key, ANY, bad)  # As the first release did.
    provider.respond = lambda body: ok("{}")
    assert provider.run(provider.relay(**fields)).value == ok("{}").document


def test_a_backend_gets_a_reply_that_it_cut_short_itself():
    provider = Provider(lambda body: ok("Ana has", "length"))
    assert provider.run(provider.relay(max_tokens=2)).value == ok("Ana has", "length").document


def test_a_reply_that_a_backend_turned_down_leaves_the_cache(cache):
    provider = Provider(cache=cache)
    key = provider.run(provider.relay()).key
    provider.pool.discard(key)
    assert provider.run(provider.relay()).seconds is not None
    provider.respond = lambda body: fault(400, "No")
    assert isinstance(provider.run(provider.relay(cached=False)), StepFailed)
    assert cache.get(key, ANY) is None


def test_the_first_releases_cache_keys_still_hit():
    assert (
        ReplyCache.key(Request(ENDPOINT, "answer", chat("m", "Where?")))[:16] == "0bf00f2239634cf5"
    )


@pytest.mark.parametrize("spelling", [KEY, KEY.replace("/", "\\/"), KEY.replace("-", "\\u002d")])
def test_an_echoed_key_reaches_neither_the_answer_nor_the_cache(cache, spelling):
    echo = Response(200, ok("Yours is KEY.").text.replace("KEY", spelling))
    provider = Provider(lambda body: echo, cache=cache)
    assert provider.run(provider.ask()) == "Yours is ***."
    key = cache.key(Request(ENDPOINT, "answer", provider.bodies[0]))
    assert "0123456789" not in cache.get(key, ANY).text
    cache.put(key, ANY, echo)
    assert provider.run(provider.ask()) == "Yours is ***."
    assert "0123456789" not in cache.get(key, ANY).text


def test_a_key_that_the_prompt_held_is_left_for_the_check_for_leaks():
    guard_secrets({"token": KEY})
    request = Request(ENDPOINT, "ingest", chat("m", f"Remember {KEY}"))
    assert KEY in without_keys(ok(f"Noted {KEY}"), request).text


def test_a_key_inside_a_json_value_is_guarded():
    config = '{"llms": [{"api_key": "nested-0123", "model": "model-0123"}]}'
    guard_secrets({"config": config, "broken": '{"api_key": '})
    assert redact(config) == config.replace("nested-0123", "***")


def test_an_ordinary_answer_is_left_alone():
    guard_secrets({"key": "wheelbarrow"})
    answer = "A wheelbarrow, a sk-learn-tutorial and ftp://me@home?key=brass"
    assert hide_keys(answer) == answer


@pytest.mark.parametrize(
    ("count", "is_cut", "calls"),
    [
        (lambda size: min(size // 4, 4096), True, 3),
        (lambda size: min(size // 4, 7000), True, 3),
        (lambda size: size // 8, False, 3),
        (lambda size: size // 4, False, 2),
        (lambda size: 0, False, 2),
        (lambda size: 10, False, 4),
    ],
    ids=["cut", "a little cut", "a thrifty tokenizer", "whole", "uncounted", "made up"],
)
def test_a_low_count_stops_the_run_only_if_padding_does_not_raise_it(cache, count, is_cut, calls):
    provider = Provider(lambda body: ok(read=count(len(str(body["messages"])))), cache=cache)
    reply = provider.run(provider.ask("word" * 9_500))
    if is_cut:
        assert isinstance(reply, SetupError)
        assert cache.get(cache.key(Request(ENDPOINT, "answer", provider.bodies[0])), ANY) is None
    else:
        assert reply == provider.run(provider.ask("text" * 9_500)) == "Oslo"
    assert len(provider.bodies) == calls


def test_a_query_in_the_base_url_goes_after_the_path():
    endpoint = Endpoint("http://127.0.0.1:9/v1/?api-version=1&code=hush", "NAME", KEY)
    assert endpoint.address("/models") == "http://127.0.0.1:9/v1/models?api-version=1&code=hush"
    assert "hush" not in str(endpoint)
