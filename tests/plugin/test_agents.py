"""Systems that answer by themselves."""

from fakes.models import GOLD, prompt
from fakes.server import KEY, Server, best, require, route

ONE = ("-k", "sample-1")
SEVEN = ("-k", "sample-1 and temporal")
AGENT = """
from pytest_locomo import Agent, Answer
from spies import *

class Mine(Agent):
    def __init__(self):
        self.memory = Keywords()

    def ingest(self, namespace, conversation):
        self.memory.ingest(namespace, conversation)

    def answer(self, namespace, query):
        note("answer")
        found = self.memory.search(namespace, query, 3)
        {}
"""
ASKS_THE_MODEL = (
    "messages = [{'role': 'user', 'content': '\\nQuestion: ' + query}]; "
    "reply = self.workspace.openai().chat.completions.create("
    "model=self.workspace.model, messages=messages); "
    "return reply.choices[0].message.content"
)


def agent(project, ending):
    project.write("mine.py", AGENT.format(ending))
    return "mine:Mine"


class AgentServer(Server):
    def __init__(self):
        super().__init__()
        self.lines = {}

    def authorise(self, call):
        pass

    @route("GET", "/info")
    def info(self, call):
        return {"name": "quoter", "version": "1", "agent": True}

    @route("PUT", "/namespaces/([^/]+)")
    def put(self, call, namespace):
        self.lines[namespace] = [
            {"text": f"{s['time'][:10]} {t['text']} {t['caption']}", "sources": [t["id"]]}
            for s in call.body["sessions"]
            for t in s["turns"]
        ]

    @route("POST", "/namespaces/([^/]+)/answer")
    def answer(self, call, namespace):
        require(namespace in self.lines, 404)
        found = best(self.lines[namespace], call.body["query"], lambda line: line["text"], 2)
        return {"text": " ".join(line["text"] for line in found), "memories": found}

    @route("DELETE", "/namespaces/([^/]+)")
    def delete(self, call, namespace):
        self.lines.pop(namespace, None)


def test_its_answers_go_straight_to_the_judge_and_its_calls_are_billed(project, models):
    backend = agent(project, ASKS_THE_MODEL)
    result = project.run(*SEVEN, "--locomo-param=seed=7", backend=backend)
    result.assert_outcomes(passed=7)
    assert "by itself" in project.said(result)
    assert {prompt(call).partition("Question")[0] for call in models.made("answer")} == {"\n"}
    assert {call.body["seed"] for call in models.made("answer")} == {7}
    report = project.report()
    assert report["usage"]["answer"]["calls"] == report["measures"]["answer_seconds"]["count"] == 7
    assert (report["settings"]["answerer"], report["overall"]["recall"]) == ("agent", None)
    assert "answer" not in report["prompts"]

    extended = project.run("-k", "temporal", "--locomo-param=seed=7", backend=backend)
    extended.assert_outcomes(passed=14)
    assert len(project.events("answer")) == 14
    project.run("--locomo-reuse=r", "--locomo-from=judge", backend=None, run="again")
    assert project.report("again")["settings"]["answerer"] == "agent"


def test_its_memories_are_scored_and_hiding_the_poor_ones_gains_nothing(project):
    project.offline(*ONE, backend=agent(project, "return Answer(found[0].text, found)"), run="all")
    shy = "return Answer(found[0].text, found if 'lease' in query else ())"
    project.offline(*ONE, backend=agent(project, shy), run="few")
    assert project.report("all")["overall"]["recall"] > 0.5
    assert project.report("few")["overall"]["recall"] < 0.1
    assert project.report("all")["settings"]["top_k"] == 3


def test_it_needs_no_key_beside_the_lexical_judge(project):
    backend = agent(project, f"return {GOLD!r}[query]")
    project.run(*ONE, "--locomo-judge=lexical", backend=backend).assert_outcomes(passed=32)


def test_an_answer_that_is_no_text_is_an_error(project):
    assert project.offline(*SEVEN, "--locomo-fail-under=0", backend=agent(project, "pass")).ret == 1
    assert "gave NoneType" in project.report()["questions"][0]["error"]


def test_a_plain_backend_with_an_answer_method_gets_a_hint(project):
    result = project.offline(*SEVEN, backend=project.backend("\n def answer(*a): 1 / 0"))
    assert "subclass Agent" in project.said(result)
    assert project.report()["complete"]


def test_conformance_holds_an_agent_to_its_answers(project):
    backend = agent(project, "return Answer('No idea', found)")
    result = project.run("--locomo-conformance", "-k", "finds_what", backend=backend, run=None)
    result.assert_outcomes(failed=1)
    assert "checked by its answer's text" in project.said(result)


def test_over_http(project, monkeypatch):
    with AgentServer() as server:
        monkeypatch.setenv("LOCOMO_HTTP_URL", server.url)
        assert project.run("--locomo-conformance", backend="http", run=None).ret == 0
        project.offline(*ONE, backend="http")
    report = project.report()
    assert (report["complete"], report["settings"]["answerer"]) == (True, "agent")
    assert report["overall"]["recall"] > 0.5


def test_a_key_in_an_answer_or_a_memory_is_not_stored(project, models):
    ending = "key = os.environ['OPENAI_API_KEY']; return Answer(key, [Memory(key)])"
    project.offline("-k", "q000", "--junitxml=reports/r/junit.xml", backend=agent(project, ending))
    assert project.report()["graded"] == 2
    for path in (project.path / "reports/r").iterdir():
        assert KEY.encode() not in path.read_bytes()
