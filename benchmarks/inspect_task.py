"""The work of speed.py in inspect-ai: BM25 over turns, an answer and a verdict, 64 in flight."""

import json
import re
import sys
from pathlib import Path

import bm25s
import Stemmer
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate

stemmer = Stemmer.Stemmer("english")


def terms(text):
    return stemmer.stemWords(re.findall(r"\w\w+", text.lower()))


def samples():
    for entry in json.loads(Path(sys.argv[1]).read_bytes()):
        sessions = [turns for turns in entry["conversation"].values() if isinstance(turns, list)]
        lines = [f"{turn['speaker']}: {turn['text']}" for turns in sessions for turn in turns]
        index = bm25s.BM25()
        index.index(list(map(terms, lines)), show_progress=False)
        for qa in entry["qa"]:
            if qa["category"] != 5:
                best = (-index.get_scores(terms(qa["question"]))).argsort()[:10]
                context = "\n".join(lines[place] for place in best)
                yield Sample(f"{context}\nQuestion: {qa['question']}", target=str(qa["answer"]))


@scorer(metrics=[accuracy()])
def judge():
    async def score(state, target):
        prompt = f"<gold_answer>{target.text}</gold_answer> {state.output.completion}"
        return Score(value="CORRECT" in (await get_model().generate(prompt)).completion)

    return score


[log] = eval(
    Task(list(samples()), solver=generate(), scorer=judge()),
    model="openai/gpt-4o-mini",
    model_args={"responses_api": False},
    max_connections=64,
    display="none",
    log_realtime=False,
)
sys.exit(log.status != "success")
