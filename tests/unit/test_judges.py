"""Judges: which one a benchmark chooses, what it asks a model, and how its votes combine."""

import asyncio

import pytest

from fakes.provider import ENDPOINT, Provider, ok
from pytest_locomo import Memory, Question, SetupError
from pytest_locomo._benchmarks.beam import BEAM
from pytest_locomo._benchmarks.locomo import LOCOMO
from pytest_locomo._errors import StepFailed
from pytest_locomo._grading.judges import Attempt, JudgeChoice, RuleJudge, Vote, majority
from pytest_locomo._llm.cache import ReplyCache
from pytest_locomo._llm.model import Model
from pytest_locomo._model import Marking

WHERE = Question("c-q000", "c", "single_hop", "Where?", "Oslo")
PROSE = "If the answer said Oslo, it is CORRECT. It says Paris."


def choice(**flags):
    return JudgeChoice(lambda: Model(ENDPOINT, "m"), **flags)


def vote(replies, declared=LOCOMO, question=WHERE, cache=None):
    said = iter(replies)
    provider = Provider(lambda body: ok(next(said)), cache=cache)
    judging = declared.judge(choice()).vote(provider.pool, Attempt(question, "Paris"), 0)
    return provider.run(judging), provider.bodies


def test_prose_gets_one_more_message_in_the_same_conversation():
    found, (first, second) = vote([PROSE, "WRONG"])
    assert (found.correct, found.reason, found.seconds > 0) == (False, PROSE, True)
    assert second["messages"][:2] == [*first["messages"], {"role": "assistant", "content": PROSE}]
    assert "one word" in second["messages"][2]["content"]
    assert "response_format" in first.keys() - second.keys()


def test_a_draft_in_the_reasoning_is_no_verdict():
    found, sent = vote(['<thought>{"label": "CORRECT"}?</thought>{"label": "WRONG"}'])
    assert (found.correct, len(sent)) == (False, 1)


def test_prose_twice_is_an_error_that_is_not_cached(tmp_path):
    cache = ReplyCache(tmp_path)
    error, sent = vote([PROSE, "As I said."], cache=cache)
    assert (type(error), len(sent)) == (StepFailed, 2)
    assert "no clear verdict" in str(error)
    assert len(vote([PROSE, "WRONG"], cache=cache)[1]) == 2
    assert vote([], cache=cache) == (Vote(False, PROSE, None), [])
    cache.close()


@pytest.mark.parametrize(
    ("replies", "marks", "correct"),
    [(["Half of it, so 1 of 2.", "0.5", "0.5"], 0.5, True), (["0.5", '{"score": 0}'], 0.25, False)],
)
def test_a_rubric_scores_the_mean_of_its_items(replies, marks, correct):
    items = Marking(items=("Oslo", "in May"))
    question = Question("c-q000", "c", "summarization", "Where?", "Oslo", _marking=items)
    found, _ = vote(replies, BEAM, question)
    assert (found.score, found.correct) == (marks, correct)


def test_a_rubric_item_keeps_the_judges_reason_without_its_json():
    question = Question("q", "c", "summarization", "Where?", "", _marking=Marking(items=("Oslo",)))
    found, _ = vote(['{"reason": "It names Oslo.", "score": 1}'], BEAM, question)
    assert found.items == [(1, "It names Oslo.")]


@pytest.mark.parametrize(
    ("scores", "middle"), [([1, 0, 0], 0), ([0, 1, 1], 1), ([1, 0.25, 0.5], 0.5), ([1], 1)]
)
def test_the_middle_vote_is_the_verdict(scores, middle):
    votes = [Vote(score >= 0.5, f"It gets {score}.", None, score) for score in scores]
    assert majority(votes).reason == f"It gets {middle}."


def test_a_benchmarks_own_rule_sees_the_memories_and_wants_no_model():
    rule = RuleJudge("found", 1, lambda attempt: (len(attempt.memories), "Counted."))
    judge = rule(JudgeChoice(model=pytest.fail))
    found = asyncio.run(judge.vote(None, Attempt(WHERE, "", [Memory("Oslo")]), 0))
    assert (found.correct, judge.model, judge.provenance.judge) == (True, None, "found")
    with pytest.raises(SetupError, match="only the found judge"):
        rule(choice(name="strict"))


@pytest.mark.parametrize(
    ("declared", "flags", "name"),
    [
        (LOCOMO, {}, "lenient"),
        (LOCOMO, {"name": "strict"}, "strict"),
        (BEAM, {"name": "lenient"}, "beam"),
        (BEAM, {"offline": True}, "lexical"),
    ],
)
def test_the_flags_choose_among_a_benchmarks_judges(declared, flags, name):
    assert declared.judge(choice(**flags)).provenance.judge == name


def test_a_question_without_an_answer_has_a_rubric_of_its_own():
    judge, trick = LOCOMO.judge(choice()), Question("c-q001", "c", "adversarial", "Why?", None)
    assert "trick question" in judge.filled(trick, "No idea.")[0]
    assert "trick question" not in judge.filled(WHERE, "No idea.")[0]
