"""A backend that catches a model's exception cannot turn a stop or an outage into a score."""

import threading
from contextlib import suppress

import pytest

from fakes.server import Reply
from pytest_locomo import Agent
from rig import Verbatim

ONE = "sample-1"
DOWN = Reply(503, {"error": {"message": "overloaded"}})
REFUSED = Reply(400, {"error": {"message": "no such field"}})
NO_QUOTA = Reply(429, {"error": {"message": "insufficient_quota"}})
FLAGS = {"judge": "lexical", "retry_for": 0.01}


def ask(backend, text, **fields):
    messages = [{"role": "user", "content": f"<session> {text}"}]
    backend.workspace.openai().chat.completions.create(model="m", messages=messages, **fields)


class Tolerant(Verbatim):
    persistent = True

    def store(self, namespace, session):
        with suppress(Exception):
            ask(self, session.id)
            super().store(namespace, session)


class Threaded(Tolerant):
    def store(self, namespace, session):
        thread = threading.Thread(target=super().store, args=[namespace, session])
        thread.start()
        thread.join()


class Wrapping(Tolerant):
    def store(self, namespace, session):
        try:
            ask(self, session.id)
        except Exception as error:
            raise ConnectionError("extraction failed") from error
        Verbatim.store(self, namespace, session)


class Apologetic(Verbatim, Agent):
    def answer(self, namespace, query):
        try:
            ask(self, query)
        except Exception:
            return "Sorry."
        return "Fine."


@pytest.mark.parametrize("kind", [Tolerant, Threaded, Wrapping])
@pytest.mark.parametrize("fault", ["budget", NO_QUOTA, DOWN], ids=["budget", "quota", "outage"])
def test_an_ingestion_that_met_a_stop_or_an_outage_is_done_again(rig, models, kind, fault):
    stores = {}
    if fault != "budget":
        models.when("extract", fault, about="session_2")
    budget = 45 if fault == "budget" else 0
    with suppress(Exception):  # With nothing stored, a used-up quota is a usage error.
        rig.run(kind(stores), ONE, token_budget=budget, **FLAGS)
    assert [ingestion.state for ingestion in rig.outcome.ingestions] == ["started"]
    assert not any(record.memories for record in rig.outcome.records.values())

    models.fault = lambda call: None
    report = rig.run(kind(stores), ONE, **FLAGS)
    assert (report.complete, report.overall.recall, report.warnings) == (True, 1, [])


def test_after_an_outage_the_rest_of_the_step_waits_for_no_model(rig, models):
    models.when("extract", DOWN)
    rig.run(Tolerant(), ONE, **FLAGS)
    assert {str(call.body["messages"]) for call in models.made("extract")} == {
        "[{'role': 'user', 'content': '<session> session_1'}]"
    }


def test_an_agents_apology_for_a_stop_is_not_its_answer(rig, models):
    assert not rig.run(Apologetic(), ONE, token_budget=200, **FLAGS).complete
    report = rig.run(Apologetic(), ONE, **FLAGS)
    assert {entry.answer for entry in report.questions} == {"Fine."}


def flaws(report):
    return [note.sentence for note in report.notes if note.kind == "flaw"]


def test_absorbed_refusals_are_counted_once_and_stay_with_the_memories(rig, models):
    models.when("extract", REFUSED, about="session_2")
    models.when("extract", REFUSED, about="session_3")
    stores = {}
    first = rig.run(Tolerant(stores), ONE, **FLAGS)
    [flaw] = flaws(first)
    assert first.complete
    assert "2 refused model calls" in flaw
    assert "no such field" in str(first.notes)
    assert flaws(rig.run(Tolerant(stores), ONE, **FLAGS)) == [flaw]
    reuse = {"reuse": "r", "from": "search", "run": "again"}
    assert flaws(rig.run(Tolerant(stores), ONE, **reuse, **FLAGS)) == [flaw]


def test_refusals_in_answers_do_not_pass_to_a_run_that_answers_anew(rig, models):
    class Lasting(Apologetic):
        persistent = True

    models.when("extract", REFUSED)
    assert "32 refused model calls" in flaws(rig.run(Lasting(), ONE, **FLAGS))[0]
    models.fault = lambda call: None
    reuse = {"reuse": "r", "from": "search", "run": "again"}
    assert flaws(rig.run(Lasting(), ONE, **reuse, **FLAGS)) == []


def test_a_streamed_request_counts_as_refused(rig, models):
    class Streaming(Verbatim):
        def store(self, namespace, session):
            with suppress(Exception):
                ask(self, session.id, stream=True)

    report = rig.run(Streaming(), ONE, **FLAGS)
    assert flaws(report)
    assert "unstreamed" in str(report.notes)
