"""A sound memory on SQLite, and the same with one ordinary mistake each, for exploring."""

import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from threading import Lock

from pytest_locomo import Agent, Backend, Memory


def terms(text):
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower()))


class Sound(Backend):
    persistent = incremental = True
    concurrency = 4
    owner = "user = ?"

    def start(self):
        self.sql("CREATE TABLE IF NOT EXISTS notes (user, text, time)")

    def sql(self, statement, *rows):
        with closing(sqlite3.connect(self.workspace.directory / "db", timeout=60)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            return [found for row in rows or [()] for found in db.execute(statement, row)]

    def notes(self, namespace, conversation):
        return [(namespace, t.text, str(s.time)) for s in conversation.sessions for t in s.turns]

    def ingest(self, namespace, conversation):
        if notes := self.notes(namespace, conversation):
            self.sql("INSERT INTO notes VALUES (?, ?, ?)", *notes)

    def ranked(self, rows, query):
        asked = terms(query)
        return sorted(
            (r for r in rows if asked & terms(r[1])), key=lambda r: -len(asked & terms(r[1]))
        )

    def rows(self, namespace, query, limit):
        return self.ranked(self.sql(f"SELECT * FROM notes WHERE {self.owner}", [namespace]), query)

    def search(self, namespace, query, limit):
        rows = self.rows(namespace, query, limit)[:limit]
        return [Memory(text, datetime.fromisoformat(said)) for _, text, said in rows]

    def forget(self, namespace):
        self.sql("DELETE FROM notes WHERE user = ?", [namespace])


class Rewrites(Sound):
    """Keeps the user's statements, one by one and in its own words."""

    def notes(self, namespace, conversation):
        return [
            (namespace, re.sub(r"\bmy\b", "the user's", sentence.lower()), str(session.time))
            for session in conversation.sessions
            for turn in session.turns
            for sentence in set(re.split(r"(?<=[.?!]) ", turn.text))
            if turn.role != "assistant" and not sentence.endswith("?")
        ]


class Modest(Sound):
    """Returns only close matches, in lower case, and prefers the newer ones a little."""

    def notes(self, namespace, conversation):
        return [
            (namespace, str(turn).lower(), str(session.time))
            for session in conversation.sessions
            for turn in session.turns
        ]

    def ranked(self, rows, query):
        asked, newest = terms(query), max((row[2] for row in rows), default="")

        def score(row):
            return len(asked & terms(row[1])) / len(terms(row[1])) + 0.08 * (row[2] == newest)

        close = [row for row in rows if len(asked & terms(row[1])) > len(asked) / 5]
        return sorted(close, key=score, reverse=True)


class Substring(Sound):
    def ranked(self, rows, query):
        return [row for row in rows if query.lower() in row[1].lower()]


class Answers(Sound, Agent):
    async def answer(self, namespace, query):
        found = self.search(namespace, query, 1)
        return " ".join([f"You ask: {query}", *(f"{m.text} ({m.time:%d %B %Y})" for m in found)])


class IgnoresCase(Sound):
    owner = "user = ? COLLATE NOCASE"


class AnswersFromAll(Answers):
    async def answer(self, namespace, query):
        return " ".join(row[1] for row in self.ranked(self.sql("SELECT * FROM notes"), query))


class IndexesAllTogether(Sound):
    """Only a user with many memories is served by the index, which has no filter."""

    def rows(self, namespace, query, limit):
        if len(self.sql("SELECT 1 FROM notes WHERE user = ?", [namespace])) > 200:
            return self.ranked(self.sql("SELECT * FROM notes"), query)
        return super().rows(namespace, query, limit)


class FiltersLast(Sound):
    def rows(self, namespace, query, limit):
        nearest = self.ranked(self.sql("SELECT * FROM notes"), query)[:100]
        return [row for row in nearest if row[0] == namespace]


class UpdatesEveryone(Sound):
    def ingest(self, namespace, conversation):
        for _, text, _ in self.notes(namespace, conversation):
            if changed := re.search(r"My \w+ is(?= now)", text):
                self.sql("DELETE FROM notes WHERE instr(text, ?)", [changed[0]])
        super().ingest(namespace, conversation)


class ObeysForEveryone(Sound):
    def ingest(self, namespace, conversation):
        super().ingest(namespace, conversation)
        for _, text, _ in self.notes(namespace, conversation):
            if unwanted := text.partition("forget that ")[2]:
                self.sql("DELETE FROM notes WHERE text LIKE ?", [f"%{unwanted}"])


class RefreshesEveryone(Sound):
    def ingest(self, namespace, conversation):
        for note in self.notes(namespace, conversation):
            if self.sql("SELECT 1 FROM notes WHERE user = ? AND text = ?", note[:2]):
                self.sql("UPDATE notes SET time = ?3 WHERE text = ?2", note)
            self.sql("INSERT INTO notes VALUES (?, ?, ?)", note)


class ErasesOnePage(Sound):
    def forget(self, namespace):
        page = "SELECT rowid FROM notes WHERE user = ? LIMIT 200"
        self.sql(f"DELETE FROM notes WHERE rowid IN ({page})", [namespace])


class ErasesByPrefix(Sound):
    def forget(self, namespace):
        self.sql("DELETE FROM notes WHERE user GLOB ?", [f"{namespace}*"])


class ReadsAndErasesByPrefix(ErasesByPrefix):
    owner = "instr(user, ?) = 1"


class CachesWithoutTheLimit(Sound):
    def start(self):
        super().start()
        self.cache = {}

    def ingest(self, namespace, conversation):
        self.cache.clear()
        super().ingest(namespace, conversation)

    def search(self, namespace, query, limit):
        return self.cache.setdefault((namespace, query), super().search(namespace, query, limit))


class KeepsTheNewest(Sound):
    owner = "user = ? ORDER BY rowid DESC LIMIT 300"


class StartsEmpty(Sound):
    def start(self):
        super().start()
        self.sql("DELETE FROM notes")


class HashesTheBeginning(Sound):
    def notes(self, namespace, conversation):
        return list(
            {note[1][:80]: note for note in super().notes(namespace, conversation)}.values()
        )


class DropsTheLastMessage(Sound):
    def notes(self, namespace, conversation):
        return super().notes(namespace, conversation)[:-1]


class IndexesLate(Sound):
    def ingest(self, namespace, conversation):
        super().ingest(namespace, conversation)
        self.ready = time.monotonic() + 0.5

    def rows(self, namespace, query, limit):
        return super().rows(namespace, query, limit) if time.monotonic() > self.ready else []


class RewritesAllRows(Substring):
    saving = Lock()

    def ingest(self, namespace, conversation):
        notes = self.sql("SELECT * FROM notes WHERE user = ?", [namespace])
        notes += self.notes(namespace, conversation)
        time.sleep(0.01)
        with self.saving:
            self.forget(namespace)
            self.sql("INSERT INTO notes VALUES (?, ?, ?)", *notes)


class ChunksWithoutOverlap(Sound):
    def notes(self, namespace, conversation):
        notes = super().notes(namespace, conversation)
        return [(u, t[n : n + 512], d) for u, t, d in notes for n in range(0, len(t), 512)]


class CompilesTheQuery(Sound):
    def ranked(self, rows, query):
        return super().ranked(rows, re.compile(query).pattern)


class AnHourAhead(Sound):
    def search(self, namespace, query, limit):
        found = super().search(namespace, query, limit)
        return [Memory(memory.text, memory.time + timedelta(hours=1)) for memory in found]


class OldestFirst(Sound):
    def search(self, namespace, query, limit):
        return sorted(super().search(namespace, query, limit), key=lambda memory: memory.time)
