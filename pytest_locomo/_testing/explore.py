"""The tests that ``--locomo-explore`` runs: the conformance suite, and then one for each rule."""

from collections.abc import Callable
from functools import partial

import pytest

from . import rules
from .conformance import *  # noqa: F403
from .driver import Driver

Explore = Callable[[rules.Rule], None]


@pytest.fixture
def explore(request: pytest.FixtureRequest, driver: Driver) -> Explore:
    plugin = request.config.pluginmanager.get_plugin("locomo-runner")
    assert plugin
    return partial(plugin.explore, request.node, driver)


def test_users_are_apart(explore: Explore) -> None:
    explore(rules.APART)


def test_others_take_nothing_away(explore: Explore) -> None:
    explore(rules.OTHERS)


def test_erased_stays_gone(explore: Explore) -> None:
    explore(rules.ERASED)


def test_what_was_stored_stays(explore: Explore) -> None:
    explore(rules.STAYS)


def test_writes_at_once_all_count(explore: Explore) -> None:
    explore(rules.AT_ONCE)


def test_any_text_works(explore: Explore) -> None:
    explore(rules.ANY_TEXT)


def test_times_are_kept(explore: Explore) -> None:
    explore(rules.TIMES)


def test_the_best_is_first(explore: Explore) -> None:
    explore(rules.BEST)
