"""Chat logs in the layouts that teams have them in."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import SetupError
from pytest_locomo._benchmarks import chat_exports
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._inputs import folders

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


def test_a_message_whose_time_is_no_date_is_counted_and_named(read):
    (note,) = read([row(at(ASKED, "9:01"))]).notes
    assert "1 message dated as the one before" in str(note)
    assert "(first: logs.json: [0]." in str(note)


def table(*rows):
    return "\n".join(["user_id,session_id,timestamp,role,content", *map(",".join, rows)])


def exchanges(times, order):
    """A session for each letter, and an exchange for each of its times."""
    return [
        ("u1", name, f"2024-{time}", *[("user", f"Q{time}"), ("assistant", f"A{time}")][side])
        for name, time in times
        for side in order
    ]


@pytest.mark.parametrize("within_a_time", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "times",
    [
        [("a", "01-01 10:00"), ("a", "01-01 10:05"), ("b", "02-01 10:00")],
        [("a", "01-01 10:00"), ("b", "02-01 10:00")],
    ],
)
def test_a_table_that_is_newest_first_keeps_each_reply_after_its_question(
    read, times, within_a_time
):
    expected = said(read(table(*exchanges(times, (0, 1)))))
    assert expected[0][0].startswith("User")
    assert said(read(table(*exchanges(times[::-1], within_a_time)))) == expected


def test_a_column_of_numbers_orders_rows_with_one_time(read):
    rows = [at(REPLY, AT) | {"turn": 10}, at(ASKED, AT) | {"turn": 9}]
    assert said(read([each | {"user_id": "u1"} for each in rows])) == BOTH


def dated(*dates):
    return table(*(("u1", "", date, "user", "Hi") for date in dates))


@pytest.mark.parametrize(
    "dates",
    [
        ("05/02/2024 10:00", "25/03/2024 10:00"),
        ("2/5/24 10:00 AM", "3/25/24 10:00 AM"),
        ("5.2.2024", "2024-03-01", "25.3.2024"),
        ("10:00 05-02-2024", "10:00 25-03-2024"),
    ],
)
def test_a_columns_dates_are_read_in_the_one_order_that_fits_them_all(read, dates):
    asked = "question,answer,after,asked_at\nQ,A,06/02/2024,2/7/2024\nR,A,30/03/2024,3/30/2024"
    dataset = read(dated(*dates), asked)
    assert f"{sessions(dataset)[0].time:%d %B %Y}" == "05 February 2024"
    first = next(iter(dataset.questions.values()))
    assert (first.after, f"{first.time:%d %B}") == ("session_1", "07 February")


@pytest.mark.parametrize(
    "logs",
    [
        dated("05/02/2024", "06/03/2024"),
        dated("05/02/2024", "25/03/2024", "03/25/2024"),
        [row(at(ASKED, "05/02/2024"))],
    ],
)
def test_dates_that_fit_both_orders_or_neither_are_refused(read, logs):
    with pytest.raises(SetupError, match="'05/02/2024' can be read day first or month first"):
        read(logs)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("U1", "both 'U1' and 'u1'"),
        ("\uff551.", "have both"),
        ("N/A", "cannot be an owner"),
        ("", "missing 'user_id'"),
    ],
)
def test_no_row_is_lost_to_its_owner(read, other, message):
    rows = (f"{owner},c1,{AT},user,Hi" for owner in ("u1", other))
    logs = "\n".join(["user_id,conversation_id,timestamp,role,content", *rows])
    with pytest.raises(SetupError, match=message):
        read(logs, "user_id,question,answer\nu1,Q,A")


def test_an_owner_without_questions_is_counted(read):
    rows = [row(ASKED, user_id=owner) for owner in ("u1", "u11", "u12")]
    dataset = read(rows, "user_id,question,answer\nu1,Q,A")
    assert list(map(str, dataset.notes)) == ["Left out 1 owner with no questions."]


def requests(name, count, window=0, **fields):
    history, rows = [], []
    for n in range(count):
        history.append({"role": "user", "content": f"{name}{n}?"})
        sent = [{"role": "system", "content": "Be kind."}, *history[-window:]]
        rows.append(
            row(*sent, timestamp=UNIX + 60 * n, response="Noted.", id=f"{name}{n}") | fields
        )
        history.append({"role": "assistant", "content": "Noted."})
    return rows


@given(st.integers(1, 5), st.sampled_from([0, 3, 5]), st.booleans(), st.booleans(), st.randoms())
def test_a_log_of_each_request_gives_each_message_once(read, count, window, named, retried, random):
    logs = [
        each
        for name in "ab"
        for each in requests(name, count, window, session_id=name if named else None)
    ]
    if retried and named:
        logs.append(logs[count - 1] | {"response": {"error": "busy"}})
    random.shuffle(logs)
    assert sorted(said(read(logs))) == [
        [turn for n in range(count) for turn in (f"User: {name}{n}?", "Assistant: Noted.")]
        for name in "ab"
    ]


def test_a_request_on_a_later_day_starts_a_session_with_only_its_new_messages(read):
    first, second = requests("a", 2)
    dataset = read([first, second | {"timestamp": "2024-06-01"}])
    assert [turns[0] for turns in said(dataset)] == ["User: a0?", "User: a1?"]
    assert left_out(dataset) == "2 repeated messages, 2 system messages."


def test_the_same_words_on_another_day_are_no_repeat(read):
    assert said(read([row(ASKED, REPLY), row(ASKED, REPLY, timestamp="2024-06-01")])) == BOTH * 2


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
    assert left_out(dataset) == (
        "1 empty chat, 1 image or other attachment, 1 reasoning step, 1 replaced message."
    )


def chatgpt(name, *texts, time=UNIX):
    roles = ("user", "assistant")
    tree = {str(n): node(str(n - 1), roles[n], t, create_time=time) for n, t in enumerate(texts)}
    return {"id": name, "create_time": time, "mapping": tree, "current_node": None}


def test_a_chat_that_is_empty_or_undated_is_left_out_and_counted(read):
    dataset = read(
        [
            {"id": "only a title", "create_time": UNIX},
            chatgpt("a", "Any tea?", "Oolong."),
            chatgpt("b"),
            chatgpt("c", "Hi", time=None),
        ]
    )
    assert (said(dataset), left_out(dataset)) == (BOTH, "2 empty chats, 1 undated chat.")


@pytest.mark.parametrize(
    "text",
    [
        "Oolong.\ue200cite\ue202turn0search1\ue202turn0news2\ue201",
        '\ue200entity\ue202["food", "Oolong", "a tea"]\ue201.',
        '\ue200product_entity\ue202["turn0product1","Oolong"]\ue201. \ue200memcite\ue201',
        "\ue200url\ue202Oolong\ue202https://example.com\ue201.",
        "\ue203Oolong\u30104:0\u2020source\u3011.\ue204:contentReference[oaicite:0]{index=0}",
    ],
)
def test_citation_markers_are_not_text(read, text):
    assert said(read([chatgpt("a", "Any tea?", text)])) == BOTH


def test_pasted_text_is_the_users(read):
    pasted = {"attachments": [{"extracted_content": "A list."}], "content": [{"type": "text"}]}
    dataset = read([CLAUDE | {"chat_messages": [claude("a", None, "human", "Any tea?", **pasted)]}])
    assert (said(dataset), dataset.notes) == ([["User: A list.\nAny tea?"]], ())


PARTS = {
    "conversations-000.json": [chatgpt("a", "Any tea?", "Oolong.")],
    "conversations-001.json": [chatgpt("b", "Any cake?", time=UNIX + 10**6)],
    "shared_conversations.json": [{"id": "a"}],
    "__MACOSX/._conversations-000.json": "not JSON",
}


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content))
    return path


@pytest.fixture
def read_export(tmp_path):
    (tmp_path / "asked.csv").write_text("question,answer\nQ,A")
    return lambda path: read_dataset(path, questions=tmp_path / "asked.csv")


def test_an_export_is_the_same_as_a_zip_a_folder_or_several_zips(read_export, tmp_path):
    archive = zipped(tmp_path / "export.zip", {f"export/{n}": c for n, c in PARTS.items()})
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    (batches := tmp_path / "batches").mkdir()
    for n in range(3):  # The third repeats the first.
        content = PARTS[f"conversations-00{n % 2}.json"]
        zipped(batches / f"data-batch-000{n}.zip", {"conversations.json": content})
    for path in (archive, tmp_path / "unpacked", batches):
        assert said(read_export(path)) == [*BOTH, ["User: Any cake?"]]
    for part in ("unpacked/export/conversations-000.json", "batches/data-batch-0001.zip"):
        with pytest.raises(SetupError, match=f"Name their folder.*{Path(part).parent.name}$"):
            read_export(tmp_path / part)


def test_an_export_that_lacks_a_numbered_part_is_refused(read_export, tmp_path):
    parts = PARTS | {"conversations-003.json": [chatgpt("c", "Any jam?")]}
    with pytest.raises(SetupError, match=r"lacks conversations-002\.json"):
        read_export(zipped(tmp_path / "a.zip", parts))


def test_the_limit_holds_for_an_exports_chats_together(read_export, tmp_path, monkeypatch):
    for module in (folders, chat_exports):
        monkeypatch.setattr(module, "SIZE_LIMIT", 3000)
    assert said(read_export(zipped(tmp_path / "a.zip", PARTS | {"image.png": "x" * 9000})))
    parts = {f"conversations-00{n}.json": [chatgpt(n, "x" * 1500)] for n in "01"}
    shutil.unpack_archive(zipped(tmp_path / "b.zip", parts), tmp_path / "b")
    for name in ("b.zip", "b"):
        with pytest.raises(SetupError, match="has too much in it"):
            read_export(tmp_path / name)


def test_a_zip_that_is_no_export_or_is_cut_short_says_so(read_export, tmp_path):
    with pytest.raises(SetupError, match=r"holds no conversations\.json"):
        read_export(zipped(tmp_path / "a.zip", {"logs.json": []}))
    archive = zipped(tmp_path / "a.zip", PARTS)
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(SetupError, match="damaged or unfinished zip"):
        read_export(archive)


@pytest.mark.parametrize(
    "logs",
    [
        [{"id": "c1", "conversations": [{"from": "human", "value": "Any tea?"}]}],
        {"userId": "u1", "timestamp": AT, "input": [ASKED], "output": REPLY},
        [row() | {"messages": "Any tea?"}],
        ["Any tea?"],
        {"conversationId": "c1", "messages": [{"sender": "User", "text": "Hi", "createdAt": AT}]},
        {"name": {"speaker_1": "Kim"}, "session_1": [{"clean_text": "Hi"}], "qa": [{}]},
        [row(ASKED, response={"candidates": [{"text": "Oolong."}]})],
        [row(ASKED, completion="Oolong.")],
        "when,speaker,text\n2024-05-08,Kim,Hi",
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
