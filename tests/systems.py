"""The tests that every built-in backend passes. Subclass them, with a ``subject`` fixture."""

import sys
from collections import Counter
from itertools import count
from pathlib import Path

from fakes.models import SAMPLE, prompt
from fakes.server import Reply

ONE = ("-k", "sample-1")
TURNS = sum(len(session.turns) for session in SAMPLE.conversations["sample-1"].sessions)


class System:
    """A backend with its options, the fake of its service, and the level of its sources."""

    def __init__(self, project, backend, *options, server=None, level="turn", apart=True):
        self.project, self.backend, self.server, self.level = project, backend, server, level
        self.options = [f"--locomo-option={option}" for option in options]
        self.apart = apart

    def run(self, *extra, **keywords):
        flags = (*self.options, *extra)
        return self.project.run(*flags, backend=self.backend, apart=self.apart, **keywords)

    def grade(self, *extra, **keywords):
        return self.run("--locomo-offline", "--locomo-fail-under=0", *ONE, *extra, **keywords)

    def assert_ingestion_fails(self, phrase, *extra):
        assert self.grade(*extra).ret == 1
        assert self.project.report()["errors"] == 32
        assert phrase in self.project.report()["questions"][0]["error"]

    def assert_garbage_is_an_error_and_not_cached(self, models, garbage):
        models.when("extract", garbage, about="greyhound")
        self.assert_ingestion_fails("")
        models.fault = lambda call: None
        assert self.grade().ret == 0

    def assert_a_bad_key_is_named_and_not_shown(self, monkeypatch, variable):
        monkeypatch.setenv(variable, "a-key-that-is-wrong")
        result = self.grade()
        self.project.refused(result, variable)
        assert "a-key-that-is-wrong" not in self.project.said(result)


class EveryBackend:
    workers = ("-n2",)

    def test_runs_a_conversation(self, project, models, subject):
        assert subject.run(*self.workers, *ONE).ret == 0
        report = project.report()
        assert (report["complete"], report["graded"]) == (True, 32)
        assert report["retrieval_level"] == subject.level
        assert report["ingestion"]["conversations"] == 1
        [asked] = [text for text in map(prompt, models.made("answer")) if "did a burst" in text]
        assert "flooded the bakery cellar three days ago" in asked
        assert "27 July 2024" in asked or "2024-07-27" in asked
        if subject.level:
            assert report["overall"]["recall"] > 0.6

    def test_passes_the_conformance_suite(self, models, subject):
        result = subject.run("--locomo-conformance", run=None)
        assert result.ret == 0
        assert result.parseoutcomes()["passed"] >= 11
        assert not (subject.server and subject.server.stored())


class EveryService(EveryBackend):
    def test_refusals_are_retried_and_nothing_is_stored_twice(self, subject):
        calls = count(1)
        busy = Reply(429, {"detail": "slow down"}, {"Retry-After": "0"})
        subject.server.fault = lambda call: busy if next(calls) % 15 == 0 else None
        assert subject.grade().ret == 0
        assert Counter(Counter(subject.server.stored()).values()) == {1: TURNS}

    def test_clean_removes_only_that_runs_namespaces(self, project, subject):
        for run in ("keep", "drop"):
            assert subject.grade(run=run).ret == 0
        locomo = Path(sys.executable).with_name("locomo")
        assert project.pytester.run(locomo, "clean", "drop").ret == 0
        assert len(subject.server.stored()) == TURNS
        again = subject.grade("--locomo-reuse=keep", "--locomo-from=search", run="again")
        assert again.ret == 0
        assert project.report("again")["overall"] == project.report("keep")["overall"]
        assert len(subject.server.stored()) == TURNS
