"""What calls count for, what they cost, and the budgets that stop them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes.provider import ENDPOINT, Provider, ok
from pytest_locomo._analysis import costs
from pytest_locomo._errors import RunStopped, SetupError
from pytest_locomo._llm import tokens
from pytest_locomo._llm.protocol import Call, Request, Response, chat

REASONING = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 3010}
LONG = {"prompt_tokens": 100_000}


def using(usage, **fields):
    return Response(200, json.dumps(ok().document | {"usage": usage} | fields))


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        ("gpt-4o-mini", 0.75),
        ("openai/gpt-4o-mini", 0.75),
        ("azure/gpt-4o-mini", 0.75),
        ("openai/gpt-6-luna", 0.6),
        ("me/home-made", None),
    ],
)
def test_prices(model, dollars):
    paid, cached = (Call("answer", model, cached, 1000, 1000) for cached in (False, True))
    usage = costs.Meter([paid] * 1000 + [cached] * 1000).usage
    assert usage.cost == pytest.approx(dollars)
    assert usage.uncached_cost == pytest.approx(dollars and 2 * dollars)


@pytest.mark.parametrize(
    ("model", "reply", "expected"),
    [
        ("grok-4", using(REASONING), (1000, 2010, 0.03315)),
        ("grok-4", using(REASONING | {"completion_tokens": 2010}), (1000, 2010, 0.03315)),
        ("gpt-6-luna", using(LONG | {"prompt_tokens_details": None}), (100_000, 0, 0.01)),
        ("gpt-6-luna", using(LONG, service_tier="flex"), (100_000, 0, 0.005)),
        (
            "gpt-6-luna",
            using(LONG | {"prompt_tokens_details": {"cached_tokens": 100_000}}),
            (100_000, 0, 0.001),
        ),
        (
            "gpt-6-luna",
            using(LONG | {"prompt_tokens_details": {"cache_write_tokens": 100_000}}),
            (100_000, 0, 0.0125),
        ),
        (
            "claude-sonnet-4-5",
            using({"input_tokens": 1000, "cache_read_input_tokens": 9000}),
            (10_000, 0, 0.0057),
        ),
    ],
)
def test_a_reply_is_billed_as_its_provider_would(model, reply, expected):
    provider = Provider(lambda body: reply)
    provider.run(provider.ask(model=model))
    usage = costs.Meter(provider.bill).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == pytest.approx(expected)


def test_the_tier_that_served_a_call_counts_and_not_the_one_asked_for():
    replies = iter([using(LONG, service_tier="default"), using(LONG, service_tier="flex")])
    provider = Provider(lambda body: next(replies))
    provider.run(*(provider.ask(model="gpt-6-luna", service_tier="flex") for _ in range(2)))
    assert costs.Meter(provider.bill).dollars == pytest.approx(0.015)


FIGURE = st.integers(-5, 10**6) | st.none() | st.just("7")
DETAILS = st.dictionaries(st.sampled_from(["cached_tokens", "cache_write_tokens"]), FIGURE)
USAGE = st.fixed_dictionaries(
    {"prompt_tokens": st.integers(0, 10**6)},
    optional=dict.fromkeys(("completion_tokens", "total_tokens", "cache_read_input_tokens"), FIGURE)
    | {"prompt_tokens_details": DETAILS | FIGURE},
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(USAGE, min_size=1, max_size=7))
def test_any_counts_of_a_priced_model_have_a_price(usages):
    request = Request(ENDPOINT, "answer", chat("gpt-6-luna", "Where?"))
    assert costs.Meter(tokens.line(request, using(usage)) for usage in usages).dollars >= 0


@pytest.mark.parametrize(
    ("budget", "said"),
    [
        ({"tokens": 20_000}, "token budget of 20,000 is used up (21,070 spent)"),
        ({"cost": 0.22}, "cost budget of $0.22 is used up ($0.232"),
    ],
)
def test_a_wide_pool_of_reasoning_calls_passes_a_budget_by_one_call_at_most(budget, said):
    provider = Provider(lambda body: using(REASONING), **budget)
    provider.run(provider.ask(model="grok-4"))  # A run begins with one call, to check the model.
    outcomes = provider.run(*(provider.ask("word" * 1000, "grok-4") for _ in range(30)))
    assert len(provider.bodies) == 7
    assert isinstance(outcomes[-1], RunStopped)
    assert said in str(outcomes[-1])


def test_replies_with_no_counts_use_up_the_cost_budget():
    provider = Provider(lambda body: using(None), cost=0.01, concurrency=1)
    provider.run(*(provider.ask("word" * 1000, "grok-4") for _ in range(9)))
    assert len(provider.bodies) == 4


def test_a_model_with_no_price_is_never_called_under_a_cost_budget():
    provider = Provider(cost=1)
    error = provider.run(provider.ask(model="home-made"))
    assert isinstance(error, SetupError)
    assert "No price is known for home-made" in str(error)
    assert not provider.bodies


@pytest.mark.parametrize("flag", ["model", "judge_model"])
def test_a_cost_budget_refuses_a_named_model_with_no_price_before_any_prompt(rig, models, flag):
    with pytest.raises(SetupError, match="No price is known for home-made"):
        rig.plan(cost_budget=1, **{flag: "home-made"})
    assert not models.made("check")


def test_an_uncounted_reply_from_our_cache_leaves_what_was_paid_known():
    paid, cached = Call("answer", "gpt-4o-mini", False, 10**6, 0), Call("answer", "m", True)
    usage = costs.Meter([paid, cached]).usage
    assert (usage.calls, usage.cached_calls, usage.input_tokens) == (1, 1, 10**6)
    assert (usage.cost, usage.uncached_cost) == (pytest.approx(0.15), None)
    assert costs.Meter([paid, Call("answer", "gpt-4o-mini", False)]).usage.input_tokens is None
