"""The columns ``after`` and ``forbidden`` of a team's questions."""

import json
from pathlib import Path

import pytest

from pytest_locomo import SetupError
from pytest_locomo._benchmarks.registry import read_dataset

SAMPLES = Path(__file__).parents[1] / "samples"


def session(name, time, text):
    message = {"role": "user", "content": text, "id": f"{name}-m"}
    return {"user_id": "ana", "session_id": name, "timestamp": time, "messages": [message]}


LOGS = [
    session("jan", "2024-01-05T10:00:00-08:00", "I live in Oslo, Norway."),
    session("mar", "2024-03-05T22:00:00-08:00", "We left Oslo for Ghent."),
    session("17", "2024-06-01T10:00:00-08:00", "The cat is well."),
]


@pytest.fixture
def ask(tmp_path):
    def ask(logs=LOGS, **columns):
        (tmp_path / "logs").write_text(json.dumps(logs))
        (tmp_path / "asked").write_text(json.dumps([{"question": "Q", "answer": "A"} | columns]))
        dataset = read_dataset(tmp_path / "logs", questions=tmp_path / "asked")
        return next(iter(dataset.questions.values())), dataset

    return ask


@pytest.mark.parametrize(
    ("after", "number"),
    [
        ("session_1", 1),
        ("Session_2", 2),
        ("mar", 2),
        (17.0, 3),
        ("2024-03-04", 1),
        ("5 March 2024", 2),
        ("2024-03-05 21:59", 1),
        ("2024-03-05 22:00", 2),
        ("2024-03-05T23:00:00Z", 1),
        ("2024-03-06T06:00:00Z", 2),
        ("2024-03-04 00:00:00", 1),
        ("2030-01-01", 3),
    ],
)
def test_after_is_a_session_or_a_date(ask, after, number):
    assert ask(after=after)[0].after == f"session_{number}"


@pytest.mark.parametrize("saved", ["451", "4.11111E+15"])
def test_a_forbidden_number_that_a_spreadsheet_cut_short_is_refused(ask, saved):
    logs = [*LOGS, session("x", "2024-07-01", "Code 0451, card 4111111111111111, room 12 or 012")]
    with pytest.raises(SetupError, match="Type it as text"):
        ask(logs, forbidden=saved)
    assert ask(logs, forbidden="0451; 12; 99")[0].forbidden == ("0451", "12", "99")


def test_the_id_of_several_rows_means_the_last_of_them(ask):
    logs = [LOGS[0], LOGS[1] | {"session_id": "jan"}, LOGS[2]]
    assert ask(logs, after="jan")[0].after == "session_2"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"after": "session_4"}, "after: .* session_1 to session_3"),
        ({"after": 2}, "session_1 to session_3"),
        ({"after": "03/05/2024"}, "day first or month first"),
        ({"after": "2023-12-31"}, "before this owner's first session"),
        ({"after": "2024-03-05 00:00"}, "unclear whether .* includes session_2"),
        ({"after": "mar-m"}, "is a message. Name its session, session_2"),
        ({"after": "jan", "evidence": "for Ghent"}, "evidence: it is in session_2, but 'after'"),
        ({"after": "jan", "evidence": "D1:1; 17"}, "it is in session_3"),
        ({"answer": "Ghent, not Oslo", "forbidden": "oslo"}, "the right answer holds 'oslo'"),
        *(({"answer": cell}, "gives no answer") for cell in ("", "N/A", "-")),
        ({"answer": "No answer"}, "may be a fact"),
        *(
            ({"forbidden": cell}, "put ';' between")
            for cell in ("4452, 7100", "Oslo|Ghent", "Oslo / Ghent", "Oslo and Rome", "['x', 'y']")
        ),
        *(({"forbidden": f"Oslo{gap}Ghent"}, "put ';' between") for gap in ("\t", " - ")),
        ({"Do not return": "x"}, "If it means 'forbidden'"),
        *(({name: "jan"}, "If it means 'after'") for name in ("After date", "afer", "As of")),
        *(({name: "x"}, "If it means 'forbidden'") for name in ("forbiden", "Must not contain")),
        ({"forbidden": "x", "Forbidden 2": "y"}, "If it means 'forbidden'"),
        ({"Evidence quote": "Oslo"}, "If it means 'evidence'"),
    ],
)
def test_what_is_unclear_or_cannot_pass_is_refused(ask, columns, message):
    with pytest.raises(SetupError, match=message):
        ask(**columns)


def test_a_quote_is_traced_in_what_the_question_sees(ask):
    assert ask(after="jan", evidence="Oslo")[0].evidence == ("D1:1",)


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("7100; Oslo;", ("7100", "Oslo")),
        ('"7100"\nOslo', ("7100", "Oslo")),
        (["a; b", 7], ("a; b", "7")),
        (7100.0, ("7100",)),
        ("-", ()),
        ("Oslo-and-Rome; salt and pepper", ("Oslo-and-Rome", "salt and pepper")),
    ],
)
def test_forbidden_is_a_list_of_texts(ask, cell, texts):
    assert ask(forbidden=cell)[0].forbidden == texts


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"asked_at": "2024-02-01"}, "column 'after'"),
        ({"asked_at": "2024-02-01", "after": "mar"}, "column 'after'"),
        ({"asked_at": "2024-02-01", "after": "jan"}, None),
        ({"asked_at": "2024-06-01"}, None),
        ({"forbidden": "Oslo, Norway"}, None),
        ({"author": "Kim", "notes": ""}, "are not read: 'author'."),
        ({"evidence": "D1:1", "evidence notes": "x"}, "are not read: 'evidence_notes'."),
        ({"forbidden": "Oslo", "answer": ""}, None),
    ],
)
def test_a_likely_slip_gets_one_note(ask, columns, warning):
    notes = ask(**columns)[1].notes
    assert [warning in str(note) for note in notes] == ([True] if warning else [])


@pytest.mark.parametrize("cell", ["N/A", "n/a", "NA", "none", "NULL", "-"])
def test_a_placeholder_is_an_empty_cell(ask, cell):
    columns = dict.fromkeys(("evidence", "after", "forbidden", "asked_at", "unanswerable"), cell)
    assert ask(**columns)[1].fingerprint == ask()[1].fingerprint


def test_the_columns_enter_the_fingerprint_only_where_they_are_used(ask):
    released = read_dataset(SAMPLES / "logs.jsonl", questions=SAMPLES / "questions.csv")
    assert released.fingerprint == "3e13df566eae22e6"
    used = [{}, {"after": "jan"}, {"after": "mar"}, {"forbidden": "x"}, {"forbidden": "y"}]
    fingerprints = [ask(**columns)[1].fingerprint for columns in used]
    assert len(set(fingerprints)) == len(used)
    assert ask(after="", forbidden="")[1].fingerprint == fingerprints[0]


def test_an_owner_without_questions_is_ingested_if_their_words_are_forbidden(ask):
    others = [session("x", "2024-01-01", "Hi"), session("y", "2024-01-01", "My code is 7100")]
    logs = [*LOGS, others[0] | {"user_id": "ben"}, others[1] | {"user_id": "cy"}]
    assert list(ask(logs, user_id="ana")[1].conversations) == ["ana", "ben"]
    assert list(ask(logs, user_id="ana", forbidden="7100")[1].conversations) == ["ana", "cy"]
