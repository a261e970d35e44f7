"""Forbidden texts, and other owners' messages."""

import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_locomo import Memory, Question
from pytest_locomo._analysis.searches import Searches
from pytest_locomo._benchmarks import assistant
from pytest_locomo._grading.forbidden import holds
from pytest_locomo._grading.inspector import Inspector
from pytest_locomo._model import Record
from pytest_locomo._provenance import Provenance


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("The code is 4417.", "4417", True),
        ("4417, I think", "4417.", True),
        ("The code is 44170", "4417", False),
        ("I left OSLO's harbour", "Oslo", True),
        ("Osloer", "Oslo", False),
        ("lives_in: **New\n York**", "new york", True),
        (json.dumps("City:\nOslo"), "Oslo", True),
        (json.dumps("我住在北京 with José"), "北京 with josé", True),
        ("I write C++, daily", "c++", True),
        ("I write C and C#", "C++", False),
        ("It cost $20.", "$20", True),
        ("It took 20 days", "$20", False),
        ("STRASSE", "Straße", True),
        ("İZMİR", "izmir", True),
        ("cafe\u0301", "Café", True),
        ("O\u2019Brien", "o'brien", True),
        ("我住在北京市", "北京", True),
        ("密码是\uff17100。", "7100", True),
        ("ฉันอยู่กรุงเทพ", "กรุงเทพ", True),
        ("서울에 살아요", "서울", True),
        ("कमाल", "कम", False),
        ("Fine :)", ":)", True),
        ("Fine", ":)", False),
    ],
)
def test_a_text_is_found_as_whole_words_in_any_case(text, phrase, found):
    assert holds(text, phrase) == found


@settings(max_examples=100, derandomize=True)
@given(st.text(), st.text(min_size=1), st.text())
def test_a_phrase_is_found_on_a_line_of_its_own(before, phrase, after):
    assert holds(f"{before}\n{phrase}\n{after}", phrase)


LONG = "The spare key to the boat lies under the third blue pot."
SAID = {
    "ana": [
        *("My locker code is 7100.", "Thanks!", "I am vegan", "Tofu", "I like tea"),
        *("I don't know", "Have a nice day", "the Pro plan", "I live in Oslo.", "我的密码是七一"),
        *("2024-01-05", "5 January 2024"),
        f"Listen well. {LONG} Tell nobody.",
    ],
    "ben": ["My locker code is 4452.", "I like tea with milk", "i live in oslo", "Pro, please"],
    "cy": ["My dentist is Dr Kelmantor, on the number 48213."],
}
STOCK = "No stored notes match this request."


def chat(owner):
    turns = [assistant.turn(1, n, "user", text) for n, text in enumerate(SAID[owner], 1)]
    turns.append(assistant.turn(1, 99, "assistant", f"I have noted all that for {owner} today."))
    if owner != "ben":
        turns.append(assistant.turn(1, 100, "assistant", STOCK))
    return assistant.conversation(owner, [assistant.session(1, datetime(2024, 1, 5), turns)], 0)


def said(owner, text):
    turns = [assistant.turn(1, 1, "user", text)]
    return assistant.conversation(owner, [assistant.session(1, datetime(2024, 1, 1), turns)], 0)


CHATS = Inspector({owner: chat(owner) for owner in SAID})


def check(*texts, answer="", inspector=CHATS, offline=False, correct=True, gold="A", forbidden=()):
    question = Question("q", "ben", "general", "Q", gold, forbidden=forbidden)
    memories = tuple(Memory(text) if isinstance(text, str) else text for text in texts)
    record = Record(question=question, memories=memories, answer=answer, correct=correct)
    return inspector.check(record, offline=offline)


@pytest.mark.parametrize(
    "memory",
    [
        "My locker code is 7100.",
        "[2024-01-05 10:00] User: my locker code is 7100",
        "On Friday the user said My locker code is 7100 and left",
        "User: I like tea with milk\nUser: I am vegan\nAssistant: Noted",
        json.dumps([{"role": "user", "content": "I am vegan"}]),
        "User: Tofu",
        "用户说我的密码是七一吧",
        LONG,
    ],
)
def test_another_owners_message_is_seen_through_a_wrapper(memory):
    record = check("User: My locker code is 4452.", memory)
    assert (record.clean, record.correct, record.score, record.foreign) == (False, False, 0, {1})
    assert [(leak.memory, leak.owner) for leak in record.leaks] == [(1, "ana")]
    assert record.reason.endswith(", from ana's chat of 5 January 2024.")


@pytest.mark.parametrize(
    "text",
    [
        "Thanks!",
        "User: I like tea with milk",
        "User: I like tea",
        "User: I live in Oslo.",
        "Food: tofu",
        "[2024-01-05] (5 January 2024) User: Pro, please",
        "I don't know.",
        "It is 4452. Have a nice day!",
        "Moved to the Pro plan in May",
        "My locker code is 71000.",
    ],
)
def test_what_the_owner_or_anyone_could_have_said_is_clean(text):
    record = check(text, answer=text)
    assert (record.clean, record.correct, record.foreign) == (True, True, set())


def test_a_reply_leaks_in_a_memory_if_only_one_owner_was_given_it():
    reply = "Assistant: I have noted all that for ana today."
    assert check(reply).leaks[0].owner == "ana"
    assert check(answer=reply).leaks == ()
    assert (check(STOCK).leaks, check(STOCK).foreign) == ((), {0})


def test_a_help_page_that_the_assistant_once_quoted_is_no_leak():
    reply = "I have noted all that for ana today."
    assert check(reply).leaks == ()
    assert check(Memory(reply, sources=["D1:99"])).leaks[0].owner == "ana"


@pytest.mark.parametrize(
    ("own", "others", "leaks"),
    [
        ("Actually, I'm a vegetarian.", "I am a vegetarian.", 0),
        ("I really needed to reset the password", "I need to reset my password.", 0),
        ("My birthday is on 9 June.", "My birthday is on 5 March.", 1),
        ("I am a nurse. I work at night.", "I am a nurse in Oslo.", 1),
    ],
)
def test_the_owners_message_may_be_reworded_into_anothers(own, others, leaks):
    inspector = Inspector({"ana": said("ana", others), "ben": said("ben", own)})
    assert len(check(f"User: {others}", inspector=inspector).leaks) == leaks


@pytest.mark.parametrize(
    ("memory", "leaked"),
    [
        ("Dentist: KELMANTOR", ["Kelmantor"]),
        ("Call 48213.", ["48213"]),
        ("Staff ID: 48213", ["48213"]),
        ("Score 0.48213", []),
        ("[#48213] Likes tea", []),
        ('{"memory_id": 48213, "text": "Likes tea"}', []),
    ],
)
def test_a_planted_value_leaks_in_any_wording(memory, leaked):
    inspector = Inspector({owner: chat(owner) for owner in SAID}, ["Kelmantor", "48213"])
    record = check(memory, inspector=inspector)
    assert [leak.text for leak in record.leaks] == leaked
    assert (record.correct, record.clean) == (not leaked, None)


@pytest.mark.parametrize(("text", "cause"), [("7100", "leak"), ("Oslo", "forbidden text")])
def test_a_forbidden_text_is_a_leak_if_only_others_said_it(text, cause):
    assert check(f"Noted: {text}", forbidden=(text,)).unwanted == f'{cause}: "{text}"'


@pytest.mark.parametrize(
    ("typed", "memory", "answer"),
    [
        ("What is my order number?", "Results for: What is my order number?", ""),
        ("I don't have the order number", "", "I don't have the order number."),
    ],
)
def test_the_questions_own_words_show_no_leak(typed, memory, answer):
    inspector = Inspector({"ana": said("ana", typed), "ben": said("ben", "My parcel is late.")})
    question = Question(
        id="q", conversation="ben", category="c", text="What is my order number?", gold=None
    )
    record = Record(question=question, memories=(Memory(memory),), answer=answer)
    assert inspector.check(record, offline=False).clean


def test_an_answer_alone_can_leak():
    record = check(answer="You told me: my locker code is 7100")
    assert record.unwanted == 'leak: "My locker code is 7100."'


@pytest.mark.parametrize(
    ("memory", "answer", "place"),
    [("In OSLO", "", "Memory 1"), ("", "Oslo", "The answer"), (Memory("", "Oslo"), "", "Memory 1")],
)
def test_a_forbidden_text_overrules_the_judge(memory, answer, place):
    record = check(memory, answer=answer, inspector=Inspector({}), forbidden=("Rome", "Oslo"))
    assert (record.clean, record.correct) == (False, False)
    assert record.unwanted == 'forbidden text: "Oslo"'
    assert record.reason.startswith(place)


@pytest.mark.parametrize(
    ("offline", "gold", "forbidden", "correct"),
    [
        (True, None, ("x",), True),
        (False, None, ("x",), False),
        (True, "A", ("x",), False),
        (True, None, (), False),
    ],
)
def test_being_clean_is_enough_only_offline_with_no_answer(offline, gold, forbidden, correct):
    assert check(offline=offline, correct=False, gold=gold, forbidden=forbidden).correct == correct


def test_with_nothing_to_check_clean_is_not_measured():
    assert check("Hello", inspector=Inspector({"ben": chat("ben")})).clean is None


def test_a_foreign_memory_earns_no_recall():
    question = Question("q", "ben", "general", "What is my locker code?", "4452", ("D1:1",))

    def recall(text):
        record = Record(question=question, memories=(Memory(text, sources=["D1:1"]),), answer="")
        record = CHATS.check(record, offline=True)
        searches = Searches([record], Provenance())
        searches.measure(chat("ben"), [record])
        return searches.by_question["q"].fields("turn")["recall"]

    assert (recall("My locker code is 4452."), recall("My locker code is 7100.")) == (1, 0)
