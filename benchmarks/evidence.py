"""How well coverage foretells an LLM's verdict, and how well --locomo-diagnose places blame."""

import gzip
import json
import re
import time
from collections import Counter
from statistics import fmean

import bm25s
from common import DATA, LOCOMO

from pytest_locomo import Memory
from pytest_locomo._benchmarks.registry import load_dataset
from pytest_locomo._grading.evidence import EvidenceFinder
from pytest_locomo._grading.language import keywords

DATASET = load_dataset(str(LOCOMO), [])
FINDERS = {key: EvidenceFinder(found) for key, found in DATASET.conversations.items()}
QUESTIONS = [q for q in DATASET.questions.values() if DATASET.benchmark.counts(q)]


def auc(scored):
    """The chance that a yes scores more than a no."""
    yes, no = ([score for score, label in scored if label == side] for side in (True, False))
    return fmean((a > b) + (a == b) / 2 for a in yes for b in no)


def coverage(question, memories):
    scorer = FINDERS[question.conversation].coverage
    return scorer.score(scorer.need(question), memories) or 0


def verdicts(path):
    asked = {(DATASET.places[q.conversation], q.text): q for q in QUESTIONS}
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            question = asked[row["conversation"], row["question"].strip()]
            yield coverage(question, list(map(Memory, row["memories"]))), row["verdict"]


def verbatim(conversation):
    return [Memory(str(t), s.time, [t.id]) for s in conversation.sessions for t in s.turns]


def rewritten(conversation):
    """The dataset's own observations: facts that a model wrote, each with its turns."""
    notes = json.loads(LOCOMO.read_bytes())[conversation.index]["observation"]
    return [
        Memory(text, session.time, re.findall(r"D\d+:\d+", str(turns)))
        for session in conversation.sessions
        for facts in notes[f"{session.id}_observation"].values()
        for text, turns in facts
    ]


def searcher(memories):
    index = bm25s.BM25()
    index.index([sorted(keywords(memory.text)) for memory in memories], show_progress=False)

    def search(query):
        ranked = (-index.get_scores(sorted(keywords(query)))).argsort(kind="stable")
        return [memories[place] for place in ranked[:10]]

    return search


def measure(store):
    """Coverage against true hits, and blame for a store that drops every other session."""
    hits, blamed = [], Counter()
    for key, conversation in DATASET.conversations.items():
        memories, finder = store(conversation), FINDERS[key]
        turns = {t.id: t for session in conversation.sessions for t in session.turns}
        dropped = {t.id for session in conversation.sessions[::2] for t in session.turns}
        kept = [memory for memory in memories if dropped.isdisjoint(memory.sources)]
        stored = {turn for memory in kept for turn in memory.sources}
        search, probe = searcher(memories), searcher(kept)
        questions = [q for q in QUESTIONS if q.conversation == key and q.evidence]
        for question in questions:
            found = search(question.text)
            hit = any(set(question.evidence) & set(memory.sources) for memory in found)
            hits.append((coverage(question, found), hit))
        for turn in {turn for q in questions for turn in q.evidence} & (dropped | stored):
            unsourced = [Memory(memory.text) for memory in probe(finder.query(turns[turn]))]
            blamed[turn in dropped, not finder.holds(turns[turn], unsourced)] += 1
    found_out, wronged = (blamed[d, True] / (blamed[d, True] + blamed[d, False]) for d in (1, 0))
    print(
        f"{store.__name__}: AUC {auc(hits):.3f} for a true hit. Without sources, {found_out:.1%} "
        f"of dropped evidence is called not stored, and {wronged:.1%} of stored evidence."
    )


def cpu_seconds():
    """For all that a report takes from the text, on every question of the offline run."""
    total = 0.0
    for key, conversation in DATASET.conversations.items():
        search = searcher(verbatim(conversation))
        searches = [
            (q, search(q.text)) for q in DATASET.questions.values() if q.conversation == key
        ]
        started, finder = time.process_time(), EvidenceFinder(conversation)
        for question, found in searches:
            need = finder.coverage.need(question)
            finder.coverage.score(need, found)
            finder.coverage.at_random(need, sum(len(memory.text) for memory in found))
            finder.holders(need, found)
        total += time.process_time() - started
    return total


print(f"CPU time: {cpu_seconds():.2f} s")
for path in sorted(DATA.glob("contexts/*.jsonl.gz")):
    print(f"{path.name}: AUC {auc(list(verdicts(path))):.3f} for the LLM's verdict")
measure(verbatim)
measure(rewritten)
