"""The whole 32k tier of PersonaMem, against figures that were computed from its files."""

import csv
import gzip
import json
import re

from pytest_locomo._benchmarks.personamem import PERSONAMEM
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._grading import choices
from pytest_locomo._model import marking


def test_its_sizes_pin_and_floors(data):
    dataset = read_dataset(data / "personamem")
    questions = dataset.questions.values()
    assert dataset.sha256 == PERSONAMEM.sources["personamem-32k"].sha256
    assert (len(questions), len(dataset.conversations)) == (589, 37)
    assert len(dataset.benchmark.categories) == 7
    assert len({(question.conversation, question.after) for question in questions}) == 222
    assert sum(map(choices.longest_is_right, questions)) == 304
    assert sum(choices.mark(question, "(c)")[0] for question in questions) == 158
    assert all(choices.mark(question, question.gold)[0] for question in questions)
    assert not any(question.text.startswith("User:") for question in questions)


def test_every_question_sees_exactly_the_messages_before_its_cut(data):
    dataset = read_dataset(data / "personamem")
    by_id = {marking(question).source_id: question for question in dataset.questions.values()}
    with gzip.open(data / "personamem/shared_contexts_32k.jsonl.gz") as lines:
        histories = {key: value for line in lines for key, value in json.loads(line).items()}
    with (data / "personamem/questions_32k.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        before = histories[row["shared_context_id"]][: int(row["end_index_in_shared_context"])]
        spoken = [message for message in before if message["role"] != "system"]
        history = dataset.history(by_id[row["question_id"]])
        profile, *turns = (turn for session in history.sessions for turn in session.turns)
        assert profile.text.startswith("Current user persona")
        assert [turn.role for turn in turns] == [message["role"] for message in spoken]
        assert turns[-1].text == re.sub(r"^(User|Assistant):", "", spoken[-1]["content"]).strip()
