"""PersonaMem's reader, and questions with options."""

import csv
import gzip
import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.provider import ENDPOINT, Provider, ok
from locomo_backends._full_context import FullContext
from pytest_locomo import Agent, Memory, SetupError
from pytest_locomo._analysis.baseline import Baseline, as_report
from pytest_locomo._analysis.history import Scorecard, by_scale
from pytest_locomo._analysis.ranking import System, rank
from pytest_locomo._benchmarks.personamem import PERSONAMEM
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._errors import StepFailed
from pytest_locomo._grading import choices
from pytest_locomo._grading.answerers import AnswererChoice, Asked
from pytest_locomo._llm.model import Model
from pytest_locomo._llm.protocol import UnusableReply
from pytest_locomo._render import history, outline, ranking_writers
from rig import Verbatim

OPTIONS = ("(a) Try tea.", "(b) You'll want a strong coffee.", "(c) Try cocoa.", "(d) Try milk.")
MESSAGES = [
    ("system", "Persona: Ilse, a baker."),
    ("user", "User: I like tea."),
    ("assistant", "Assistant: Noted."),
    ("user", "User: What should I drink?"),
    ("user", "I have moved on to cocoa."),
    ("system", "Persona: Ilse, a baker."),
    ("user", "User: Now it is coffee."),
    ("assistant", "Assistant: Coffee, then."),
]
ROW = {
    "question_id": "q",
    "question_type": "recall_user_shared_facts",
    "user_question_or_message": "User: What should I drink?",
    "correct_answer": "(a)",
    "all_options": repr(list(OPTIONS)),
    "shared_context_id": "ilse",
    "end_index_in_shared_context": 3,
}


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(*changes, delimiter=","):
        folder = tmp_path_factory.mktemp("personamem")
        line = {"ilse": [{"role": role, "content": text} for role, text in MESSAGES]}
        (folder / "shared_contexts_32k.jsonl").write_text(json.dumps(line) + "\n")
        with (folder / "questions_32k.csv").open("w", newline="") as file:
            sheet = csv.DictWriter(file, ROW, delimiter=delimiter)
            sheet.writeheader()
            sheet.writerows(ROW | change for change in changes or [{}])
        return folder

    return write


def seen(dataset, question):
    return [turn.text for session in dataset.history(question).sessions for turn in session.turns]


@given(st.lists(st.integers(1, len(MESSAGES)), min_size=1, max_size=4))
def test_a_question_sees_exactly_the_messages_before_its_cut(write, cuts):
    dataset = read_dataset(write(*({"end_index_in_shared_context": cut} for cut in cuts)))
    for cut, question in zip(cuts, dataset.questions.values(), strict=True):
        said = (text.removeprefix(f"{role.title()}: ") for role, text in MESSAGES[:cut])
        assert seen(dataset, question) == list(dict.fromkeys(said))
        times = [session.time for session in dataset.history(question).sessions]
        assert times == sorted(set(times))


def test_a_question_keeps_its_options_apart_and_has_no_date_or_evidence(write):
    (q,) = read_dataset(write()).questions.values()
    assert (q.text, q.options, q.gold) == ("What should I drink?", OPTIONS, OPTIONS[0])
    assert (q.time, q.evidence) == (None, ())


def test_no_placeholder_date_is_written_into_a_memory(write):
    backend = FullContext()
    backend.ingest("n", *read_dataset(write()).conversations.values())
    assert backend.search("n", "", 1)[0].text.startswith("User: Persona: Ilse, a baker.\nUser: I")


def test_it_is_the_same_however_it_is_saved_or_named(write):
    plain, packed = read_dataset(write()), write()
    for path in list(packed.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert read_dataset(packed / "questions_32k.csv.gz").sha256 == plain.sha256
    resaved = write({"correct_answer": "A", "end_index_in_shared_context": "3.0"}, delimiter=";")
    assert read_dataset(resaved).fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    "change", [{"end_index_in_shared_context": 5}, {"all_options": repr([OPTIONS[0], "(b) No."])}]
)
def test_another_cut_or_option_is_another_dataset(write, change):
    last = {"end_index_in_shared_context": 5}, {"end_index_in_shared_context": 3}
    assert (
        read_dataset(write(change, *last)).fingerprint != read_dataset(write({}, *last)).fingerprint
    )


@pytest.mark.parametrize(
    ("column", "value", "phrase"),
    [
        ("end_index_in_shared_context", 9, "up to this history's 8"),
        ("end_index_in_shared_context", -1, "up to this history's 8"),
        ("end_index_in_shared_context", "0", "nothing is said before it"),
        ("shared_context_id", "other", "Use the files of one tier"),
        ("correct_answer", "(e)", "not one of"),
        ("all_options", "['Tea', 'Coffee']", "expected a list"),
        ("all_options", "['(a) Tea'", "expected a list"),
        ("user_question_or_message", "", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(write, column, value, phrase):
    with pytest.raises(SetupError, match=f"line 2, {column}: .*{phrase}"):
        read_dataset(write({column: value}))


def test_a_folder_holds_one_whole_tier(write):
    folder = write()
    (folder / "questions_128k.csv").touch()
    with pytest.raises(SetupError, match="several tiers"):
        read_dataset(folder)
    with pytest.raises(SetupError, match=r"needs both .* shared_contexts_128k\.jsonl"):
        read_dataset(folder / "questions_128k.csv")
    assert len(read_dataset(folder / "questions_32k.csv").questions) == 1


@pytest.mark.parametrize(
    "reply",
    [
        *("(c)", "C", "c.", "**(C)**", "c)", "Answer: C", "The answer is (c).", "try cocoa."),
        *("(c) Try cocoa.", "Not (a). <final_answer>(c)</final_answer>"),
        "I considered (a), but that is wrong. Final answer: C.",
        "(a) is tempting.\n\n**Final Answer:** (c) Try cocoa.",
        "Answer: A. No, wait. So the best option is C",
        *("(c)\n\nYou said that you like it.", "The answer is (c) because I recall cocoa."),
    ],
)
def test_a_reply_that_names_one_option(reply):
    assert choices.read_choice(reply, OPTIONS) == 2


@pytest.mark.parametrize("reply", ["", "(a) or (c)", "A cup of cocoa", "(e)", "I do not know."])
def test_a_reply_that_names_no_single_option(reply):
    with pytest.raises(UnusableReply):
        choices.read_choice(reply, OPTIONS)


def answer(*replies, offline=False):
    said = iter(replies)
    provider = Provider(lambda body: ok(next(said)))
    answerer = PERSONAMEM.answerer(AnswererChoice(lambda: Model(ENDPOINT, "m"), offline))
    asked = Asked("What should I drink?", options=OPTIONS)
    reply = provider.run(answerer.answer(provider.pool, asked, [Memory("I like cocoa.")]))
    return getattr(reply, "value", reply), [body["messages"] for body in provider.bodies]


@pytest.mark.parametrize(
    "reply",
    [
        *("Not (a)", "It can't be (a), so b", "(a) is wrong. C fits.", "Anything but (a)"),
        *("I considered (a), but cocoa is better.", "(a)\nNo, wait: C.", "(a) Try cocoa."),
        *("The wrong answer is (a).", "\n".join(OPTIONS), "The answer is a cup of cocoa."),
    ],
)
def test_an_option_that_is_only_mentioned_is_not_chosen(reply):
    assert choices.chosen(reply, OPTIONS) is None


def test_the_model_gets_the_options_in_order_and_is_asked_once_more():
    chosen, (first, second) = answer("(a) or (c)", "(c)")
    assert chosen == "(c)"
    assert "\n".join(OPTIONS) in first[0]["content"]
    assert [message["role"] for message in second] == ["user", "assistant", "user"]
    assert type(answer("(a) or (c)", "Either.")[0]) is StepFailed


def test_offline_the_choice_goes_by_the_memories_words():
    assert answer(offline=True) == ("(c)", [])


def test_only_the_gold_option_is_correct_and_no_option_is_an_error(write):
    (question,) = read_dataset(write()).questions.values()
    assert [choices.mark(question, letter)[0] for letter in "abcd"] == [1, 0, 0, 0]
    with pytest.raises(StepFailed, match="no single option"):
        choices.mark(question, "Tea, I think.")


def test_a_run_searches_with_the_question_alone_and_reports_the_floor_but_no_date(write, rig):
    backend = Verbatim()
    folder = write({}, {"correct_answer": "(b)", "end_index_in_shared_context": 8})
    report = rig.offline(backend, dataset=str(folder))
    assert backend.searched == ["What should I drink?"] * 2
    assert [len(entry.memories) for entry in report.questions] == [3, 7]
    assert {memory.time for memory in report.memories} == {None}
    overall = report.overall
    assert (overall.longest_option, overall.f1, overall.recall, overall.coverage) == (
        0.5,
        *[None] * 3,
    )


@pytest.fixture
def guessed(write, rig):
    """An offline run, in which the longest option is right only in the first of two categories."""
    folder = write({"correct_answer": "(b)"}, {"question_type": "suggest_new_ideas"})
    return rig.offline(Verbatim(), dataset=str(folder))


def test_a_history_shows_the_floor_of_a_run_and_of_its_baseline_file(guessed):
    stored = Baseline.model_validate_json(Baseline.of(guessed).model_dump_json())
    points = [Scorecard.of(own, datetime.now()) for own in (guessed, as_report(stored, "file"))]
    block = history.table(*by_scale(points))
    assert [row[3] for row in block.table] == ["longest option", "50.0", "50.0"]


def test_a_comparison_shows_each_categorys_floor_and_that_no_model_chose(guessed):
    ranking = rank([System("a", [guessed]), System("b", [guessed])])
    assert "| longest option | 50.00 | 100.00 | 0.00 |" in ranking_writers.to_markdown(ranking)
    title, *blocks = ranking_writers.to_terminal(ranking, detailed=True)
    assert any(row[0] == "longest option" for block in blocks for row in block.table or ())
    assert "offline" in title.title
    assert outline.system(guessed).endswith("offline")


class Scripted(Agent):
    def __init__(self, *replies):
        self.replies, self.asked = iter(replies), []

    def ingest(self, namespace, conversation):
        pass

    def answer(self, namespace, question):
        self.asked.append(question)
        return next(self.replies)


def test_an_agent_gets_the_options_and_one_more_try(write, rig):
    dataset, unsure, sure = str(write()), Scripted("Tea?", "(a) or (b)"), Scripted("Tea?", "(a)")
    failed = rig.run(unsure, dataset=dataset)
    assert (failed.errors, failed.graded, len(unsure.asked)) == (1, 0, 2)
    assert all("\n".join(OPTIONS) in asked for asked in unsure.asked)
    assert rig.run(sure, dataset=dataset).overall.judge == 1
