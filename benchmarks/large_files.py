"""Offline runs on files of the size of LongMemEval-S and -M, beside a bare script.

    python large_files.py [s] [m]

The files are made from 53 real histories, in a temporary folder. M needs 3 GB of disk.
"""

import gzip
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import DATA, measure, pytest_command

QUESTIONS = 500
SIZES = {"s": 277_383_467, "m": 2_737_100_077}
LISTS = ("haystack_dates", "haystack_session_ids", "haystack_sessions")
# The least that a script could do: index each history's turns, search once, count the hits.
BARE = """
import sys, bm25s, ijson, Stemmer
stemmer, hits = Stemmer.Stemmer("english"), 0
def terms(texts):
    return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, show_progress=False)
with open(sys.argv[1], "rb") as file:
    for entry in ijson.items(file, "item"):
        turns = [turn for session in entry["haystack_sessions"] for turn in session]
        index = bm25s.BM25()
        index.index(terms([turn["content"] for turn in turns]), show_progress=False)
        found, _ = index.retrieve(terms([entry["question"]]), k=10, show_progress=False)
        hits += any(turns[place].get("has_answer") for place in found[0])
print(hits)
"""


def write_file(path, size):
    """Each history gets sessions of the others, until the file has grown in step with its size."""
    entries = json.loads(gzip.decompress((DATA / "longmemeval/s_cleaned_53.json.gz").read_bytes()))
    fillers = [
        (date, name, session, len(json.dumps(session)))
        for entry in entries
        for date, name, session in zip(*(entry[key] for key in LISTS), strict=True)
        if name not in entry["answer_session_ids"]
    ]
    used = 0
    with path.open("w") as file:
        for number in range(QUESTIONS):
            source = entries[number % len(entries)]
            entry = source | {key: list(source[key]) for key in LISTS}
            entry["question_id"] = f"{number}-{source['question_id']}"
            room = size * (number + 1) // QUESTIONS - file.tell() - len(json.dumps(entry))
            while room > 0:
                *values, length = fillers[used % len(fillers)]
                for key, value in zip(LISTS, values, strict=True):
                    entry[key].append(value)
                room, used = room - length, used + 1
            file.write(("," if number else "[") + json.dumps(entry))
        file.write("]")


def show(label, command, folder, cache):
    before = sum(os.times()[2:4])
    cost = measure(command, folder, XDG_CACHE_HOME=str(Path(folder, cache)))
    seconds = sum(os.times()[2:4]) - before
    print(f"{label:32} {cost}  {seconds:6.1f} s of CPU", flush=True)
    return cost.seconds, seconds


def main(size):
    with TemporaryDirectory() as folder:
        path = Path(folder, "histories.json")
        write_file(path, SIZES[size])
        print(f"{size.upper()}: {QUESTIONS} histories, {path.stat().st_size / 1e6:,.0f} MB")

        def run(label, name, *flags, cache="cache"):
            flags = ("--locomo-offline", f"--locomo-run={name}", *flags)
            return show(label, pytest_command(*flags, dataset=path), folder, cache)

        whole = run("whole run, file never seen", "whole")
        if size == "s":
            bare = show("bare script", [sys.executable, "-c", BARE, path], folder, "cache")
            wall, cpu = (ours / theirs for ours, theirs in zip(whole, bare, strict=True))
            print(f"{'times the bare script':32} {wall:6.2f} in time, {cpu:.2f} in CPU")
        run("--collect-only", "listed", "--collect-only")
        run("--locomo-limit=20", "sample", "--locomo-limit=20")
        run("--collect-only, file never seen", "listed", "--collect-only", cache="another")


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        main(name)
