import json

import pytest

from pytest_locomo import Memory
from pytest_locomo._render import page_data
from reports import evidence, make_report


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(page_data, "_LEAST_BYTES", 1000)


def test_many_ordinary_questions_are_shown_whole():
    text = page_data.PageData([make_report(run="a"), make_report(run="b")], ["judge"]).to_json()
    assert len(json.loads(text)["questions"]) == 64
    assert b"[cut to keep" not in text


def test_long_memories_are_cut_and_keep_their_evidence():
    def search(question):
        return [Memory("filler " * 5000 + " ".join(m.text for m in evidence(question)))]

    text = page_data.PageData([make_report(search)], ["judge"]).to_json()
    assert len(text) <= 64 * 2400
    shown = json.loads(text)
    first = shown["questions"][0]
    memory = shown["memories"][first["replies"][0]["memories"][0]][0]
    assert "[cut to keep" in memory
    assert first["evidence"][0]["said"] in memory


def test_what_must_not_come_back_is_wrong_however_much_was_found():
    report = make_report()
    report.questions[0].clean = False
    questions = page_data.PageData([report], ["recall"]).questions[:2]
    assert [question["replies"][0]["outcome"] for question in questions] == ["wrong", "found"]
