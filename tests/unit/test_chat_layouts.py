"""Chat logs in the layouts that teams have them in."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import SetupError
from pytest_locomo._benchmarks.registry import read_dataset

AT = "2024-05-08T09:00:00Z"
UNIX = 1715158800
ASKED = {"role": "user", "content": "Any tea?"}
REPLY = {"role": "assistant", "content": "Oolong."}
BOTH = [["User: Any tea?", "Assistant: Oolong."]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")

    def read(logs, questions="question,answer\nQ,A"):
        path = folder / ("logs.csv" if isinstance(logs, str) else "logs.json")
        path.write_text(logs if isinstance(logs, str) else json.dumps(logs))
        (folder / "asked.csv").write_text(questions)
        return read_dataset(path, questions=folder / "asked.csv")

    return read


def sessions(dataset):
    (conversation,) = dataset.conversations.values()
    return conversation.sessions


def said(dataset):
    return [list(map(str, session.turns)) for session in sessions(dataset)]


def left_out(dataset):
    return str(dataset.notes[-1]).partition("Left out: ")[2]


def row(*messages, **fields):
    return {"user_id": "u1", "timestamp": AT, "messages": list(messages)} | fields


def at(message, time):
    return message | {"timestamp": time}


@pytest.mark.parametrize(
    "logs",
    [
        f"user_id,timestamp,role,content\nu1,{AT},user,Any tea?\nu1,{AT},assistant,Oolong.",
        "Export\n\nUser ID;Date;Time;Sender;Text\nu1;2024-05-08;9:01;Bot;Oolong.\n"
        "u1;2024-05-08;9:00;Customer;Any tea?",
        [at(ASKED, UNIX) | {"user_id": "u1"}, at(REPLY, UNIX) | {"userId": "u1"}],
        {"data": [at(message, AT) | {"metadata": {"user_id": "u1"}} for message in (ASKED, REPLY)]},
    ],
)
def test_a_message_a_row_is_the_same_dataset_as_a_session_a_row(read, logs):
    assert read(logs).fingerprint == read([row(ASKED, REPLY)]).fingerprint


def test_rows_of_messages_are_gathered_by_their_sessions_id(read):
    rows = [at(ASKED, AT) | {"user_id": "u1", "session_id": name} for name in "aba"]
    assert list(map(len, said(read(rows)))) == [2, 1]


@pytest.mark.parametrize(
    ("start", "times", "expected"),
    [
        ("05-08 09:00", ["05-08 09:00", "06-20 10:00"], ["05-08 09:00", "06-20 10:00"]),
        ("05-08 09:00", ["05-08 09:05", "05-08 21:00"], ["05-08 09:00"]),
        ("05-08 23:50", ["05-08 23:50", "05-09 00:20"], ["05-08 23:50"]),
        ("06-20 10:00", ["05-08 09:00", "06-20 10:00"], ["05-08 09:00", "06-20 10:00"]),
        ("05-08 15:00-08:00", ["05-08 23:00Z", "05-09 02:00Z"], ["05-08 15:00"]),
    ],
)
def test_a_thread_is_split_where_it_goes_on_another_day(read, start, times, expected):
    logs = [row(*(at(ASKED, f"2024-{time}") for time in times), timestamp=f"2024-{start}")]
    assert [f"{session.time:%m-%d %H:%M}" for session in sessions(read(logs))] == expected


def test_the_parts_of_a_thread_stand_in_order_among_other_threads(read):
    thread = row(at(ASKED, AT), at(REPLY, "2024-07-01"), id="long")
    dataset = read(
        [thread, row(ASKED, timestamp="2024-06-01")],
        "question,answer,after\nQ,A,long\nR,A,2024-06-15",
    )
    assert [s.turns[0].id for s in sessions(dataset)] == ["D1:1", "D2:1", "D3:1"]
    assert [question.after for question in dataset.questions.values()] == ["session_3", "session_2"]


OUTPUT = [
    {"type": "reasoning", "summary": []},
    {"type": "web_search_call", "status": "completed"},
    {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Oolong."}],
    },
]


@pytest.mark.parametrize(
    ("logs", "counts"),
    [
        (row(ASKED, response={"output": OUTPUT}), "1 'web_search_call' item, 1 reasoning step."),
        (row(ASKED, *OUTPUT), "1 'web_search_call' item, 1 reasoning step."),
        (row(ASKED, REPLY | {"content": "<think>Assam?</think>Oolong."}), "1 reasoning step."),
        (row(ASKED, REPLY, response="<think>Assam?</think>\nOolong."), "1 reasoning step."),
    ],
)
def test_what_was_not_said_is_left_out_and_counted(read, logs, counts):
    dataset = read([logs])
    assert (said(dataset), left_out(dataset)) == (BOTH, counts)


@pytest.mark.parametrize(
    ("logs", "warning"),
    [
        (row(ASKED, response={"candidates": [{"text": "Oolong."}]}), "1 logged answer left out"),
        (row(ASKED, completion="Oolong."), "1 logged answer left out"),
        (row(at(ASKED, "05/06/2024")), "1 message dated as the one before"),
    ],
)
def test_what_cannot_be_read_is_counted_and_named(read, logs, warning):
    (note,) = read([logs]).notes
    assert warning in str(note)
    assert "(first: logs.json: [0]." in str(note)


def node(parent, role, *parts, kind="text", **fields):
    content = {"content_type": kind, "parts": list(parts)}
    message = {"author": {"role": role}, "create_time": UNIX + 0.5, "content": content}
    return {"parent": parent, "message": message | fields}


HIDDEN = {"is_visually_hidden_from_conversation": True}
SPOKEN = {"content_type": "audio_transcription", "text": "Any tea?"}
CHATGPT = {
    "conversation_id": "c1",
    "create_time": UNIX,
    "current_node": "g",
    "safe_urls": [],
    "mapping": {
        "g": node("f", "assistant", "Oolong.", recipient="all"),
        "root": {"parent": None, "message": None},
        "a": node("root", "user", kind="user_editable_context", metadata=HIDDEN, create_time=None),
        "b": node("a", "user", "Any coffee?"),
        "c": node(
            "a", "user", {"content_type": "image_asset_pointer"}, SPOKEN, kind="multimodal_text"
        ),
        "d": node("c", "assistant", kind="thoughts"),
        "e": node("d", "assistant", "Likes tea.", recipient="bio"),
        "f": node("e", "tool", "Noted."),
    },
}


def test_chatgpts_export_is_read_along_its_current_branch(read):
    dataset = read(CHATGPT)
    assert said(dataset) == BOTH
    assert left_out(dataset) == (
        "1 image or other attachment, 1 reasoning step, 1 replaced message, 1 system message, "
        "1 tool call, 1 tool result."
    )
    assert said(read([CHATGPT, CHATGPT | {"conversation_id": "c2"}])) == BOTH * 2


def claude(name, parent, sender, text, **fields):
    return {"uuid": name, "parent_message_uuid": parent, "sender": sender, "text": text} | fields


BLOCKS = [{"type": "thinking", "thinking": "Assam?"}, {"type": "text", "text": "Oolong."}]
CLAUDE = {
    "uuid": "c1",
    "created_at": AT,
    "account": {"uuid": "u7"},
    "chat_messages": [
        claude("a", "0000", "human", "Any tea?", content=[], files=[{"file_name": "pot.png"}]),
        claude("b", "a", "assistant", "Coffee."),
        claude("c", "a", "assistant", "Assam? Oolong.", content=BLOCKS),
    ],
}


def test_claudes_export_is_read_along_its_last_branch(read):
    dataset = read([CLAUDE, CLAUDE | {"chat_messages": []}])
    assert (list(dataset.conversations), said(dataset)) == (["u7"], BOTH)
    assert left_out(dataset) == "1 image or other attachment, 1 reasoning step, 1 replaced message."


@pytest.mark.parametrize(
    "logs",
    [
        [{"id": "c1", "conversations": [{"from": "human", "value": "Any tea?"}]}],
        {"userId": "u1", "timestamp": AT, "input": [ASKED], "output": REPLY},
        [row() | {"messages": "Any tea?"}],
        ["Any tea?"],
        "user_id,prompt,reply\nu1,Any tea?,Oolong.",
    ],
)
def test_any_other_layout_is_refused_with_a_good_row(read, logs):
    with pytest.raises(SetupError, match=r"ana.*2024-05-08 13:56.*user.*Hello"):
        read(logs)


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in inner:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places(item, (*path, key))


EXPORTS = [[CHATGPT], [CLAUDE], [at(ASKED, AT) | {"user_id": "u1"}]]
VALUES = st.sampled_from([None, 0, True, "", "a", "g", [], [1], [[]], {}, {"a": {}}])


@given(st.sampled_from([(logs, path) for logs in EXPORTS for path in places(logs)]), VALUES)
def test_an_export_with_any_value_anywhere_is_read_or_refused(read, place, value):
    logs = inner = json.loads(json.dumps(place[0]))
    for key in place[1][:-1]:
        inner = inner[key]
    inner[place[1][-1]] = value
    try:
        outcome = bool(said(read(logs)))
    except SetupError as error:
        outcome = "logs" in str(error)
    assert outcome


RELEASED = [
    (row(at(ASKED, AT), at(REPLY, "2024-05-08T17:00:00Z")), "de1699180b1bebef"),
    (
        row(at(ASKED, 12.5), at(REPLY, "9:01"), timestamp="2024-05-08T23:59:00-08:00"),
        "aacfdd1c3d5b709a",
    ),
    (
        row({"role": "system", "content": "Hi"}, ASKED, response={"choices": [{"message": REPLY}]}),
        "ac71fc9a8dbb0c9d",
    ),
    (
        row(ASKED, at(REPLY, "0001-01-01T00:00:00Z"), response="Oolong.", output="done"),
        "de1699180b1bebef",
    ),
    (row(ASKED | {"content": "What is <think>this</think>?"}), "14c2aa65744d5e5f"),
    (
        row(at(ASKED, UNIX), {"type": "ai", "content": "Oolong."}, timestamp=None),
        "de1699180b1bebef",
    ),
]


@pytest.mark.parametrize(("logs", "fingerprint"), RELEASED)
def test_logs_that_a_release_read_rightly_keep_their_fingerprint(read, logs, fingerprint):
    assert read([logs]).fingerprint == fingerprint
