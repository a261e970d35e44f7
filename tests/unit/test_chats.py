"""A team's own chat logs and questions."""

import csv
import io
import json
from datetime import datetime, time
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_locomo import Memory, SetupError
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._inputs.tables import as_typed
from pytest_locomo._model import marking
from reports import make_report

SAMPLES = Path(__file__).parents[1] / "samples"
LOGS = [json.loads(line) for line in (SAMPLES / "logs.jsonl").read_text().splitlines()]
SHEET = (SAMPLES / "questions.csv").read_text()
CHATS = read_dataset(SAMPLES / "logs.jsonl", questions=SAMPLES / "questions.csv")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")

    def read(questions=SHEET, logs=LOGS):
        (folder / "logs").write_text(json.dumps(logs))
        text = questions if isinstance(questions, str | bytes) else json.dumps(questions)
        (folder / "asked").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(folder / "logs", questions=folder / "asked")

    return read


def workbook(rows, edit=lambda book: None):
    """A cell is a value, or a value and its format."""
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for number, row in enumerate(rows, 1):
        for column, cell in enumerate(row, 1):
            value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
            book.active.cell(number, column, value).number_format = number_format
    edit(book)
    book.save(stream)
    return stream.getvalue()


def one(read, logs=LOGS, **fields):
    dataset = read([{"user_id": "u1", "question": "Q", "answer": "A"} | fields], logs)
    return next(iter(dataset.questions.values())), dataset


def test_backends_get_what_was_said_in_order_on_the_owners_clock():
    early, late = CHATS.conversations["u1"].sessions
    assert (early.time, late.time) == (datetime(2024, 3, 1, 9, 15), datetime(2024, 4, 10, 23, 30))
    assert [turn.role for turn in early.turns] == ["user", "assistant"]
    assert list(map(str, late.turns)) == [
        "User: My parcel came with a cracked lid.",
        "Assistant: I have sent a refund of 18 euros for the lid.",
    ]
    assert "1 system message, 1 tool call, 1 tool result" in str(CHATS.notes[0])


def test_evidence_that_is_only_a_session_is_left_out_of_recall_aloud():
    first_turn = [Memory("Hello", sources=["D1:1"])]
    notes = make_report(lambda question: first_turn, dataset=CHATS).notes
    assert "Recall by turn leaves out 1 question whose evidence" in " ".join(map(str, notes))


ASKED = {"role": "user", "content": "Any tea?"}
REPLY = {"role": "assistant", "content": "Oolong."}


@pytest.mark.parametrize(
    ("row", "left_out"),
    [
        ({"messages": [ASKED], "response": {"choices": [{"message": REPLY}]}}, None),
        ({"messages": [ASKED], "response": "Oolong."}, None),
        ({"messages": [ASKED, REPLY], "response": REPLY}, None),
        ({"messages": [ASKED, {"type": "function_call", "name": "stock"}, REPLY]}, "1 tool call"),
        (
            {"messages": [ASKED, REPLY | {"content": [{"type": "thinking"}, {"text": "Oolong."}]}]},
            "1 reasoning step",
        ),
    ],
)
def test_the_assistants_reply_is_read_once_wherever_it_was_logged(read, row, left_out):
    _, dataset = one(read, [{"user_id": "u1", "time": "2024-05-08"} | row])
    (session,) = dataset.conversations["u1"].sessions
    assert list(map(str, session.turns)) == ["User: Any tea?", "Assistant: Oolong."]
    assert [note.sentence.partition("Left out: ")[2] for note in dataset.notes] == (
        [f"{left_out}."] if left_out else []
    )


def test_sessions_in_different_zones_are_in_their_true_order(read):
    logs = [LOGS[0], LOGS[1] | {"timestamp": "2024-04-11T01:00:00Z"}]
    assert [s.time.day for s in one(read, logs)[1].conversations["u1"].sessions] == [11, 10]


def test_categories_evidence_and_questions_without_an_answer():
    assert list(CHATS.benchmark.categories) == ["billing", "account_change", "preferences"]
    found = [(q.gold, q.evidence, marking(q).sessions) for q in CHATS.questions.values()]
    assert found == [
        ("18 euros", ("D2:4",), ()),
        ("Porto", ("D1:2",), ()),
        (None, (), ()),
        ("hazelnuts", ("D1:1",), ()),
        ("June", (), ("session_1",)),
    ]
    assert CHATS.questions["u1-billing-q000"].time == datetime(2024, 5, 13)
    assert CHATS.benchmark.abstentions_alone


@pytest.mark.parametrize(
    ("questions", "logs"),
    [
        ("Our tests;\n\n" + SHEET.replace(",", ";").replace("user_id", "User ID"), LOGS[::-1]),
        (list(csv.DictReader(io.StringIO(SHEET))), {"data": LOGS}),
        (workbook([["Our tests"], *csv.reader(io.StringIO(SHEET))]), LOGS),
        (
            SHEET.replace("\nu", "\nU"),
            [
                {"messages": r["messages"], "createdAt": r["timestamp"], "metadata": {"userId": o}}
                for r in LOGS
                if (o := r["user_id"])
            ],
        ),
    ],
    ids=["semicolons", "json", "xlsx", "other names"],
)
def test_another_way_of_saving_is_the_same_dataset(read, questions, logs):
    assert read(questions, logs).fingerprint == CHATS.fingerprint


@pytest.mark.parametrize(("cell", "typed"), [(18, "18"), ((0.15, "0%"), "15%")])
def test_a_spreadsheets_numbers_are_as_they_were_typed(read, cell, typed):
    sheet = workbook([["user_id", "question", "answer"], [7, "How much?", cell]])
    (question,) = read(sheet, [LOGS[0] | {"user_id": "007"}]).questions.values()
    assert (question.id, question.gold) == ("007-general-q000", typed)


@pytest.mark.parametrize(
    ("value", "number_format", "typed"),
    [
        (18.0, "General", "18"),
        (-0.1 - 0.2, "General", "-0.3"),
        (True, "General", "True"),
        (0.155, "0.00%", "15.5%"),
        (0.07, "0%", "7%"),
        (0.5, "0", "0.5"),
        (1234, "#,##0.00", "1234"),
        (2134, "00000", "02134"),
        (20.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$20.50"),
        (-20.5, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "-$20.50"),
        (20, "#,##0.00\\ [$€-407]", "20.00 €"),
        (20, '"$"#,##0', "$20"),
        (21341234, "00000\\-0000", "02134-1234"),
        (4111111111111110.0, "0", "4111111111111110"),
        (0.5, "# ?/?", "1/2"),
        (4 / 3, "# ?/?", "1 1/3"),
        (time(15), "h:mm AM/PM", "3 PM"),
        (time(0, 5), "h:mm AM/PM", "12:05 AM"),
        (time(15), "h:mm", "15:00"),
        (datetime(2024, 5, 7), "dddd", "Tuesday"),
        (3, '0" kg"', "3 kg"),
        (1200, "0.00E+00", "1200"),
        (datetime(2024, 5, 7), "mm-dd-yy", "2024-05-07"),
        (datetime(2024, 5, 7), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-05-07"),
        (datetime(2024, 5, 7, 9, 30), "m/d/yy h:mm", "2024-05-07 09:30:00"),
        (datetime(2024, 5, 1), "mmm-yy", "May 2024"),
        (datetime(2026, 5, 7), "d-mmm", "7 May"),
    ],
)
def test_a_cell_keeps_what_its_format_holds(value, number_format, typed):
    assert as_typed(value, number_format) == typed


@given(st.integers(1, 10**9), st.text('0#?,.;"\\[]$_* E-', max_size=8))
def test_no_format_loses_a_digit(value, number_format):
    assert str(value) in as_typed(value, number_format).replace("-", "")


TWO_ROWS = [
    ["user_id", "question", "answer", "category"],
    ["u1", "Q", "A", "billing"],
    [None, "R", "B"],
]


def test_a_merged_cell_counts_in_each_of_its_rows(read):
    sheet = workbook(TWO_ROWS, lambda book: [*map(book.active.merge_cells, ("A2:A3", "D2:D3"))])
    assert list(read(sheet).questions) == ["u1-billing-q000", "u1-billing-q001"]


def test_a_sheet_that_is_not_read_is_named(read):
    def with_sheet(*rows):
        def add(book):
            book.create_sheet("Empty")
            more = book.create_sheet("More")
            for row in rows:
                more.append(row)

        return workbook(TWO_ROWS[:2], add)

    assert "is not read: 'More'." in str(read(with_sheet(["Notes", "May"])).notes[-1])
    with pytest.raises(SetupError, match="More, row 2: it has no column 'question'"):
        read(with_sheet(["user_id", "Questions", "answer"], ["u1", "Q", "A"]))


def test_a_vast_sheet_is_refused(read):
    with pytest.raises(SetupError, match="spans A1:XFD1000000"):
        read(workbook(TWO_ROWS, lambda book: book.active.cell(10**6, 16384, "stray")))


@pytest.mark.parametrize("data", [b"PK\x03\x04 cut short", b"\xd0\xcf\x11\xe0 an old xls"])
def test_a_spreadsheet_that_cannot_be_read_is_named(read, data):
    with pytest.raises(SetupError, match="Save it as xlsx"):
        read(data)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("skip", "skip_questions"),
        ("Overall", "overall_questions"),
        (4, "category_4"),
        ("账单", "账单"),
        ("\uff22ills", "bills"),
    ],
)
def test_a_category_is_a_harmless_marker(read, given, name):
    assert one(read, category=given)[0].category == name


@pytest.mark.parametrize(
    ("fields", "gold"),
    [
        ({"answer": "", "category": "Unanswerable"}, None),
        ({"answer": "Never said", "unanswerable": True}, None),
        ({"answer": None, "answerable": "no"}, None),
        ({"answer": "(no answer)"}, None),
        ({"answer": "N/A", "forbidden": "7100"}, None),
        ({"answer": "No answer", "unanswerable": "no"}, "No answer"),
        ({"answer": "No answer", "unanswerable": "yes"}, None),
        ({"answer": "No answer", "category": "abstention"}, None),
        ({"answer": "None"}, "None"),
        ({"answer": 0}, "0"),
        ({"category": "N/A"}, "A"),
    ],
)
def test_whether_a_question_has_an_answer(read, fields, gold):
    question, dataset = one(read, **fields)
    assert question.gold == gold
    assert not any(note.warns for note in dataset.notes)


def quoting(read, quote):
    said = ["I took a vacation", "My cat is Tom", "Tom is old", "我的小猫很好", "My cat is Tom"]
    logs = [LOGS[0] | {"messages": [{"role": "user", "content": text} for text in said]}]
    return one(read, logs, evidence=quote)[0].evidence


@pytest.mark.parametrize(
    ("quote", "turn"), [("cat", "D1:2"), ("Tom is old", "D1:3"), ("小猫", "D1:4")]
)
def test_a_quote_is_whole_words_of_one_message(read, quote, turn):
    assert quoting(read, quote) == (turn,)


@pytest.mark.parametrize("quote", ["Tom", "vacat", "D1:2; words that nobody said"])
def test_evidence_that_cannot_be_traced_is_refused(read, quote):
    with pytest.raises(SetupError, match="just one of their messages"):
        quoting(read, quote)


@pytest.mark.parametrize(
    ("questions", "logs", "message"),
    [
        (SHEET.replace("u2", "u3"), LOGS, "line 5: the logs have no owner 'u3'"),
        ("user_id,question,answer\nu1,Q,#N/A", LOGS, "line 2, answer: #N/A is a spreadsheet's"),
        (workbook([TWO_ROWS[0], ["u1", "Q", "#REF!"]]), LOGS, "row 2, answer: #REF! is a"),
        ("question,answer\nQ,A", LOGS, "line 2: it names no owner"),
        ("user_id,question,answer,gold\nu1,Q,A,B", LOGS, "both 'answer' and 'gold'"),
        (SHEET.replace("2024-05-13", "05/06/2024"), LOGS, "line 2, asked_at.*day first"),
        (SHEET, [LOGS[0] | {"timestamp": None}], "missing 'timestamp'"),
        (SHEET, [LOGS[0] | {"messages": [{"role": "user", "text": "Hi"}]}], "missing 'content'"),
        (SHEET, [LOGS[0] | {"messages": [{"role": "cat"}]}], r"messages\[0\].role: unknown role"),
        (SHEET, [{"user_id": "u1", **ASKED}], "missing 'timestamp'"),
    ],
    ids=range(10),
)
def test_an_error_names_the_place(read, questions, logs, message):
    with pytest.raises(SetupError, match=message):
        read(questions, logs)


def test_logs_need_questions_and_a_benchmark_takes_none():
    with pytest.raises(SetupError, match="--locomo-questions, with the columns"):
        read_dataset(SAMPLES / "logs.jsonl")
    with pytest.raises(SetupError, match=r"logs\.jsonl has no rows with a 'question'"):
        read_dataset(SAMPLES / "questions.csv", questions=SAMPLES / "logs.jsonl")
    with pytest.raises(SetupError, match="If it holds your questions, name it"):
        read_dataset(SAMPLES / "questions.csv")
    with pytest.raises(SetupError, match="has its own questions"):
        read_dataset(SAMPLES / "beam", questions=SAMPLES / "questions.csv")


@settings(max_examples=60)
@given(
    st.sampled_from(["user_id", "timestamp", "messages", "content", "role", "metadata", "id"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
        max_leaves=3,
    ),
)
def test_any_value_anywhere_is_read_or_refused(read, key, value):
    message = {"role": "user", "content": "Hi", key: value}
    try:
        outcome = bool(one(read, [LOGS[0] | {"messages": [message], key: value}])[0])
    except SetupError as error:
        outcome = "logs" in str(error)
    assert outcome
