"""How calls to a memory service meet its limits and faults, on a clock that only sleeping moves."""

import time
from contextlib import contextmanager
from itertools import chain, repeat
from types import SimpleNamespace

import httpx2
import pytest

from locomo_backends._common.service import JsonClient, Service
from pytest_locomo import SetupError

OK = (200, {"memories": []})
LIMITED = (429, {"detail": "slow down"})


class Vendor:
    """Gives its replies in order, and the last one from then on."""

    def __init__(self, monkeypatch):
        self.now = self.calls = self.untimed = 0
        self.on_call = lambda: None
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "sleep", self._sleep)
        client = httpx2.Client(
            base_url="http://vendor", transport=httpx2.MockTransport(self._reply)
        )
        monkeypatch.setattr(httpx2, "Client", lambda **_: client)
        self._client = JsonClient("http://vendor", None)
        self.service = Service("Vendor", "VENDOR_KEY", SimpleNamespace(_untimed=self._untimed))

    def call(self, method, *replies):
        self._replies = chain(replies, repeat(replies[-1]))
        remedy = ["Start it."] if method == "reach" else []
        return getattr(self.service, method)(lambda: self._client.send("POST", "/"), *remedy)

    @contextmanager
    def _untimed(self):
        began = self.now
        yield
        self.untimed += self.now - began

    def _sleep(self, seconds):
        self.now += seconds

    def _reply(self, request):
        self.calls += 1
        self.on_call()
        status, body, *wait = next(self._replies)
        return httpx2.Response(status, json=body, headers=[("Retry-After", str(s)) for s in wait])


@pytest.fixture
def vendor(monkeypatch):
    return Vendor(monkeypatch)


@pytest.mark.parametrize("method", ["reach", "read", "write"])
@pytest.mark.parametrize(
    "reply",
    [
        (402, {"error": "Payment required"}),
        (403, {"message": "forbidden: Account is over the episode usage limit"}),
        (413, {"detail": "Memory quota exceeded"}),
        (429, {"error": {"code": "insufficient_quota"}}),
        (429, {"detail": "Usage quota exceeded for this billing period."}, 60),
        (429, {"detail": "Monthly limit reached"}),
        (429, {"detail": "slow down"}, 86_400),
    ],
)
def test_a_used_up_quota_stops_the_run_at_once(vendor, method, reply):
    with pytest.raises(SetupError, match="quota of VENDOR_KEY is used up"):
        vendor.call(method, reply)
    assert vendor.calls == 1


@pytest.mark.parametrize("method", ["reach", "read", "write"])
@pytest.mark.parametrize(
    "reply",
    [
        LIMITED,
        (402, {"error": "Credits are held by calls in flight"}, 2),
        (403, {"message": "API rate limit exceeded"}),
        (429, {"detail": "Quota exceeded for requests per minute"}),
        (429, {"detail": "Request quota exceeded"}, 5),
    ],
)
def test_a_passing_limit_is_waited_out(vendor, method, reply):
    assert vendor.call(method, *[reply] * 40, OK) == OK[1]


def test_a_long_retry_after_is_honoured_and_counts_against_no_time_out(vendor):
    assert vendor.call("read", (*LIMITED, 400), (*LIMITED, 400), OK) == OK[1]
    assert vendor.now == vendor.untimed == 800


def test_a_limit_never_fails_a_call_while_others_succeed(vendor):
    vendor.on_call = lambda: vendor.service.read(dict)
    assert vendor.call("read", *[(*LIMITED, 100)] * 50, OK) == OK[1]


def test_a_limit_that_lets_nothing_through_stops_the_run(vendor):
    with pytest.raises(SetupError, match="let no call through for 300 s"):
        vendor.call("read", LIMITED)
    assert 300 < vendor.now < 310


def test_a_limit_leaves_the_patience_for_faults(vendor):
    assert vendor.call("read", (*LIMITED, 100), (500, {}), OK) == OK[1]


@pytest.mark.parametrize("error", [{"code": 503}, {"code": "busy"}, "index is down"])
def test_a_fault_inside_a_200_is_retried_and_is_never_an_empty_result(vendor, error):
    fault = (200, {"memories": [], "error": error})
    assert vendor.call("read", fault, fault, OK) == OK[1]
    with pytest.raises(Exception, match="inside an HTTP 200"):
        vendor.call("read", fault)


@pytest.mark.parametrize("fault", [(500, {}), (200, {"error": {"code": 503}})])
def test_a_write_that_may_have_been_stored_is_not_repeated(vendor, fault):
    with pytest.raises(ConnectionError, match="may or may not"):
        vendor.call("write", fault, OK)
    assert vendor.calls == 1


def test_a_write_that_was_turned_away_is_repeated(vendor):
    assert vendor.call("write", (503, {}), OK) == OK[1]


@pytest.mark.parametrize("reply", [(401, {}), (403, {})])
def test_a_refused_key_is_named(vendor, reply):
    with pytest.raises(SetupError, match="refused VENDOR_KEY"):
        vendor.call("read", reply)


@pytest.mark.parametrize("status", [400, 413, 501])
def test_a_bad_request_fails_alone_and_at_once(vendor, status):
    with pytest.raises(httpx2.HTTPStatusError):
        vendor.call("read", (status, {"detail": "over the token limit"}))
    assert vendor.calls == 1


def test_an_empty_error_field_is_no_error(vendor):
    assert vendor.call("read", (200, {"error": None})) == {"error": None}
