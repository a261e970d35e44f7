"""Signet, on throwaway daemons that the option ``command`` starts."""

import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

import httpx2
import pytest

from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.models import error
from fakes.server import KEY, Reply
from locomo_backends._signet import Signet
from pytest_locomo import SetupError
from systems import EveryBackend, System

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[1] / "fakes" / "signet_daemon.py"
QUESTION = "Where did a burst pipe flood the cellar?"


class Daemons:
    """The command, and the daemons that it has started."""

    def __init__(self, log):
        self._log = log
        log.touch()

    def command(self, *quirks):
        return shlex.join(map(str, [sys.executable, "-S", SCRIPT, self._log, *quirks]))

    def started(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def alive(self):
        def state(pid):
            return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout

        pids = [daemon["pid"] for daemon in self.started()]
        return [pid for pid in pids if state(pid).strip()[:1] not in (b"", b"Z")]


@pytest.fixture
def daemons(project, models):
    yield (daemons := Daemons(project.path / "daemons.log"))
    assert not daemons.alive()
    assert not list(project.path.rglob("running-*"))


@pytest.fixture
def signet(project, daemons):
    return System(project, "signet", f"command={daemons.command()}")


@pytest.fixture
def backend(daemons, tmp_path):
    with started(Signet(command=daemons.command()), tmp_path) as backend:
        yield backend
    assert not list(tmp_path.glob("running-*"))


class TestSignetCommand(EveryBackend):
    @pytest.fixture
    def subject(self, signet):
        return signet


def test_reuse_and_clean(project, models, signet):
    assert signet.grade().ret == 0
    models.calls.clear()
    assert signet.grade("--locomo-reuse=r", "--locomo-from=search", run="again").ret == 0
    assert project.report("again")["overall"] == project.report()["overall"]
    assert not any(len(call.body["input"]) > 1 for call in models.made("embed"))
    assert project.pytester.run(Path(sys.executable).with_name("locomo"), "clean", "r").ret == 0
    assert not list((project.path / "reports" / "r").rglob("memories.jsonl"))


def test_a_failed_ingestion_leaves_no_daemon(models, daemons, signet):
    models.when("embed", error(400, "Input refused"))
    signet.assert_ingestion_fails("Input refused")
    assert len(daemons.started()) > 1


@pytest.mark.parametrize(
    ("name", "workers"), [("SIGINT", []), ("SIGTERM", []), ("SIGTERM", ["-n2"]), ("SIGKILL", [])]
)
def test_a_signal_leaves_no_daemon_and_the_run_resumes(
    project, models, daemons, signet, name, workers
):
    searching, released = Event(), Event()

    def hold(call):
        if any(text.startswith("Wh") for text in call.body.get("input", ())):
            searching.set()
            released.wait(60)

    models.fault = hold
    flags = ("--locomo-offline", "--locomo-fail-under=0", "-k", "sample-1", *workers)
    with project.begin(*signet.options, *flags, backend="signet") as process:
        assert searching.wait(60)
        assert daemons.alive()
        process.send_signal(signal.Signals[name])
        process.communicate()
    released.set()
    project.wait(lambda: not daemons.alive() and not list(project.path.rglob("running-*")))
    models.calls.clear()
    assert signet.grade(*workers).ret == 0
    assert project.report()["overall"]["recall"] > 0.6
    assert not any(len(call.body["input"]) > 1 for call in models.made("embed"))


def test_a_wrapped_daemon_that_ignores_sigterm_is_ended(project, daemons, tmp_path):
    wrapped = shlex.join(["sh", "-c", f"{daemons.command('stubborn')}; true"])
    with started(Signet(command=wrapped), tmp_path):
        assert daemons.started()
        project.wait(lambda: not daemons.alive())


def test_searches_are_steady_whole_and_as_many_as_asked(backend):
    backend.ingest("people", PEOPLE)
    first = backend.search("people", QUESTION, 30)
    backend.search("people", "greyhound", 5)
    assert backend.search("people", QUESTION, 30) == first
    assert len(first) == 30
    backend.ingest("chat", CHAT)
    assert holds_the_long_turn(sorted(m.text for m in backend.search("chat", "parrot", 30)))
    assert not backend.workspace.warnings


def test_a_daemon_gets_no_key_and_only_daemons_get_embeddings(daemons, backend):
    backend.ingest("chat", CHAT)
    environment = daemons.started()[-1]["environment"]
    settings = Path(environment["SIGNET_PATH"], "agent.yaml").read_text()
    assert KEY not in f"{environment} {settings}"
    relay = settings.split("base_url: ")[1].split()[0]
    assert httpx2.post(f"{relay}/embeddings", json={"input": "Hello"}).status_code == 401


@pytest.mark.parametrize("victim", ["pid", "supervisor"])
def test_a_daemon_that_died_is_started_again_once(project, daemons, backend, victim):
    backend.ingest("people", PEOPLE)
    first = backend.search("people", QUESTION, 3)
    os.kill(daemons.started()[-1][victim], signal.SIGKILL)
    project.wait(lambda: not backend._daemons._daemons._entries["people"].store.running)
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda _: backend.search("people", QUESTION, 3), range(4)))
    assert found == [first] * 4
    assert len(daemons.started()) == 3


def test_idle_daemons_are_stopped_and_come_back(daemons, backend):
    backend._daemons._daemons._idle = 1
    for namespace in "abc":
        backend.ingest(namespace, CHAT)
    assert len(daemons.alive()) == 2
    assert "Quillfeather" in backend.search("a", "parrot", 1)[0].text


@pytest.mark.parametrize(("model", "warnings"), [("text-embedding-3-small", 0), ("other", 1)])
def test_longer_embeddings_are_cut_to_fit(models, daemons, tmp_path, model, warnings):
    def wide(call):
        data = [{"index": n, "embedding": [0.1] * 1536} for n in range(len(call.body["input"]))]
        return Reply(200, {"data": data})

    models.fault = wide
    with started(Signet(command=daemons.command(), embedding_model=model), tmp_path) as backend:
        backend.ingest("chat", CHAT)
    assert len(backend.workspace.warnings) == warnings


def test_without_embeddings_no_model_is_called(models, daemons, tmp_path):
    with started(Signet(command=daemons.command(), embeddings=False), tmp_path) as backend:
        backend.ingest("chat", CHAT)
        assert backend.search("chat", "lorry", 1)[0].sources == ("3:1",)
        assert backend.search("chat", "Who drives a lorry?", 1) == []
    assert not models.calls


def test_a_relative_script_is_found_and_so_is_its_sqlite_vec(project, daemons, tmp_path):
    project.write("src/run.sh", f"exec {daemons.command()}")
    (project.path / "node_modules").mkdir()
    extension = project.write("node_modules/sqlite-vec-linux-x64/vec0.so", "")
    with started(Signet(command="sh src/run.sh"), tmp_path):
        assert daemons.started()[0]["environment"]["SIGNET_VEC_PATH"] == str(extension)


def test_a_daemon_on_another_folder_is_refused(daemons, tmp_path):
    refusal = pytest.raises(SetupError, match="not on the folder it was given")
    with refusal, started(Signet(command=daemons.command("stranger")), tmp_path):
        pass


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("signet daemon start", "your own daemon"),
        ("npx signetai start", "your own daemon"),
        ("no-such-program daemon.ts", "Cannot find 'no-such-program'"),
        ("bun 'daemon.ts", "No closing quotation"),
        (
            "sh -c 'echo \"\x1b[31mNo sqlite\x1b[0m\"; exit 3'",
            r"ended: No sqlite \(exit status 3\)",
        ),
        (f"{shlex.quote(sys.executable)} -c 'import time; time.sleep(60)'", "within 2 s"),
    ],
)
def test_a_command_that_cannot_work_is_named(tmp_path, command, phrase):
    with (
        pytest.raises(SetupError, match=phrase),
        started(Signet(command=command, wait=2), tmp_path),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_a_new_daemon_adds_later_sessions_to_the_saved_ones(daemons, tmp_path):
    for sessions in PEOPLE.sessions[:1], PEOPLE.sessions[1:2], ():
        with started(Signet(command=daemons.command()), tmp_path) as backend:
            backend.ingest("n", replace(PEOPLE, sessions=sessions))
            turns = [session.turns[0] for session in PEOPLE.sessions[:2]]
            found = [backend.search("n", turn.text, 1)[0].sources for turn in turns]
    assert found == [(turn.id,) for turn in turns]
