import copy
import gzip
import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import SetupError
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._inputs.dates import parse_time

ENTRY = {
    "sample_id": "x",
    "conversation": {
        "session_10": [{"speaker": "B", "text": "Later", "blip_caption": "a cat", "query": "leak"}],
        "session_10_date_time": "4:10 pm on 2 March, 2023",
        "session_9": [{"speaker": "A", "text": "Sooner"}],
        "session_9_date_time": "2023-01-02",
        "session_11_date_time": "a date with no dialogue",
    },
    "qa": [
        {
            "question": "Q",
            "answer": ["a", 2],
            "category": "1",
            "evidence": ["D:9:01; D10:1", "D", "D7:7"],
        },
        {"question": "Q", "adversarial_answer": "trap", "category": 5},
    ],
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset") / "data.json"

    def read(document, encoding="utf-8"):
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding)
        return read_dataset(path)

    return read


def changed(path, value):
    entry = node = copy.deepcopy(ENTRY)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    return [entry]


def test_the_traps(read):
    dataset = read([ENTRY])
    turns = [str(turn) for session in dataset.conversations["x"].sessions for turn in session.turns]
    assert turns == ["A: Sooner", "B: Later [image: a cat]"]
    listed, trick = dataset.questions.values()
    assert (listed.id, listed.gold, listed.evidence) == (
        "x-multi_hop-q000",
        "a, 2",
        ("D9:1", "D10:1"),
    )
    assert trick.gold is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_way_of_saving_is_the_same_dataset(read, encoding):
    text = json.dumps([ENTRY], indent=2).replace('"speaker"', '"Speaker"').replace("\n", "\r\n")
    assert read(text, encoding).fingerprint == read([ENTRY]).fingerprint


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("[\n{,", "line 2, column 2"),
        ([], "no questions"),
        ([ENTRY, ENTRY], r"\[1\]: the id 'x' is taken"),
        (changed(["qa", 0, "category"], 9), r"\[0\].qa\[0\].category: unknown category '9'"),
        (changed(["qa", 0, "answer"], None), r"qa\[0\]: add the missing 'answer'"),
        (
            changed(["conversation", "session_9", 0, "text"], {}),
            r"session_9\[0\].text: expected text",
        ),
        (
            changed(["conversation", "session_9_date_time"], "01/02/2023"),
            "day first or month first",
        ),
        (changed(["conversation", "session_9_date_time"], "May 2023"), "lacks its day"),
    ],
)
def test_an_error_names_the_place(read, document, message):
    with pytest.raises(SetupError, match=message):
        read(document)


def test_a_speaker_in_another_case_is_the_same_speaker(read):
    turns = [{"speaker": name, "text": "Hi"} for name in ("b", "A", "B")]
    conversation = read(changed(["conversation", "session_9"], turns)).conversations["x"]
    assert conversation.speakers == ("B", "A")
    assert conversation.sessions[0].turns[0].speaker == "B"


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(201_000_000)
    with pytest.raises(SetupError, match="limit is 200 MB"):
        read_dataset(tmp_path / "huge.json")


@given(
    st.sampled_from(
        [
            ["sample_id"],
            ["conversation"],
            ["qa"],
            ["qa", 0],
            ["qa", 0, "evidence"],
            ["qa", 0, "answer"],
            ["conversation", "session_9"],
            ["conversation", "session_9_date_time"],
        ]
    ),
    JSON,
)
def test_any_value_anywhere_is_read_or_refused(read, path, value):
    try:
        outcome = bool(read(changed(path, value)).questions)
    except SetupError as error:
        outcome = "data.json" in str(error)
    assert outcome


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            "%I:%M %p on %d %B, %Y",
            "%Y-%m-%dT%H:%MZ",
            "%b %d, %Y %H:%M",
            "%A %d %B %Y at %I:%M%p",
            "%Y/%m/%d %H:%M",
        ]
    ),
    st.sampled_from([str, str.upper]),
)
def test_dates_in_any_clear_spelling(time, spelling, case):
    assert parse_time(case(time.strftime(spelling))) == time.replace(second=0, microsecond=0)


def test_both_layouts_of_locomo_agree(data):
    nested, flat = (read_dataset(data / name) for name in ("locomo10.json", "locomo10_rag.json"))
    asked = [[(q.text, q.gold, q.evidence) for q in d.questions.values()] for d in (nested, flat)]
    assert asked[0] == asked[1]
    assert sum(len(s.turns) for c in nested.conversations.values() for s in c.sessions) == 5882


@pytest.mark.parametrize(
    "text",
    [
        *("2024年5月8日 13:56", "2024年05月08日 星期三 下午1点56分", "2024年5月8日(水) 13時56分"),
        *("2024년 5월 8일 오후 1:56", "2024/05/08 (Wed) 13:56", "1715176560", "1715176560000"),
        *("2024-05-08T13:56:00.000-08:00", "May 8, 2024 1:56 PM EST"),
        *(202405081356, 202405081356.0, "202405081356", 20240508135600, "8 May 24 13:56"),
    ],
)
def test_dates_as_other_languages_and_programs_write_them(text):
    assert parse_time(text) == datetime(2024, 5, 8, 13, 56)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("23-05-14 10:00", "year first or year last"),
        ("14/05/23", "year first or year last"),
        ("230514", "year first or year last"),
        (2024050813, "Unix time or as a date"),
        (17151765600, "not a date"),
    ],
)
def test_a_date_with_two_readings_is_refused(value, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(value)


def test_json_lines_and_gzip_are_the_same_dataset(read, tmp_path):
    entries = [ENTRY, ENTRY | {"sample_id": "y"}]
    path = tmp_path / "data.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, entries)).encode()))
    assert read_dataset(path).fingerprint == read(entries).fingerprint
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SetupError, match="unfinished gzip"):
        read_dataset(path)
