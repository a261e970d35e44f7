"""Options, fixtures and wiring. Every pytest run loads this, so it imports nothing else.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from . import Backend, Question, Result

# Name, metavar (None for a switch), help. These start or name a run, so have no ini twin.
STARTING = (
    ("backend", "NAME", "Run LoCoMo on a built-in, an entry point or module:Class."),
    ("answers", "FILE", "Run LoCoMo's judge on the answers in this file."),
    ("run", "ID", "Name the run, and resume it if it exists."),
    ("reuse", "ID", "Take the earlier phases from this run."),
    ("from", "PHASE", "The first phase not to reuse: search, answer or judge."),
    ("ingest-only", None, "Ingest, and ask nothing."),
    ("conformance", None, "Check that the backend keeps its contract."),
)
TWINNED = (
    ("option", "KEY=VALUE", "A backend's own setting. Repeatable."),
    ("dataset", "PATH", "A dataset, or 'sample'. Default: LoCoMo, downloaded once."),
    ("offline", None, "No model: an extractive answerer and the lexical judge."),
    ("model", "MODEL", "The answering model. Default: $MODEL, else gpt-4o-mini."),
    ("judge", "JUDGE", "lenient (default), strict or lexical."),
    ("judge-model", "MODEL", "Default: gpt-4o-mini."),
    ("judge-repeats", "N", "Take the majority of this odd number of verdicts."),
    ("answer-prompt", "FILE", "A prompt with {question} and {context}."),
    ("judge-prompt", "FILE", "A prompt with {question}, {gold_answer} and {generated_answer}."),
    ("relevance", None, "Have the judge's model rate memories that have no sources."),
    ("top-k", "N", "Memories to ask for. Default: the backend's own."),
    ("limit", "N", "Run a stratified sample of the selected questions."),
    ("seed", "N", "The sample's seed. Default: 0."),
    ("concurrency", "N", "Questions in flight over all workers. Default: 32."),
    ("timeout", "SECONDS", "The longest wait for one call. Default: 60."),
    ("retry-for", "SECONDS", "The longest outage to sit out. Default: 60."),
    ("ingest-timeout", "SECONDS", "The longest wait for one conversation. Default: 21600."),
    ("token-budget", "N", "Stop, resumably, after this many tokens. Default: 0, no limit."),
    ("no-cache", None, "Neither read nor fill the cache of model replies."),
    ("fail-under", "GATE", "[CATEGORY.][METRIC=]VALUE, as 0.7 or temporal.f1=60%%. Repeatable."),
    ("baseline", "ID|FILE", "Fail on a significant drop from this run."),
    ("max-drop", "VALUE", "Also fail on any drop from the baseline past this, as 0.02."),
    ("errata", "FILE", "Also show the score without these disputed questions."),
    ("report-dir", "DIR", "Default: reports."),
    ("show-wrong", None, "Print each wrong answer, as -v does."),
    ("question-field", "NAME", "The question's field in --locomo-answers."),
    ("answer-field", "NAME", "The answer's field in --locomo-answers."),
    ("verdict-field", "NAME", "The verdict's field in --locomo-answers."),
)
REPEATABLE = ("option", "fail-under")
RUNNER = "locomo-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("locomo", "the LoCoMo memory benchmark")
    for name, metavar, text in STARTING + TWINNED:
        if metavar is None:
            group.addoption(f"--locomo-{name}", action="store_true", default=None, help=text)
        else:
            action = "append" if name in REPEATABLE else "store"
            group.addoption(f"--locomo-{name}", action=action, metavar=metavar, help=text)
    for name, metavar, _ in TWINNED:
        kind: Any = {None: "bool", "N": "int", "SECONDS": "float"}.get(metavar, "string")
        kind = "linelist" if name in REPEATABLE else kind
        parser.addini(_attribute(name), f"Default of --locomo-{name}.", kind, default=None)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(args: list[str]) -> None:
    # The locomo command's spellings are too general to claim in every pytest run.
    if any(arg.startswith("--locomo-answers") for arg in args):
        fields = ("--question-field", "--answer-field", "--verdict-field")
        args[:] = [f"--locomo-{a[2:]}" if a.partition("=")[0] in fields else a for a in args]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not _flags(config):
        return None
    from ._hooks.arguments import restart_if_misled
    from ._hooks.garbage import collect_less

    collect_less(config)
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
    question: Question = _runner(request).question(request.param)
    return question


@pytest.fixture
def locomo_result(request: pytest.FixtureRequest, locomo_question: Question) -> Result:
    """What became of locomo_question: its memories, answer, verdict and scores."""
    result: Result = _runner(request).result(request, locomo_question)
    return result


def _attribute(name: str) -> str:
    return f"locomo_{name.replace('-', '_')}"


def _flags(config: pytest.Config) -> dict[str, Any]:
    names = (_attribute(name) for name, _, _ in STARTING + TWINNED)
    return {name: value for name in names if (value := config.getoption(name)) is not None}


def _runner(request: pytest.FixtureRequest) -> Any:
    runner = request.config.pluginmanager.get_plugin(RUNNER)
    return runner or pytest.skip("needs a LoCoMo run: add --locomo-backend")
