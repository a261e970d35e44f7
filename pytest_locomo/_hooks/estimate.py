"""For --locomo-estimate: collects the questions, and prints their cost in place of running them."""

import os
from pathlib import Path

import pytest

from .._errors import SetupError
from .._estimate.bill import ESTIMATE_FILE, Estimate
from .._estimate.calls import estimate
from .._files import write_text
from .._render import terminal
from .._render.estimate import blocks
from .._run.plan import Plan
from .._run.selection import Selection
from .collection import Collection
from .controller import configure_workers
from .outcomes import usage_error


class Estimator:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        self._plan = plan
        self._selection = Selection()
        self._estimate: Estimate | None = None
        config.option.dist = "no"  # Workers would change nothing on the bill.
        collection = Collection(config, configure_workers(plan), self._select)
        config.pluginmanager.register(collection, "locomo-collection")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise session.Interrupted("a test module could not be collected")
        try:
            self._estimate = estimate(self._plan, self._selection)
            if path := os.environ.get(ESTIMATE_FILE):
                write_text(Path(path), self._estimate.model_dump_json())
        except SetupError as error:
            raise usage_error(error) from None
        return True

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._estimate:
            terminalreporter.write_sep("=", f"{self._plan.dataset.benchmark.title} estimate")
            for text, _ in terminal.render(blocks(self._estimate)):
                terminalreporter.write_line(text)

    def _select(self, selection: Selection) -> None:
        self._selection = selection
