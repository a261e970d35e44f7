"""The tests that a run collects when it is given no paths."""

import pytest

from .._model import Record
from .outcomes import WrongAnswer


def test_locomo(locomo_result: Record) -> None:
    if locomo_result.falls_short:
        raise WrongAnswer(locomo_result)


def test_ingest(request: pytest.FixtureRequest, conversation: str) -> None:
    """Collected in place of the questions by --locomo-ingest-only."""
    runner = request.config.pluginmanager.get_plugin("locomo-runner")
    assert runner
    runner.ingest(request, conversation)
