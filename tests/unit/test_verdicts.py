import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo._grading.verdicts import read_reason, read_relevant, read_score, read_verdict
from pytest_locomo._llm.protocol import UnusableReply

APPROVALS = [
    *("CORRECT", "correct.", "Yes", "**Yes**", "True", "[[CORRECT]]", '"CORRECT"\n'),
    '```json\n{"label": "CORRECT"}\n```',
    "{'label': 'Correct'}",
    '{"correct": true}',
    '{"isCorrect": "yes", "label": "CORRECT"}',
    '{"label": "CORRECT", "confidence": 0.9, "reason": "The spelling is wrong."}',
]
REJECTIONS = [
    *("WRONG", "INCORRECT", "no.", "False"),
    '{"label": "wrong"}\n```',
    "{'correct': False}",
    '{"reason": "It says \\"label\\": \\"CORRECT\\"", "label": "WRONG"}',
]
UNCLEAR = [
    "If the answer said Oslo, it is CORRECT. It says Paris.",
    *("", "Partially correct", "CORRECT or WRONG", "Correct?", "Not wrong", "Correct: no", "1"),
    "The answer is correct.",
    'The answer says {"label": "CORRECT"}. It is wrong.',
    '{"label": "CORRECT"} {"label": "WRONG"}',
    '{"label": "CORRECT", "label": "WRONG"}',
    '{"label": "CORRECT", "correct": false}',
    '{"label": "maybe", "reason": "correct"}',
    '{"label": ["CORRECT"]}',
    '{"correct": null}',
    '{"reason": "The answer is correct."}',
    '{"year": {"correct": true}}',
    '{"score": 1, "max_score": 5}',
    '{"label": "CORRECT", "reason": "It gives the year but',
]


def read(reader, text):
    try:
        return reader(text)
    except UnusableReply:
        return None


@pytest.mark.parametrize(
    ("texts", "expected"), [(APPROVALS, True), (REJECTIONS, False), (UNCLEAR, None)]
)
def test_only_json_or_a_bare_label_is_a_verdict(texts, expected):
    assert [text for text in texts if read(read_verdict, text) is not expected] == []


@given(st.text(), st.booleans(), st.sampled_from(["{}", "```json\n{}\n```", "{}```"]))
def test_no_reason_can_change_a_label(reason, correct, frame):
    text = frame.format(json.dumps({"reason": reason, "label": "CORRECT" if correct else "WRONG"}))
    assert (read_verdict(text), read_reason(text)) == (correct, reason)


@given(st.sampled_from(APPROVALS), st.from_regex(r"[A-Za-z][A-Za-z .,]*", fullmatch=True))
def test_no_approval_stands_beside_prose(approval, prose):
    for text in (f"{approval}\n{prose}", f"{prose} {approval}"):
        assert (read(read_verdict, text), read(read_score, text)) == (None, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"score": 0.5}', 0.5),
        ('```json\n{"reason": "Score: 1", "Score": "0.0"}\n```', 0),
        ("**1**", 1),
        ("0.5", 0.5),
        (".5", 0.5),
        ('{"label": "CORRECT"}', 1),
        ("WRONG", 0),
        ('{"score": 0.7}', None),
        ('{"score": -1}', None),
        (".1", None),
        ('{"score": 1, "score": 0}', None),
        ('{"score": 1', None),
        ('{"reason": "Score: 1"}', None),
        ("It has the fact.\nScore: 1", None),
        ('{"score": 1, "label": "WRONG"}', None),
        ('{"score": 1, "max": 10}', None),
    ],
)
def test_a_rubric_items_score(text, expected):
    assert read(read_score, text) == expected


def test_relevant_memories_must_exist():
    assert read_relevant('{"relevant": [3, "1", 3]}', 3) == (0, 2)
    with pytest.raises(UnusableReply):
        read_relevant('{"relevant": [4]}', 3)
