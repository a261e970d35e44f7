"""The benchmark."""

import pytest

from .._model import Result
from .outcomes import WrongAnswer


def test_locomo(locomo_result: Result) -> None:
    if not locomo_result.correct:
        raise WrongAnswer(locomo_result)


def test_ingest(request: pytest.FixtureRequest, conversation: str) -> None:
    """Collected in place of the questions by --locomo-ingest-only."""
    runner = request.config.pluginmanager.get_plugin("locomo-runner")
    assert runner
    runner.ingest(request, conversation)
