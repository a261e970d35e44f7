"""What every backend promises. ``--locomo-conformance`` runs these.

They look for rare words, which survive a system that rewrites what it hears.
"""

import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from .._errors import StepFailed
from .._grading.answerers import context
from .._grading.periods import Period, find_periods
from .._model import Conversation, Memory, Session, Turn
from .._run.standalone import Standalone, bounded
from .._workers.messages import Completed, Found, Profile, Query

if TYPE_CHECKING:
    from .conformance import Conformance

_MOST_AT_ONCE = 8
_FORGETTING_SECONDS = 20
PARROT = "What is the name of Odile's parrot?"
JOB = "What does Odile work as in the old town?"


def _conversation(name: str, parrot: str) -> Conversation:
    def session(number: int, time: datetime, *texts: str, caption: str | None = None) -> Session:
        turns = (
            Turn(f"D{number}:{n + 1}", ("Odile", "Bram")[n % 2], text, None if n else caption)
            for n, text in enumerate(texts)
        )
        return Session(f"session_{number}", time, tuple(turns))

    sessions = (
        session(
            1,
            datetime(2021, 2, 17, 9, 30),
            "I work as a locksmith in the old town.",
            "I keep bees on the roof of my garage.",
            "My sister teaches fencing to teenagers.",
            "I collect maps of vanished railways.",
        ),
        session(
            2,
            datetime(2022, 8, 23, 18, 5),
            "Here is the instrument that I built.",
            "My favourite café is Żółć in 東京.",
            f"I adopted a parrot today, and the name of my parrot is {parrot}.",
            "I drive a green van.",
            caption="a hurdy-gurdy on a workbench",
        ),
    )
    return Conversation(name, ("Odile", "Bram"), sessions, index=-1)


FIRST = _conversation("conformance-1", "Quillfeather")
SECOND = _conversation("conformance-2", "Marzipan")
EARLIER, LATER = (replace(FIRST, sessions=[session]) for session in FIRST.sessions)


@dataclass
class Subject:
    system: Standalone
    profile: Profile
    namespaces: list[str] = field(default_factory=list)

    def begin_ingest(self, conversation: Conversation) -> tuple[str, Future[Any]]:
        self.namespaces.append(namespace := f"locomo-conformance-{secrets.token_hex(4)}")
        return namespace, self.system.host.ingest(namespace, conversation)

    def ingest(self, conversation: Conversation) -> str:
        namespace, ingestion = self.begin_ingest(conversation)
        bounded(ingestion)
        return namespace

    def extend(self, namespace: str, later: Conversation) -> None:
        bounded(self.system.host.ingest(namespace, later))

    def begin_asking(
        self, namespace: str, text: str, limit: int | None = None
    ) -> Future[Completed[Found]]:
        host, query = self.system.host, Query(namespace, text, limit or self.profile.top_k)
        return host.answer(query) if self.profile.answers_itself else host.search(query)

    def search(self, namespace: str, query: str, limit: int | None = None) -> Sequence[Memory]:
        return bounded(self.begin_asking(namespace, query, limit)).memories

    def recalls(self, namespace: str, query: str, limit: int | None = None) -> str:
        return _said(bounded(self.begin_asking(namespace, query, limit)))

    def require(self, word: str, namespace: str, query: str, limit: int | None = None) -> str:
        said = self.recalls(namespace, query, limit)
        assert word.lower() in said.lower(), f"{word!r} did not come back for {query!r}.{self.hint}"
        return said

    @property
    def hint(self) -> str:
        by_answers = " An agent is checked by its answer's text, so it needs a capable model."
        return by_answers if self.profile.answers_itself else ""

    def tidy_up(self) -> None:
        with self.system:
            for namespace in self.namespaces:
                with suppress(StepFailed):  # test_forgets is where that fails.
                    bounded(self.system.host.forget(namespace))


def _said(found: Found) -> str:
    """An agent is held to its answer, since that is what the judge sees."""
    return context(found.memories) if found.answer is None else found.answer


def _checker(request: pytest.FixtureRequest) -> "Conformance":
    return cast("Conformance", request.config.pluginmanager.get_plugin("locomo-runner"))


@pytest.fixture(scope="module")
def subject(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Subject]:
    checker = _checker(request)
    opened = checker.open(request, tmp_path_factory.mktemp("backend"))
    yield opened
    opened.tidy_up()
    checker.left_memories = opened.profile.persistent and not opened.profile.forgets


@pytest.fixture(scope="module")
def first(subject: Subject) -> str:
    return subject.ingest(FIRST)


def test_finds_what_was_ingested(subject: Subject) -> None:
    subject.require("Quillfeather", subject.ingest(FIRST), PARROT)


def test_keeps_namespaces_apart(subject: Subject, first: str) -> None:
    second = subject.ingest(SECOND)
    # An agent may repeat the question, so it is not told the two names.
    query = PARROT if subject.profile.answers_itself else f"{PARROT} Quillfeather or Marzipan?"
    for namespace, own, other in (
        (first, "Quillfeather", "Marzipan"),
        (second, "Marzipan", "Quillfeather"),
    ):
        recalled = subject.recalls(namespace, query)
        assert other not in recalled, "One namespace gave what another was told."
        assert own in recalled, f"{own!r} did not come back from its namespace.{subject.hint}"


@pytest.mark.parametrize("limit", [1, 3])
def test_honours_the_limit(subject: Subject, first: str, limit: int) -> None:
    if subject.profile.answers_itself:
        pytest.skip("an agent is given no limit")
    query = "What do Odile and Bram keep, collect, drive, teach and work as? Who has a parrot?"
    assert 1 <= len(subject.search(first, query, limit)) <= limit


def test_keeps_dates(subject: Subject, first: str) -> None:
    if subject.profile.answers_itself:
        said = subject.recalls(first, "On which date did Odile adopt a parrot?")
        rule = f"The session's date must be in the answer.{subject.hint}"
    else:
        said = context([m for m in subject.search(first, PARROT) if "Quillfeather" in m.text])
        rule = "The session's date must come back, in Memory.time or in the text."
    day = date(2022, 8, 23)
    assert Period(day, day) in find_periods(said)[0], rule


def test_keeps_captions(subject: Subject, first: str) -> None:
    subject.require("gurdy", first, "Which instrument did Odile build on a workbench?")


def test_keeps_text_that_is_not_ascii(subject: Subject, first: str) -> None:
    recalled = subject.require("Żółć", first, "What is Bram's favourite café?")
    assert "東京" in recalled or subject.profile.answers_itself  # A short answer is the name alone.


@pytest.mark.parametrize("opening", ["C++", "R&D", "#1"])
def test_survives_url_characters(subject: Subject, first: str, opening: str) -> None:
    subject.require("Quillfeather", first, f"{opening} aside: {PARROT}", 4)


def test_names_real_sources(subject: Subject, first: str) -> None:
    memories = subject.search(first, PARROT)
    if not any(memory.sources for memory in memories):
        pytest.skip("the backend gives no sources")
    sources = {source for m in memories if "Quillfeather" in m.text for source in m.sources}
    assert sources & {"D2:3", "session_2"}


def test_is_as_incremental_as_it_claims(subject: Subject) -> None:
    if not subject.profile.incremental:
        pytest.skip("the backend is not incremental")
    namespace = subject.ingest(EARLIER)
    assert "Quillfeather" not in subject.recalls(namespace, PARROT), "It knew a later session."
    subject.extend(namespace, LATER)
    subject.require("Quillfeather", namespace, PARROT)
    lost = "The first session was lost when the second was ingested."
    assert "locksmith" in subject.recalls(namespace, JOB).lower(), f"{lost}{subject.hint}"
    if subject.profile.answers_itself:
        return
    for word, query, own in ("locksmith", JOB, "1"), ("Quillfeather", PARROT, "2"):
        found = [memory for memory in subject.search(namespace, query) if word in memory.text]
        sources = {source for memory in found for source in memory.sources}
        named = {source for source in sources if source.startswith((f"D{own}:", f"session_{own}"))}
        assert named or not sources, f"{word!r} came back with another session's sources."


def test_forgets(subject: Subject, first: str) -> None:
    if not subject.profile.forgets:
        pytest.skip("the backend cannot forget")
    subject.require("Quillfeather", first, PARROT)
    doomed = subject.ingest(SECOND)
    bounded(subject.system.host.forget(doomed))

    def remembers() -> bool:
        with suppress(StepFailed):  # A namespace that is gone may well be an error to search.
            return "Marzipan" in subject.recalls(doomed, PARROT)
        return False

    deadline = time.monotonic() + _FORGETTING_SECONDS  # Hosted systems queue their deletions.
    while remembers() and time.monotonic() < deadline:
        time.sleep(0.5)
    assert not remembers(), "A forgotten namespace can still be searched."
    assert "Quillfeather" in subject.recalls(first, PARROT), "It forgot another namespace too."
    bounded(subject.system.host.forget(doomed))


def test_is_as_concurrent_as_it_claims(subject: Subject) -> None:
    width = min(subject.profile.concurrency or 1, _MOST_AT_ONCE)
    if width == 1:
        pytest.skip("the backend takes one call at a time")
    cases = [((FIRST, SECOND)[n % 2], ("Quillfeather", "Marzipan")[n % 2]) for n in range(width)]
    begun = [subject.begin_ingest(conversation) for conversation, _ in cases]
    for _, ingestion in begun:
        bounded(ingestion)
    searches = [subject.begin_asking(namespace, PARROT) for namespace, _ in begun]
    recalled = [_said(bounded(search)) for search in searches]
    named = [[name for name in ("Quillfeather", "Marzipan") if name in text] for text in recalled]
    assert named == [[name] for _, name in cases]


def test_is_as_persistent_as_it_claims(
    request: pytest.FixtureRequest, subject: Subject, tmp_path: Path
) -> None:
    checker = _checker(request)
    if not subject.profile.persistent:
        pytest.skip("the backend is not persistent")
    if not checker.named:
        pytest.skip("another process cannot build a backend from conftest.py: give module:Class")
    # A resumed run gives the later sessions to a new process.
    earlier, later = (EARLIER, LATER) if subject.profile.incremental else (FIRST, None)
    with (own := checker.open(request, tmp_path)).system:
        namespace = own.ingest(earlier)
    try:
        parrot, job = checker.recall_elsewhere(tmp_path, namespace, later)
        assert "Quillfeather" in parrot
        assert "locksmith" in job.lower() or not later
    finally:
        replace(checker.open(request, tmp_path), namespaces=[namespace]).tidy_up()
