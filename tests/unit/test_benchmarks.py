"""The readers of LongMemEval and BEAM."""

import gzip
import json
import pickle
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_locomo import SetupError
from pytest_locomo._benchmarks import longmemeval
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._inputs import streaming
from pytest_locomo._model import marking

SAMPLES = Path(__file__).parents[1] / "samples"
ENTRIES = json.loads((SAMPLES / "longmemeval.json").read_bytes())
LONGMEMEVAL = read_dataset(SAMPLES / "longmemeval.json")
BEAM = read_dataset(SAMPLES / "beam")
BY_ID = {marking(question).source_id: question for question in LONGMEMEVAL.questions.values()}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("benchmarks") / "data.json"


def texts(dataset, question):
    sessions = dataset.conversations[question.conversation].sessions
    return [t.text for s in sessions for t in s.turns if t.id in question.evidence]


class TestLongMemEval:
    def test_a_backend_sees_nothing_that_gives_the_answer_away(self):
        seen = repr(list(LONGMEMEVAL.conversations.values()))
        for hint in ("answer_", "_abs", "has_answer", "filler", "session_user", *BY_ID):
            assert hint not in seen

    def test_sessions_are_in_order_of_time_without_blanks(self):
        sessions = LONGMEMEVAL.conversations[BY_ID["aa01"].conversation].sessions
        assert [(s.time.day, s.time.hour, len(s.turns)) for s in sessions] == [
            (20, 9, 3),
            (20, 18, 2),
            (22, 10, 2),
        ]
        assert [turn.role for turn in sessions[0].turns] == ["assistant", "user", "assistant"]

    def test_an_evidence_session_needs_no_marked_turn_and_may_follow_the_question(self):
        question = BY_ID["dd04"]
        assert (question.gold, question.time) == ("5", datetime(2023, 5, 30, 12))
        assert texts(LONGMEMEVAL, question) == ["I keep three hens."]
        assert marking(question).sessions == ("session_2", "session_4")

    def test_an_abstention_keeps_its_type_and_has_nothing_to_find(self):
        question = BY_ID["aa01_abs"]
        assert (question.category, question.gold) == ("single_session_user", None)
        assert question.evidence == marking(question).sessions == ()
        assert marking(pickle.loads(pickle.dumps(question))).explanation.startswith("You never")

    @pytest.mark.parametrize(
        "data",
        [
            json.dumps(ENTRIES, indent=4, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
            json.dumps(ENTRIES).encode("utf-16"),
            gzip.compress(json.dumps(ENTRIES).encode()),
            "\n\n".join(map(json.dumps, ENTRIES)).replace('"role"', '"Role"').encode(),
        ],
        ids=["windows", "utf-16", "gzip", "lines"],
    )
    def test_another_way_of_saving_is_the_same_dataset(self, path, data):
        path.write_bytes(data)
        dataset = read_dataset(path)
        assert dataset.fingerprint == LONGMEMEVAL.fingerprint
        with ThreadPoolExecutor(4) as threads:
            backwards = list(threads.map(dataset.conversations.get, reversed(dataset.places)))
        assert backwards[::-1] == list(LONGMEMEVAL.conversations.values())

    def test_another_date_is_another_test(self, path):
        path.write_text(json.dumps(ENTRIES).replace("05/30 (Tue) 12", "05/31 (Wed) 12"))
        assert read_dataset(path).fingerprint != LONGMEMEVAL.fingerprint

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            (json.dumps(ENTRIES)[:-300], "entry 7.*not valid JSON"),
            (json.dumps(ENTRIES[:1] * 2), r"\[1\]: the id 'aa01' is taken"),
            (json.dumps([ENTRIES[0] | {"haystack_dates": []}]), "differ in length"),
            (json.dumps([ENTRIES[0] | {"question_type": "odd"}]), "question_type: unknown type"),
            (json.dumps([ENTRIES[0], 3]), r"\[1\]: expected an object"),
        ],
        ids=range(5),
    )
    def test_an_error_names_the_place(self, path, text, message):
        path.write_text(text)
        with pytest.raises(SetupError, match=message):
            read_dataset(path)

    def test_a_large_file_is_scanned_once_until_it_changes(self, path, tmp_path, monkeypatch):
        monkeypatch.setattr(longmemeval, "_WORTH_STORING", 0)
        monkeypatch.setattr(longmemeval, "cache_folder", lambda: tmp_path)
        path.write_text(json.dumps(ENTRIES))
        read_dataset(path)
        with monkeypatch.context() as patch:
            patch.delattr(streaming.LargeList, "scan")
            again = read_dataset(path)
        assert again.questions == LONGMEMEVAL.questions
        assert list(map(marking, again.questions.values())) == list(map(marking, BY_ID.values()))
        assert dict(again.conversations) == dict(LONGMEMEVAL.conversations)

        path.write_text(json.dumps(ENTRIES[:2]))
        assert len(read_dataset(path).questions) == 2
        with pytest.raises(SetupError, match="changed while in use"):
            again.conversations[BY_ID["aa01"].conversation]

    def test_a_file_past_the_limit_is_refused_unread(self, path, monkeypatch):
        monkeypatch.setattr(streaming, "STREAM_LIMIT", 1000)
        path.write_text(json.dumps(ENTRIES))
        with pytest.raises(SetupError, match="the limit is"):
            read_dataset(path)


@settings(max_examples=40)
@given(st.lists(st.text(st.sampled_from('{}[],"\\ué\ud83d\ude00😀 '), max_size=6), max_size=4))
def test_each_span_holds_its_own_object(path, values):
    path.write_text(json.dumps([{"a": {value: [{}]}} for value in values]))
    file = streaming.LargeList(path)
    assert [file.read(span) for _, span in file.scan()] == json.loads(path.read_text())


class TestBeam:
    def test_the_traps(self):
        chat = BEAM.conversations["chat-1"]
        assert [session.time for session in chat.sessions] == [
            datetime(2024, 3, 15),
            datetime(2024, 4, 5),
        ]
        assert "->" not in repr(chat)
        asked = [q for q in BEAM.questions.values() if q.conversation == "chat-1"]
        assert [q.evidence for q in asked[:3]] == [(), ("D1:1", "D2:3"), ("D1:1", "D1:3", "D2:1")]
        assert [q.gold is None for q in asked] == [True] + [False] * 7
        assert asked[2].id == "chat-1-event_ordering-q002"
        assert marking(asked[2]).items == ("Budget", "Hand tools", "Finished frame")

    def test_an_archive_is_the_same_dataset(self, tmp_path):
        with tarfile.open(tmp_path / "beam.tar.gz", "w:gz") as archive:
            archive.add(SAMPLES / "beam", "chats/100K")
        dataset = read_dataset(tmp_path / "beam.tar.gz")
        assert (dataset.fingerprint, dataset.sha256) == (BEAM.fingerprint, BEAM.sha256)

    @pytest.mark.parametrize("parquet", [False, True])
    def test_hugging_faces_rows_are_the_same_dataset(self, path, parquet):
        rows = [
            {
                "conversation_id": home.name,
                "chat": [
                    [message for exchange in batch["turns"] for message in exchange]
                    for batch in json.loads((home / "chat.json").read_bytes())
                ],
                "probing_questions": repr(json.loads(next(home.glob("*/*.json")).read_bytes())),
            }
            for home in sorted((SAMPLES / "beam").iterdir())
        ]
        path.write_text(json.dumps(rows))
        if parquet:
            table = pytest.importorskip("pyarrow").Table.from_pylist(rows)
            pytest.importorskip("pyarrow.parquet").write_table(table, path)
        assert read_dataset(path).fingerprint == BEAM.fingerprint

    def test_one_chat_can_be_named_but_not_two_tiers(self, tmp_path):
        assert list(read_dataset(SAMPLES / "beam/2/chat.json").conversations) == ["chat-2"]
        for tier in ("100K", "500K"):
            shutil.copytree(SAMPLES / "beam", tmp_path / tier)
        with pytest.raises(SetupError, match="several sets of chats"):
            read_dataset(tmp_path)


def test_the_halves_alternate():
    assert list(map(BEAM.half, BEAM.conversations)) == ["tuning", "holdout"]


@pytest.mark.parametrize(
    ("sample", "field"),
    [
        (SAMPLES / "longmemeval.json", "content"),
        (SAMPLES / "beam/1/chat.json", "content"),
        (SAMPLES / "logs.jsonl", "content"),
        (Path(longmemeval.__file__).with_name("sample.json"), "text"),
    ],
)
def test_a_vast_message_is_refused(tmp_path, sample, field):
    shutil.copytree(SAMPLES / "beam/1", tmp_path, dirs_exist_ok=True)
    vast = f'"{field}": "{"x" * 2_000_001}'
    (tmp_path / sample.name).write_text(sample.read_text().replace(f'"{field}": "', vast, 2))
    questions = SAMPLES / "questions.csv" if sample.suffix == ".jsonl" else None
    with pytest.raises(SetupError, match=rf"{field}: 2,000,\d+ characters .* limit is 2,000,000"):
        read_dataset(tmp_path / sample.name, questions=questions)


def test_beams_evidence_is_found_where_its_ids_are_floats(tmp_path):
    shutil.copytree(SAMPLES / "beam/1", tmp_path, dirs_exist_ok=True)
    evidence = [question.evidence for question in read_dataset(tmp_path).questions.values()]
    path = tmp_path / "probing_questions/probing_questions.json"
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    assert [question.evidence for question in read_dataset(tmp_path).questions.values()] == evidence
    assert any(evidence)
