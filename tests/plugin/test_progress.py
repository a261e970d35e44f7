"""The line that says how far a run is."""

import threading

import pytest

LEASE = "When did Ines sign"


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_progress_is_printed_while_a_test_waits(project, models, workers):
    shown = threading.Event()
    models.when("answer", lambda _: shown.wait(60) and None, about=f"Question: {LEASE}")
    with project.begin(*workers) as process:
        line = next(line for line in process.stdout if "questions 63/64" in line)
        shown.set()
        process.communicate()
    assert "score so far 1.000" in line
    assert "left" in line
    assert "\x1b" not in line
