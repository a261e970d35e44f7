"""What every backend promises, as the tests that ``--locomo-conformance`` runs.

They look for rare words, which survive a system that rewrites what it hears.
"""

import secrets
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import cycle

import pytest

from .._errors import StepFailed
from .._grading.answerers import context
from .._grading.periods import Period, find_periods
from .._model import Conversation, Session, Turn
from .._workers.messages import Found
from .driver import Driver, OwnDriver

_FIRST_NAMESPACE = pytest.StashKey[str]()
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


@pytest.fixture
def driver(request: pytest.FixtureRequest) -> Driver:
    lender = request.config.pluginmanager.get_plugin("locomo-runner")
    assert lender
    lent: Driver = lender.lend(request)
    return lent


@pytest.fixture
def first(driver: Driver, pytestconfig: pytest.Config) -> str:
    """A namespace that holds the first conversation. Tests share it, since ingesting may cost."""
    if pytestconfig.stash.get(_FIRST_NAMESPACE, "") not in driver.namespaces:
        pytestconfig.stash[_FIRST_NAMESPACE] = _ingest(driver, FIRST)
    return pytestconfig.stash[_FIRST_NAMESPACE]


def _new_namespace() -> str:
    return f"locomo-conformance-{secrets.token_hex(4)}"


def _ingest(driver: Driver, conversation: Conversation) -> str:
    driver.ingest(namespace := _new_namespace(), conversation)
    return namespace


def _said(found: Found) -> str:
    """An agent is held to its answer, since that is what the judge sees."""
    return context(found.memories) if found.answer is None else found.answer


def _recall(driver: Driver, namespace: str, query: str) -> str:
    return _said(driver.ask(namespace, query))


def _has(text: str, word: str) -> bool:
    return word.lower() in text.lower()


def _require(word: str, found: Found, problem: str = "") -> None:
    __tracebackhide__ = True
    problem = problem or f"{word!r} did not come back."
    if found.answer is not None:
        problem += " An agent is checked by its answer's text, so it needs a capable model."
    assert _has(_said(found), word), problem


def test_finds_what_was_ingested(driver: Driver) -> None:
    _require("Quillfeather", driver.ask(_ingest(driver, FIRST), PARROT))


def test_keeps_namespaces_apart(driver: Driver, first: str) -> None:
    second = _ingest(driver, SECOND)
    # An agent may repeat the question, so it is not told the two names.
    query = PARROT if driver.profile.answers_itself else f"{PARROT} Quillfeather or Marzipan?"
    for namespace, own, other in (
        (first, "Quillfeather", "Marzipan"),
        (second, "Marzipan", "Quillfeather"),
    ):
        found = driver.ask(namespace, query)
        assert not _has(_said(found), other), "One namespace gave what another was told."
        _require(own, found)


@pytest.mark.parametrize("limit", [1, 3])
def test_honours_the_limit(driver: Driver, first: str, limit: int) -> None:
    if driver.profile.answers_itself:
        pytest.skip("an agent is given no limit")
    query = "What do Odile and Bram keep, collect, drive, teach and work as? Who has a parrot?"
    assert len(driver.ask(first, query, limit).memories) <= limit
    # A search with a threshold may find nothing for so broad a query.
    assert 1 <= len(driver.ask(first, PARROT, limit).memories) <= limit


def test_keeps_dates(driver: Driver, first: str) -> None:
    if driver.profile.answers_itself:
        said = _recall(driver, first, "On which date did Odile adopt a parrot?")
        rule = "The session's date must be in the answer, so an agent needs a capable model."
    else:
        memories = driver.ask(first, PARROT).memories
        said = context([m for m in memories if _has(m.text, "Quillfeather")])
        rule = "The session's date must come back, in Memory.time or in the text."
    day = date(2022, 8, 23)
    assert Period(day, day) in find_periods(said)[0], rule


def test_keeps_captions(driver: Driver, first: str) -> None:
    _require("gurdy", driver.ask(first, "Which instrument did Odile build on a workbench?"))


def test_keeps_text_that_is_not_ascii(driver: Driver, first: str) -> None:
    _require("Żółć", found := driver.ask(first, "What is Bram's favourite café?"))
    if not driver.profile.answers_itself:  # A short answer is the name alone.
        _require("東京", found)


@pytest.mark.parametrize("opening", ["C++", "R&D", "#1"])
def test_survives_url_characters(driver: Driver, first: str, opening: str) -> None:
    _require("Quillfeather", driver.ask(first, f"{opening} aside: {PARROT}", 4))


def test_names_real_sources(driver: Driver, first: str) -> None:
    memories = driver.ask(first, PARROT).memories
    if not any(memory.sources for memory in memories):
        pytest.skip("the backend gives no sources")
    sources = {source for m in memories if _has(m.text, "Quillfeather") for source in m.sources}
    assert sources & {"D2:3", "session_2"}


def test_is_as_incremental_as_it_claims(driver: Driver) -> None:
    if not driver.profile.incremental:
        pytest.skip("the backend is not incremental")
    namespace = _ingest(driver, EARLIER)
    assert not _has(_recall(driver, namespace, PARROT), "Quillfeather"), "It knew a later session."
    driver.ingest(namespace, LATER)
    _require("Quillfeather", parrot := driver.ask(namespace, PARROT))
    lost = "The first session was lost when the second was ingested."
    _require("locksmith", job := driver.ask(namespace, JOB), lost)
    for word, found, own in ("locksmith", job, "1"), ("Quillfeather", parrot, "2"):
        sources = {source for m in found.memories if _has(m.text, word) for source in m.sources}
        named = {source for source in sources if source.startswith((f"D{own}:", f"session_{own}"))}
        assert named or not sources, f"{word!r} came back with another session's sources."


def test_forgets(driver: Driver, first: str) -> None:
    if not driver.profile.forgets:
        pytest.skip("the backend cannot forget")
    _require("Quillfeather", driver.ask(first, PARROT))
    driver.forget(doomed := _ingest(driver, SECOND))

    def remembers() -> bool:
        with suppress(StepFailed):  # A namespace that is gone may well be an error to search.
            return _has(_recall(driver, doomed, PARROT), "Marzipan")
        return False

    deadline = time.monotonic() + _FORGETTING_SECONDS  # Hosted systems queue their deletions.
    while remembers() and time.monotonic() < deadline:
        time.sleep(0.5)
    assert not remembers(), "A forgotten namespace can still be searched."
    _require("Quillfeather", driver.ask(first, PARROT), "It forgot another namespace too.")
    driver.forget(doomed)


def test_is_as_concurrent_as_it_claims(driver: Driver) -> None:
    width = min(driver.profile.concurrency or 1, _MOST_AT_ONCE)
    if width == 1:
        pytest.skip("the backend takes one call at a time")
    namespaces = [_new_namespace() for _ in range(width)]
    driver.ingest_at_once(zip(namespaces, cycle((FIRST, SECOND))))
    names = ("Quillfeather", "Marzipan")
    for found, own in zip(driver.ask_at_once(namespaces, PARROT), cycle(names)):
        assert [name for name in names if _has(_said(found), name)] == [own]


def test_is_as_persistent_as_it_claims(driver: Driver) -> None:
    if not driver.profile.persistent:
        pytest.skip("the backend is not persistent")
    if not isinstance(driver, OwnDriver) or not driver.can_restart:
        pytest.skip("another process cannot build a backend from conftest.py: give module:Class")
    incremental = driver.profile.incremental
    namespace = _ingest(driver, EARLIER if incremental else FIRST)
    with driver.handed_over():
        if incremental:  # A resumed run gives the later sessions to a new process.
            driver.ingest(namespace, LATER)
            _require("locksmith", driver.ask(namespace, JOB))
        _require("Quillfeather", driver.ask(namespace, PARROT))
