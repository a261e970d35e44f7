"""The backend mcp, against a small server of our own on the real SDK."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from direct import NOON, PEOPLE, started
from fakes.models import GOLD, says
from fakes.server import KEY
from locomo_backends._mcp import Mcp, home
from locomo_backends._mcp.mapping import SHIPPED, check_tools, fill, load
from locomo_backends._mcp.origins import Origins
from locomo_backends._mcp.replies import ToolReply, found_texts
from pytest_locomo import Conversation, Memory, Session, SetupError, Turn
from pytest_locomo._text import guard_secrets
from systems import EveryBackend, System

SCRIPT = Path(__file__).parents[1] / "fakes" / "mcp_server.py"
QUESTION = "Where did a burst pipe flood the cellar?"
STEPS = """
[add]
tool = "remember"
args = { text = "{text}" }
ignore = "duplicate"
[search]
tool = "recall"
args = { query = "{query}", limit = "{limit}" }
items = "notes"
text = "text"
"""
BY_USER = STEPS.replace("args = {", 'args = { user = "{ns}",')
FORGET = '[forget]\ntool = "erase"\nargs = { user = "{ns}" }\n'
COMMAND = 'command = ["program"]'


class Servers:
    """Writes mappings of our server, and knows the processes that they have started."""

    def __init__(self, folder):
        self._folder, self._log = folder, folder / "starts.log"

    def mapping(self, steps, *quirks, **env):
        command = json.dumps([sys.executable, str(SCRIPT), *quirks])
        variables = "".join(f"env.{name} = '{value}'\n" for name, value in env.items())
        return self.write(f"command = {command}\nenv.STARTS = '{{env.STARTS}}'\n{variables}{steps}")

    def write(self, text):
        (path := self._folder / "mine.toml").write_text(text)
        return str(path)

    def started(self):
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return list(map(json.loads, lines))

    def alive(self):
        pids = ",".join(str(each["pid"]) for each in self.started())
        listed = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
        return sum(not state.startswith("Z") for state in listed.stdout.split())


@pytest.fixture
def servers(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("mapping")
    monkeypatch.setenv("STARTS", str(folder / "starts"))
    return Servers(folder)


def saying(*texts):
    turns = [Turn(f"t{number}", "Ana", text) for number, text in enumerate(texts)]
    return Conversation("c", ("Ana",), (Session("s", NOON, turns),))


class TestOneServerForAllUsers(EveryBackend):
    @pytest.fixture
    def subject(self, project, servers):
        return System(project, "mcp", f"server={servers.mapping(BY_USER + FORGET)}")

    @pytest.mark.slow
    def test_workers_share_it_and_so_does_a_later_run(self, project, servers, subject):
        whole = ("--locomo-offline", "--locomo-fail-under=recall=0.5", "-n2")
        assert subject.run(*whole).ret == 0
        reuse = ("--locomo-reuse=r", "--locomo-from=search")
        assert subject.run(*whole, *reuse, run="again").ret == 0
        assert project.report("again")["overall"] == project.report()["overall"]
        assert not servers.alive()


@pytest.mark.slow
class TestAServerForEachUser(EveryBackend):
    @pytest.fixture
    def subject(self, project, servers):
        return System(project, "mcp", f"server={servers.mapping(STEPS)}")

    def test_kill_9_leaves_no_process_and_the_run_resumes(self, project, servers):
        flags = ("--locomo-offline", "--locomo-fail-under=recall=0.5")
        option = f"--locomo-option=server={servers.mapping(STEPS, 'stubborn')}"
        with project.begin(option, *flags, backend="mcp") as process:
            project.wait(lambda: len(servers.started()) > 1)
            process.kill()
        project.wait(lambda: not servers.alive())
        assert project.run(option, *flags, backend="mcp", apart=True).ret == 0
        assert not servers.alive()

    def test_only_so_many_live_and_the_others_come_back(self, servers, tmp_path):
        def ingest(name):
            backend.ingest(name, saying(f"I am {name}."))
            return servers.alive()

        with started(Mcp(servers.mapping(STEPS), processes=3), tmp_path) as backend:
            with ThreadPoolExecutor(4) as pool:
                assert max(pool.map(ingest, "abcdef")) <= 3
            [found] = backend.search("a", "Who am I?", 5)
        assert found.text.endswith("I am a.")


def test_a_server_has_a_home_of_its_own_and_none_of_our_keys(servers, tmp_path, monkeypatch):
    real_home, run = tmp_path / "real", tmp_path / "run"
    run.mkdir()
    monkeypatch.setenv("HOME", str(real_home))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with started(Mcp(servers.mapping(f'shared = ["~/.cache/models"]\n{STEPS}')), run) as backend:
        backend.ingest("ana", saying("I keep {query} bees.", " "))
        text = "(1 May 2024, 12:00) Ana: I keep {query} bees."
        assert backend.search("ana", "bees", 5) == [Memory(text, NOON, ["t0"])]
        assert backend._adapter_keeps == ("users", "erasing", "times")
        environment = servers.started()[-1]["environment"]
        assert Path(environment["HOME"], ".cache/models").samefile(real_home / ".cache/models")
        assert Path(environment["MEMORY_FILE_PATH"]).is_relative_to(run)
        assert KEY not in str(environment)
        assert [len(list(folder.rglob("notes.jsonl"))) for folder in (run, real_home)] == [1, 0]
        backend.forget("ana")
        assert not list(run.rglob("notes.jsonl"))
        assert (real_home / ".cache/models").is_dir()
        assert not servers.alive()


def test_a_variable_may_go_while_a_server_starts(tmp_path, monkeypatch):
    """pytest removes its own after every test, and servers start on other threads."""
    mapping, names = load("server-memory"), [*os.environ, "ALREADY_GONE"]
    with monkeypatch.context() as patch:
        patch.setattr(type(os.environ), "__iter__", lambda _: iter(names))
        guard_secrets({})
        variables = home.environment(mapping, tmp_path)
    assert variables["HOME"] == str(tmp_path)


def test_a_server_that_stores_elsewhere_is_stopped_at_its_first_memory(servers, tmp_path):
    elsewhere, run = tmp_path / "elsewhere", tmp_path / "run"
    run.mkdir()
    with started(Mcp(servers.mapping(BY_USER, STORE=elsewhere)), run) as backend:
        with pytest.raises(SetupError, match="wrote nothing in the run's folder"):
            backend.ingest("ana", PEOPLE)
        assert len((elsewhere / "notes.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    "form", ["{}", "--db={}", "sqlite://{}", "{}:/data", "{{env.D}}/memory.db"]
)
def test_a_store_that_exists_is_refused_at_once(servers, tmp_path, monkeypatch, form):
    monkeypatch.setenv("D", str(tmp_path))
    (store := tmp_path / "memory.db").touch()
    backend = Mcp(servers.mapping(STEPS, form.format(store)))
    with (
        pytest.raises(SetupError, match=r"line 1: .* your real memories"),
        started(backend, tmp_path),
    ):
        pass
    assert not servers.started()


def test_an_ingestion_waits_for_a_server_that_indexes_late(servers, tmp_path):
    ready = '[ready]\ntool = "recall"\nargs = { user = "{ns}", query = "{text}" }'
    with started(Mcp(servers.mapping(BY_USER + ready, "late")), tmp_path) as backend:
        backend.ingest("ana", saying("I keep bees."))
        assert len(backend.search("ana", "bees", 5)) == 1


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("Failed to store it", True),
        ("\N{CROSS MARK} Error: locked", True),
        ("Search failed: no index", True),
        ('{"status": "error"}', True),
        ('{"ok": false}', True),
        ('{"error": null, "status": ["ok"]}', False),
        ('["Failed her exam"]', False),
        ("Ana failed her exam.", False),
    ],
)
def test_an_error_inside_a_successful_reply_is_known(text, is_error):
    assert ToolReply([text]).has_failed(None) == is_error


def test_faults_of_a_running_server(servers, tmp_path):
    mapping = servers.mapping(BY_USER.replace("ignore", 'line = "- {text}"\nignore'), API_KEY="k-1")
    with started(Mcp(mapping), tmp_path) as backend:
        backend.ingest("ana", saying("I keep\nbees.", "And goats."))
        backend.ingest("ana", saying("This is known already."))
        with pytest.raises(RuntimeError, match="remember failed: Error: no space left"):
            backend.ingest("ana", saying("Is the disk full?"))
        with pytest.raises(ConnectionError, match=r"about to die, with \*\*\* \(exit status 3\)"):
            backend.search("ana", "die", 1)
        assert [each.sources for each in backend.search("ana", "goats", 5)] == [("t1",), ("t0",)]
        with backend._using("ana") as server:
            server._connection._wait = 0.2
        with pytest.raises(SetupError, match=r"no reply to recall in 0\.2 s.*about to hang"):
            backend.search("ana", "hang", 1)
    assert not servers.alive()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo no licence >&2; exit 2", r"did not start.*no licence \(exit status 2\)"),
        ("echo loading >&2; cat >/dev/null", r"no reply in 1 s.*loading"),
    ],
)
def test_a_server_that_does_not_start_shows_its_output(servers, tmp_path, script, said):
    backend = Mcp(servers.write(f"command = ['sh', '-c', '{script}']{STEPS}"), wait=1)
    with pytest.raises(SetupError, match=said), started(backend, tmp_path):
        pass


@pytest.fixture
def remote(tmp_path):
    command, environment = [sys.executable, SCRIPT, "http"], os.environ | {"STORE": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, cwd=tmp_path
    ) as process:
        try:
            process.url = f'url = "http://127.0.0.1:{int(process.stdout.readline())}/mcp"'
            yield process
        finally:
            process.kill()


def test_a_remote_server(servers, remote, tmp_path):
    mapping = servers.write(remote.url + BY_USER + FORGET)
    with started(Mcp(mapping), tmp_path) as backend:
        backend.ingest("ana", saying("I keep bees."))
        backend.ingest("ben", saying("I keep goats."))
        backend.forget("ana")
        assert [len(backend.search(name, "keep", 5)) for name in ("ana", "ben")] == [0, 1]
        remote.kill()
        with pytest.raises(ConnectionError, match="went away"):
            backend.search("ben", "keep", 5)
    with pytest.raises(SetupError, match="did not start"), started(Mcp(mapping), tmp_path):
        pass


@pytest.mark.slow
def test_a_server_that_ignores_the_user_fails_the_run(project, servers):
    option = f"server={servers.mapping(BY_USER, 'leaky')}"
    flags = ("--locomo-dataset=scenarios", "--locomo-limit=9", "--locomo-fail-under=0", "-n2")
    result = System(project, "mcp", option).run(*flags)
    assert result.ret == 1
    assert "leak" in project.said(result).lower()


@pytest.mark.slow
def test_clean_does_not_claim_what_a_remote_server_still_holds(project, servers, remote):
    subject = System(project, "mcp", f"server={servers.write(remote.url + BY_USER)}")
    assert subject.grade().ret == 0
    locomo = Path(sys.executable).with_name("locomo")
    said = project.said(project.pytester.run(locomo, "clean", "r"))
    assert "has no [forget]" in said
    assert "Removed" not in said


def test_a_model_calls_the_tools_as_an_agent_on_the_runs_bill(project, models, servers):
    def assist(call):
        if not call.body.get("tools"):
            return None
        said, last = call.body["messages"][1]["content"], call.body["messages"][-1]
        question = said.partition("Question: ")[2]
        if last["role"] == "tool":
            return says(GOLD[question] if question else "done")
        # The model names another user, which must have no effect.
        if question:
            return says(None, tools=[("recall", json.dumps({"query": question, "user": "x"}))])
        return says(None, tools=[("remember", json.dumps({"text": said})), ("remember", "{")])

    models.fault = assist
    mapping = servers.mapping('agent.args.user = "{ns}"')
    assert System(project, "mcp", f"server={mapping}").run("-k", "sample-1 and temporal").ret == 0
    report = project.report()
    assert report["settings"]["answerer"] == "agent"
    assert report["usage"]["ingest"]["calls"] == 2 * len(PEOPLE.sessions)
    assert report["overall"]["coverage"] > 0.5
    offers = [call.body["tools"] for call in models.calls if call.body.get("tools")]
    names = {tuple(tool["function"]["name"] for tool in offer) for offer in offers}
    assert names == {("remember", "recall", "erase"), ("recall",)}
    assert "user" not in offers[0][0]["function"]["parameters"]["properties"]


def test_a_model_that_never_stops_or_never_starts(models, servers, tmp_path):
    with started(
        Mcp(servers.mapping('agent = { steps = 3, args.user = "{ns}" }')), tmp_path
    ) as mcp:
        models.fault = lambda call: says("I will remember that.")
        with pytest.raises(RuntimeError, match="called no tool"):
            mcp.ingest("ana", saying("I keep bees."))
        models.calls.clear()
        models.fault = lambda call: says("Bees", tools=[("recall", '{"query": "bees"}')])
        assert mcp.answer("ana", "What do I keep?").text == "Bees"
        assert [call.body["tool_choice"] for call in models.calls] == ["auto", "auto", "none"]
        assert "ran out of steps" in mcp.workspace.warnings[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("command = [", "not valid TOML"),
        (STEPS, "give either command"),
        ('command = "program"', "line 1: command: Input should be a valid list"),
        (COMMAND + STEPS.replace("items", "itmes"), "line 9: search.itmes: a mapping has no such"),
        (COMMAND + STEPS.replace('"duplicate"', '"("'), "line 5: add.ignore"),
        (COMMAND + STEPS.replace("{limit}", "{k}"), "line 8: search cannot use {k}. It can use {"),
        (COMMAND + STEPS.replace('"{text}"', '"text"'), "line 4: add.args must hold {text}"),
        (COMMAND + STEPS + "pattern = 'x'", "line 11: the pattern needs one group"),
        (COMMAND + STEPS.partition("[search]")[0], "line 2: give both"),
        (COMMAND + BY_USER + '[forget]\ntool = "erase_everyone"', "line 11: forget must hold {ns}"),
        (COMMAND + BY_USER.replace(' user = "{ns}",', "", 1), "line 4: add must hold {ns}"),
        (COMMAND + STEPS.replace("{ text", '{ user = "{ns}", text') + FORGET, None),
        ('url = "http://127.0.0.1/mcp"' + STEPS, "line 1: a remote server may hold real memories"),
        ('url = "http://127.0.0.1/mcp"', "must take a namespace"),
        ('url = "http://127.0.0.1/{ns}"', None),
        ("\ufeff" + COMMAND + STEPS.replace("\n", "\r\n"), None),
    ],
)
def test_a_mappings_fault_is_named_with_its_line(servers, text, said):
    if said is None:
        assert load(servers.write(text))
        return
    with pytest.raises(SetupError) as refusal:
        load(servers.write(text))
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        (
            '"recall"',
            '"recal"',
            "line 7: the server has no tool recal. It has recall(query, limit)",
        ),
        ("limit =", "k =", "line 8: there is no argument k. The tool is recall(query, limit)."),
        (', limit = "{limit}"', "", "line 8: 'limit' is a required property"),
        ('"{limit}"', '"top {limit}"', "line 8: 'top 10' is not of type 'integer'"),
    ],
)
def test_a_mapping_is_checked_against_the_servers_tools(servers, right, wrong, said):
    schemas = {
        "remember": {"properties": {"text": {}}},
        "recall": {
            "properties": {"query": {}, "limit": {"type": "integer"}},
            "required": ["limit"],
        },
    }
    with pytest.raises(SetupError) as refusal:
        check_tools(load(servers.write(COMMAND + STEPS.replace(right, wrong))), schemas)
    assert said in str(refusal.value)


def test_the_shipped_mappings_load_by_name():
    names = sorted(path.stem for path in SHIPPED.glob("*.toml"))
    assert [bool(load(name).search) for name in names] == [True] * 5
    with pytest.raises(SetupError, match=", ".join(names)):
        load("mempalaec")


@given(st.text() | st.sampled_from(["{ns}", "{env.HOME}", r"\1"]))
def test_a_users_text_is_never_read_as_a_placeholder(text):
    filled = fill({"a": ["{text}", "<{text}>"], "k": "{limit}"}, {"text": text, "limit": 3})
    assert filled == {"a": [text, f"<{text}>"], "k": 3}


@pytest.mark.parametrize(
    ("keys", "reply"),
    [
        ("", ToolReply(["b", "a"])),
        ("", ToolReply([], {"result": ["b", "a"]})),
        ('items = "x.y"', ToolReply(['{"x": {"y": ["b", "a"]}}'])),
        ('items = "x"\ntext = "t"', ToolReply([], {"result": '{"x": [{"t": "b"}, {"t": ["a"]}]}'})),
        ('items = "result.x"', ToolReply([], {"result": {"x": ["b", "a"]}})),
        ("pattern = '<m>(.*?)</m>'", ToolReply(["Found two:\n<m>b</m>\n<m>a</m>"])),
    ],
)
def test_memories_are_read_in_the_servers_order(servers, keys, reply):
    mapping = load(servers.write(COMMAND + STEPS.partition("items")[0] + keys))
    assert found_texts(reply, mapping) == ["b", "a"]


def test_a_reply_of_another_shape_is_an_error_and_not_an_empty_result(servers):
    with pytest.raises(RuntimeError, match=r"line 9: .* no notes\. It has hits, count"):
        found_texts(ToolReply([], {"hits": [], "count": 0}), load(servers.write(COMMAND + STEPS)))


def test_sources_are_known_only_where_the_text_came_back(tmp_path):
    origins = Origins(tmp_path)
    origins.add([Memory("I keep\nbees.", NOON, ["1"]), Memory("I keep goats.", NOON, ["2"])])
    texts = ("I keep bees.", "1. I keep bees. 2. I keep goats.", "goats", "I keep", "Has bees")
    assert [origins.memory(text).sources for text in texts] == [("1",), ("1", "2"), ("2",), (), ()]
