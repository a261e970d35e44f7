"""A memory as a team would write it, in which planted_bugs.py plants one mistake at a time.

Messages are cut into chunks, deduplicated and kept in SQLite. A search fuses a keyword index and a
vector index, and its result is cached.
"""

import hashlib
import json
import math
import re
import sqlite3
import threading
import time
import zlib
from collections import Counter
from datetime import datetime
from typing import Literal

import numpy as np

from pytest_locomo import Backend, Memory

CHUNK, OVERLAP = 600, 100  # In characters.
CANDIDATES = 50
STOP_WORDS = re.compile("a|an|and|did|do|does|for|i|in|is|it|my|of|on|the|to|was|what|when|who")
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, user, digest, text, time, sources, vector
);
CREATE INDEX IF NOT EXISTS by_digest ON chunks (digest);
CREATE VIRTUAL TABLE IF NOT EXISTS keywords USING fts5(terms, user UNINDEXED);
"""


def terms(text):
    """Chinese and Japanese have no spaces, so each of their characters is a term."""
    return re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower())


def chunks(turn):
    text = str(turn).removeprefix(f"{turn.speaker}: ")
    starts = range(0, max(len(text) - OVERLAP, 1), CHUNK - OVERLAP)
    return [f"{turn.speaker}: {text[start : start + CHUNK]}" for start in starts]


def hashed_trigrams(texts):
    time.sleep(0.002)  # Stands for the call to an embedding service.
    vectors = np.zeros((len(texts), 512), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in (f" {term} " for term in terms(text) if not STOP_WORDS.fullmatch(term)):
            for start in range(len(word) - 2):
                vector[zlib.crc32(word[start : start + 3].encode()) % len(vector)] += 1
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def minilm():
    from pytest_locomo._llm.local import _model  # It has fastembed load pinned weights.

    model = _model()
    return lambda texts: [vector.astype(np.float32) for vector in model.embed(texts)]


class TeamMemory(Backend):
    persistent = True
    incremental = True
    concurrency = 4
    ingest_options = ("embedder",)

    def __init__(self, embedder: Literal["trigrams", "minilm"] = "trigrams"):
        self.embed = minilm() if embedder == "minilm" else hashed_trigrams
        self.lock = threading.Lock()
        self.request = threading.local()
        self.cache = {}
        self.vectors = {}  # For each user, each chunk's vector and memory.

    def start(self):
        path = self.workspace.directory / "memory.sqlite"
        self.db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self.db.executescript(SCHEMA)
        for key, user, vector in self.db.execute("SELECT id, user, vector FROM chunks").fetchall():
            entry = np.frombuffer(vector, np.float32), self.load(key)
            self.vectors.setdefault(user, {})[key] = entry

    def close(self):
        self.db.close()

    def user(self, namespace):
        return namespace

    def ingest(self, namespace, conversation):
        self.request.owner = self.user(namespace)
        for session in conversation.sessions:
            pieces = [(turn, text) for turn in session.turns for text in chunks(turn)]
            vectors = self.embed([text for _, text in pieces])
            with self.lock, self.db:
                user = self.request.owner
                entries = dict(self.vectors.get(user, {}))
                for (turn, text), vector in zip(pieces, vectors, strict=False):
                    self.add(user, entries, Memory(text, session.time, [turn.id]), vector)
                self.vectors = {**self.vectors, user: entries}
                self.invalidate(user)

    def add(self, user, entries, memory, vector):
        digest = hashlib.sha256(f"{user} {memory.text}".encode()).hexdigest()
        twin = self.db.execute("SELECT id FROM chunks WHERE digest = ?", [digest]).fetchone()
        if twin:
            key = self.repeat(twin[0], memory)
        else:
            row = user, digest, memory.text, memory.time.isoformat(), json.dumps(memory.sources)
            insert = "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?)"
            key = self.db.execute(insert, [*row, vector.tobytes()]).lastrowid
            insert = "INSERT INTO keywords (rowid, terms, user) VALUES (?, ?, ?)"
            self.db.execute(insert, [key, " ".join(terms(memory.text)), user])
        entries[key] = vector, self.load(key)

    def repeat(self, key, memory):
        """What is said again is as new as its last saying."""
        old = self.load(key)
        row = max(old.time, memory.time).isoformat(), json.dumps([*old.sources, *memory.sources])
        self.db.execute("UPDATE chunks SET time = ?, sources = ? WHERE id = ?", [*row, key])
        return key

    def load(self, key):
        select = "SELECT text, time, sources FROM chunks WHERE id = ?"
        for text, said, sources in self.db.execute(select, [key]):
            return Memory(text, datetime.fromisoformat(said), json.loads(sources))
        return None

    def search(self, namespace, query, limit):
        user = self.user(namespace)
        request = user, query, limit
        [vector] = self.embed([query])
        with self.lock:
            if request not in self.cache:
                rankings = self.by_keywords(user, query), self.by_vector(user, vector)
                self.cache[request] = user, fused(rankings)[:limit]
            return self.cache[request][1]

    def by_keywords(self, user, query):
        scores = Counter()
        for term in dict.fromkeys(terms(query)):
            if not STOP_WORDS.fullmatch(term):
                select = "SELECT rowid FROM keywords WHERE terms MATCH ? AND user = ?"
                keys = [key for (key,) in self.db.execute(select, [term, user])]
                scores.update({key: math.log(1 + 1000 / len(keys)) for key in keys})
        best = sorted(scores, key=lambda key: (-scores[key], -key))
        return list(map(self.load, best[:CANDIDATES]))

    def by_vector(self, user, query):
        entries = list(self.vectors.get(user, {}).values())
        entries.sort(key=lambda entry: -float(entry[0] @ query))
        return [memory for _, memory in entries[:CANDIDATES]]

    def forget(self, namespace):
        user = self.user(namespace)
        with self.lock, self.db:
            select = "SELECT id FROM chunks WHERE user = ?"
            keys = self.db.execute(select, [user]).fetchall()
            self.db.executemany("DELETE FROM chunks WHERE id = ?", keys)
            self.db.executemany("DELETE FROM keywords WHERE rowid = ?", keys)
            self.vectors = {name: own for name, own in self.vectors.items() if name != user}
            self.invalidate(user)  # Or an erased user's searches would still be answered.

    def invalidate(self, user):
        self.cache = {request: hit for request, hit in self.cache.items() if hit[0] != user}


def fused(rankings):
    """By reciprocal rank. The small constant keeps each index's best near the top."""
    scores = Counter()
    for ranking in rankings:
        for rank, memory in enumerate(ranking):
            scores[memory] += 1 / (3 + rank)
    return [memory for memory, _ in scores.most_common() if memory]
