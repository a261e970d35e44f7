"""Options, fixtures and wiring. Every pytest run loads this, so it imports nothing else.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from . import Backend, Question, Result
    from ._hooks.runner import Runner
    from ._testing.users import User

# Name, metavar (None for a switch), help. These start or name a run, so have no ini twin.
STARTING = (
    ("backend", "NAME", "Run LoCoMo on a built-in, an entry point or module:Class."),
    ("answers", "FILE", "Run LoCoMo's judge on the answers in this file."),
    ("run", "ID", "Name the run, and resume it if it exists."),
    ("reuse", "ID", "Take the earlier phases from this run."),
    ("from", "PHASE", "The first phase not to reuse: search, answer or judge."),
    ("ingest-only", None, "Ingest, and ask nothing."),
    ("estimate", None, "Print the calls, tokens and cost that the run would take, and stop."),
    ("conformance", None, "Check that the backend keeps its contract."),
    ("explore", None, "Also search for the backend's bugs, and write a test for each."),
)
TWINNED = (
    ("option", "KEY=VALUE", "A backend's own setting. Repeatable."),
    ("dataset", "PATH", "A benchmark's name, a file, or 'sample'. Default: LoCoMo."),
    ("questions", "FILE", "The questions for chat logs, or 'scenarios'."),
    ("offline", None, "No model: an extractive answerer and the lexical judge."),
    ("model", "MODEL", "The answering model. Default: $MODEL, else gpt-6-luna."),
    ("param", "KEY=VALUE", "A further field in each request to that model. Repeatable."),
    ("judge", "JUDGE", "lenient (default), strict or lexical."),
    ("judge-model", "MODEL", "Default: gpt-6-luna."),
    ("judge-param", "KEY=VALUE", "A further field in each request to the judge. Repeatable."),
    ("judge-repeats", "N", "Take the majority of this odd number of verdicts."),
    ("answer-prompt", "FILE", "A prompt with {question} and {context}."),
    ("judge-prompt", "FILE", "A prompt with {question}, {gold_answer} and {generated_answer}."),
    ("relevance", None, "Have the judge's model rate memories that have no sources."),
    ("diagnose", None, "Find out whether each missed fact was stored, and its rank."),
    ("top-k", "N", "Memories to ask for. Default: the backend's own."),
    (
        "max-context",
        "CHARS",
        "Use only this much of a search. Default: 4000 on scenarios, else all.",
    ),
    ("limit", "N", "Run a stratified sample of the selected questions."),
    ("seed", "N", "The seed of a sample, and of the scenarios. Default: 0."),
    ("concurrency", "N", "Questions in flight over all workers. Default: 32."),
    ("timeout", "SECONDS", "The longest wait for one call. Default: 600."),
    ("retry-for", "SECONDS", "The longest outage to sit out. Default: 60."),
    ("ingest-timeout", "SECONDS", "The longest wait for one conversation. Default: 21600."),
    ("token-budget", "N", "Stop, resumably, after this many tokens. Default: 0, no limit."),
    ("cost-budget", "USD", "Stop, resumably, after this many dollars. Default: 0, no limit."),
    ("cache", None, "Keep replies between runs for a model with no list price too."),
    ("no-cache", None, "Neither read nor fill the cache of model replies."),
    ("fail-under", "GATE", "[CATEGORY.][METRIC=]VALUE, as 0.7 or temporal.f1=60%%. Repeatable."),
    ("fail-over", "CEILING", "MEASURE[.p50|.p95]=VALUE, as context_characters=4000. Repeatable."),
    (
        "metric",
        "NAME",
        "What the baseline tests, as recall, temporal.recall or each.recall. Repeatable.",
    ),
    ("baseline", "ID|FILE", "Fail on a significant drop from this run."),
    ("max-drop", "VALUE", "Also fail on any drop from the baseline past this, as 0.02."),
    ("errata", "FILE", "Also show the score without these disputed questions."),
    ("report-dir", "DIR", "Default: reports."),
    ("show-wrong", None, "Print each wrong answer, as -v does."),
    ("question-field", "NAME", "The question's field in --locomo-answers."),
    ("answer-field", "NAME", "The answer's field in --locomo-answers."),
    ("verdict-field", "NAME", "The verdict's field in --locomo-answers."),
)
REPEATABLE = ("option", "param", "judge-param", "fail-under", "fail-over", "metric")
RUNNER = "locomo-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("locomo", "the LoCoMo memory benchmark")
    for name, metavar, text in STARTING + TWINNED:
        if metavar is None:
            group.addoption(f"--locomo-{name}", action="store_true", default=None, help=text)
        else:
            action = "append" if name in REPEATABLE else "store"
            group.addoption(f"--locomo-{name}", action=action, metavar=metavar, help=text)
    # pytest's native TOML table, new in version 9, takes a number only for an option of that type.
    kinds = {"N": "int", "CHARS": "int", "SECONDS": "float", "USD": "float"}
    numbers = kinds if pytest.version_tuple[:1] >= (9,) else {}
    for name, metavar, _ in TWINNED:
        kind: Any = numbers.get(metavar, "string") if metavar else "bool"
        kind = "linelist" if name in REPEATABLE else kind
        parser.addini(_attribute(name), f"Default of --locomo-{name}.", kind, default=None)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not _flags(config):
        return None
    from ._hooks.arguments import restart_if_misled

    return restart_if_misled(config)


def pytest_configure(config: pytest.Config) -> None:
    if (flags := _flags(config)) and not config.getoption("help"):
        from ._hooks.wiring import activate

        activate(config, flags, [_attribute(name) for name, _, _ in TWINNED])


@pytest.fixture(scope="session")
def locomo_backend(request: pytest.FixtureRequest) -> Iterator[Backend]:
    """The memory system under test. Override it in the root conftest.py."""
    yield from _runner(request).backend(request)


@pytest.fixture
def locomo_question(request: pytest.FixtureRequest) -> Question:
    """Each selected question in turn."""
    return _runner(request).question(request.param)


@pytest.fixture
def locomo_result(request: pytest.FixtureRequest, locomo_question: Question) -> Result:
    """What became of locomo_question: its memories, answer, verdict and scores."""
    return _runner(request).result(request, locomo_question)


@pytest.fixture
def locomo_user(request: pytest.FixtureRequest) -> Iterator[Callable[[str], User]]:
    """locomo_user("ana") says, hears, searches and is erased, in a new namespace."""
    from ._hooks.own_tests import users

    yield from users(request, _flags(request.config), [_attribute(name) for name, _, _ in TWINNED])


def _attribute(name: str) -> str:
    return f"locomo_{name.replace('-', '_')}"


def _flags(config: pytest.Config) -> dict[str, Any]:
    names = (_attribute(name) for name, _, _ in STARTING + TWINNED)
    return {name: value for name in names if (value := config.getoption(name)) is not None}


def _runner(request: pytest.FixtureRequest) -> Runner:
    runner: Runner | None = request.config.pluginmanager.get_plugin(RUNNER)
    return runner or pytest.skip("needs a LoCoMo run: add --locomo-backend")
