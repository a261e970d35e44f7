import asyncio
import math
import random
from dataclasses import replace
from itertools import product

import pytest

from fakes.provider import Provider, fault, now, ok
from pytest_locomo._errors import SetupError, StepFailed
from pytest_locomo._llm import rates
from pytest_locomo._llm.protocol import Response


class Limit:
    """An allowance that comes back steadily or, with ``steady=False``, once a period."""

    def __init__(self, size, tells, *, unit="tokens", period=60.0, steady=True, counts=1.0):
        self.size, self.tells, self.unit = size, tells, unit
        self.period, self.steady, self.counts = period, steady, counts
        self.level, self.at = size, 0.0
        self.used = self.calls = self.refusals = 0

    def __call__(self, body):
        rate, tokens = self.size / self.period, len(body["messages"][0]["content"]) / 4
        cost = tokens * self.counts if self.unit == "tokens" else 1
        if self.steady:
            self.level = min(self.size, self.level + (now() - self.at) * rate)
        elif now() // self.period > self.at // self.period:
            self.level = self.size
        self.at, admitted = now(), cost <= self.level
        if admitted:
            self.level, self.used, self.calls = self.level - cost, self.used + cost, self.calls + 1
        self.refusals += not admitted

        def until(level):
            return (level - self.level) / rate if self.steady else self.period - now() % self.period

        said = {}
        if "limits" in self.tells:
            figures = {"limit": self.size, "remaining": int(self.level)}
            figures["reset"] = f"{until(self.size):.3f}s"
            said = {f"x-ratelimit-{name}-{self.unit}": str(v) for name, v in figures.items()}
        if "pause" in self.tells and not admitted:
            said["retry-after-ms"] = str(math.ceil(until(cost) * 1000))
        return replace(ok() if admitted else fault(429, "Rate limit reached"), headers=said)

    @property
    def least_seconds(self):
        periods = self.used / self.size - 1
        return self.period * (periods if self.steady else math.ceil(periods))


async def stream(provider, *sizes):
    for size in sizes:
        await provider.ask("word" * size)


QUESTIONS = [(25_000, 200)] * 80
SHORT_QUESTIONS = [(600, 300)] * 600
INGESTIONS = [(9_500,) * 10] * 20


@pytest.mark.parametrize("tells", ["limits pause", "pause", ""])
@pytest.mark.parametrize(
    ("work", "size", "keywords"),
    [
        (QUESTIONS, 200_000, {}),
        (INGESTIONS, 200_000, {}),
        (SHORT_QUESTIONS, 200_000, {}),
        (QUESTIONS, 200_000, {"period": 1.0}),
        (QUESTIONS, 200_000, {"counts": 1.6}),
        (INGESTIONS, 200_000, {"steady": False}),
        (QUESTIONS, 10, {"unit": "requests"}),
    ],
)
def test_a_limit_fails_nothing_and_is_used_to_the_full(work, size, keywords, tells):
    limit = Limit(size, tells, **keywords)
    provider = Provider(limit, latency=limit.period / 60)
    assert set(provider.run(*(stream(provider, *sizes) for sizes in work))) == {None}
    assert provider.seconds <= 1.15 * limit.least_seconds
    assert limit.refusals <= limit.calls * (0.3 if "limits" in tells else 0.9)


@pytest.mark.parametrize(("share", "seed"), [(0.05, 0), (0.4, 0), (0.4, 4), (0.6, 1), (0.6, 2)])
def test_refusals_at_random_do_not_bring_the_run_to_a_crawl(share, seed):
    dice = random.Random(seed)
    provider = Provider(lambda body: fault(429, "Busy") if dice.random() < share else ok())
    assert set(provider.run(*(provider.ask() for _ in range(300)))) == {"Oslo"}
    assert provider.seconds < 300 * share + 15


@pytest.mark.parametrize(("concurrency", "latency"), [(32, 0.05), (64, 0.2), (1, 0.2)])
def test_a_fifth_of_calls_refused_with_no_headers_slows_a_run_little(concurrency, latency):
    dice = random.Random(0)
    provider = Provider(
        lambda body: fault(429, "Busy") if dice.random() < 0.2 else ok(),
        latency=latency,
        concurrency=concurrency,
    )
    provider.run(*(stream(provider, *[1] * 4) for _ in range(2 * concurrency)))
    assert len(provider.bill) == 8 * concurrency
    assert provider.seconds <= 1.4 * 8 * latency


def test_a_stray_refusal_before_an_idle_spell_sets_no_slow_pace():
    replies = iter([fault(429, "Busy")])
    provider = Provider(lambda body: next(replies, ok()))

    async def work():
        await provider.ask()
        await asyncio.sleep(600)
        await stream(provider, 1, 1)
        return await asyncio.gather(*(provider.ask() for _ in range(64)))

    assert set(provider.run(work())) == {"Oslo"}
    assert provider.seconds < 610


def test_one_models_limit_holds_up_no_other_model():
    limit = Limit(1, "limits pause", unit="requests")
    provider = Provider(lambda body: limit(body) if body["model"] == "m" else ok(), concurrency=2)

    async def other():
        await asyncio.sleep(5)
        await provider.ask(model="other")
        return now(), provider.pool.is_limited

    assert provider.run(other(), *(provider.ask() for _ in range(5)))[0] == (6, True)


def test_a_generous_limit_holds_nothing_back():
    provider = Provider(Limit(10_000_000, "limits pause"))
    provider.run(*(stream(provider, 500, 200) for _ in range(32)))
    assert (provider.seconds, provider.pool.is_limited) == (2, False)


def test_a_limit_that_lets_nothing_through_stops_the_run():
    provider = Provider(lambda body: fault(429, "Slow down"))
    error = provider.run(provider.ask())
    assert isinstance(error, SetupError)
    assert "--locomo-retry-for" in str(error)
    assert 120 < provider.seconds < 130


def test_a_limit_on_calls_at_once_is_sat_out_however_slow_the_replies():
    provider = Provider(latency=400, retry_for=1)
    provider.respond = lambda body: fault(429, "Busy") if 0 < now() < 400 else ok()

    async def second():
        await asyncio.sleep(1)
        return await provider.ask()

    assert provider.run(provider.ask(), second()) == ["Oslo", "Oslo"]


@pytest.mark.parametrize(
    "respond",
    [
        Limit(30_000, "limits pause"),
        lambda body: fault(
            429, "Request too large on tokens per min: Limit 30000, Requested 40000"
        ),
        lambda body: fault(413, "Too large for tokens per minute: Limit 6000, Requested 40000"),
    ],
)
def test_a_request_larger_than_the_whole_limit_is_named(respond):
    provider = Provider(respond)
    error = provider.run(provider.ask("word" * 40_000))
    assert isinstance(error, StepFailed)
    assert "larger than the whole rate limit" in str(error)
    assert len(provider.bodies) == 1


@pytest.mark.parametrize(
    ("said", "text", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({"retry-after": "nan"}, "", None),
        ({}, "Please try again in 1m2.5s.", 62.5),
        ({}, "Please try again in 20ms.", 0.02),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, '{"retryDelay": "23s"}', 23),
    ],
)
def test_the_pause_that_a_server_asks_for(said, text, seconds):
    assert rates.retry_after(Response(429, text, said)) == seconds


def test_any_headers_give_a_sound_allowance_or_none():
    odd = ["", "-1", "0", "5", "inf", "nan", "6m0s", "1e400", "\u00b2s", "0001-01-01T00:00"]
    names = [f"x-ratelimit-{name}-tokens" for name in ("limit", "remaining", "reset")]
    said = (dict(zip(names, figures, strict=True)) for figures in product(odd, repeat=3))
    allowances = [found for each in said if (found := rates.allowance(each, "tokens"))]
    assert allowances
    for found in allowances:
        assert 0 <= found.remaining <= found.limit < math.inf
        assert 0 <= found.reset < math.inf
