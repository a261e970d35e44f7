"""Over a real execnet channel, to a process that serves ``Echo``."""

import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import execnet
import pytest

from pytest_locomo._errors import StepFailed, WorkerLost
from pytest_locomo._workers.link import Link
from pytest_locomo._workers.threads import settled

SERVER = """
import sys, threading
sys.path[:0] = channel.receive()
from pytest_locomo._workers.link import Link
from test_link import Echo
link = Link(channel)
link.serve(Echo(link.other_side))
threading.Event().wait()
"""


class Echo:
    def __init__(self, caller=None):
        self.caller = caller

    def echo(self, value):
        return settled(value)

    def ask_back(self, value):
        return self.caller.echo(value)

    def never(self):
        return Future()

    def unpicklable(self):
        return settled(threading.Lock())


@pytest.fixture(scope="module")
def group():
    group = execnet.Group()
    yield group
    group.terminate(0.1)


def connect(group):
    gateway = group.makegateway("popen")
    channel = gateway.remote_exec(SERVER)
    channel.send([str(Path(__file__).parent), *sys.path])
    link = Link(channel)
    link.serve(Echo())
    return link.other_side, gateway


@pytest.fixture(scope="module")
def peer(group):
    return connect(group)[0]


def test_values_and_errors_come_back(peer):
    assert peer.echo(value="é").result(30) == "é"
    with pytest.raises(StepFailed, match="no"):
        peer.echo(StepFailed("no")).result(30)
    with pytest.raises(TypeError, match="pickle"):
        peer.unpicklable().result(30)


def test_large_calls_in_both_directions_at_once_keep_their_own_replies(peer):
    texts = [str(number) * 200_000 for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda text: peer.ask_back(text).result(30), texts)
        assert list(replies) == texts


def test_a_dead_process_fails_waiting_and_later_calls(group):
    peer, gateway = connect(group)
    waiting = peer.never()
    gateway.remote_exec("import os; os._exit(9)")
    with pytest.raises(WorkerLost):
        waiting.result(30)
    with pytest.raises(WorkerLost):
        peer.echo(1).result(30)
