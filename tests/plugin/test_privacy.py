"""A run on a team's own chats leaves them nowhere that the team does not know of."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo._privacy import mask_known_keys

KEY = "sk-proj-" + "Ab1" * 8
LOGS = f"""user_id,timestamp,role,content
ana,2024-01-05,user,My locker code is 9911 and my key is {KEY}
ben,2024-01-06,user,My dentist is Dr Kelmantor
"""
QUESTIONS = """user_id,question,answer,evidence
ana,What is my locker code?,9911,locker code
""" + "".join(f"ben,Who is dentist {n}?,Dr Kelmantor,dentist\n" for n in range(20))
CHATS = ("--locomo-dataset=logs.csv", "--locomo-questions=questions.csv")
ON_A_SERVER = """
    persistent = True

    def __init__(self, store="server", fault=""):
        self.store, self.fault = Path(store), fault
        self.store.mkdir(exist_ok=True)

    def ingest(self, namespace, conversation):
        turns = [turn for session in conversation.sessions for turn in session.turns]
        (self.store / namespace).write_bytes(pickle.dumps(turns))

    def search(self, namespace, query, limit):
        turns = pickle.loads((self.store / namespace).read_bytes())
        if self.fault == "raises" and "locker" in query:
            raise ValueError(turns[0].text)
        return [] if self.fault == "blank" else [Memory(t.text, sources=[t.id]) for t in turns]

    def forget(self, namespace):
        if self.fault != "keeps":
            (self.store / namespace).unlink(missing_ok=True)
"""


@pytest.fixture
def run(project):
    project.write("logs.csv", LOGS)
    project.write("questions.csv", QUESTIONS)
    backend = project.backend(ON_A_SERVER)
    return lambda *flags, **named: project.offline(*CHATS, *flags, backend=backend, **named)


def held(project):
    return len(list((project.path / "server").iterdir()))


@pytest.mark.parametrize(("fault", "said"), [("blank", "ana-general-q000"), ("raises", "1 error")])
def test_the_jobs_summary_has_ids_and_figures_only(project, run, monkeypatch, fault, said):
    run(run="main")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "job.md")
    assert run("--locomo-baseline=main", f"--locomo-option=fault={fault}").ret == 1
    summary = (project.path / "job.md").read_text("utf-8")
    assert said in summary
    assert not [word for word in ("locker", "9911", "dentist", "Kelmantor") if word in summary]


def test_keys_are_masked_and_git_sees_nothing_of_the_run(project, run):
    run()
    for name in ("report.json", "report.html"):
        assert KEY not in (project.path / "reports/r" / name).read_text("utf-8")
    assert "my key is ***" in project.report()["memories"][0]["text"]
    subprocess.run(["git", "init", "-q"], check=True)
    assert not subprocess.check_output(["git", "status", "--porcelain", "reports"])


@pytest.mark.parametrize("fault", ["blank", "raises"])
def test_junit_has_no_chat_text(project, run, fault):
    run(f"--locomo-option=fault={fault}", "--locomo-fail-under=0", "--junitxml=junit.xml")
    junit = (project.path / "junit.xml").read_text("utf-8")
    assert "only the run's own page quotes them" in junit
    assert not [word for word in (KEY, "locker", "Kelmantor") if word in junit]


def test_a_backends_traceback_shows_no_key(project, run):
    project.write("logs.csv", LOGS.replace(KEY, KEYS[1]))
    said = project.said(run("--locomo-option=fault=raises"))
    assert ("backend errors" in said, KEYS[1] in said) == (True, False)


def test_a_run_on_public_data_can_be_committed_and_is_kept(project):
    result = project.offline(backend=project.backend(ON_A_SERVER), run=None)
    assert not list(project.path.glob("reports/*/.gitignore"))
    assert (held(project), "chats stay" in project.said(result)) == (2, False)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_finished_run_with_no_name_forgets(project, run, workers):
    result = run(f"-n{workers}", run=None, apart=bool(workers))
    assert (result.ret, held(project), "chats stay" in project.said(result)) == (0, 0, False)


@pytest.mark.parametrize(
    ("name", "flag"),
    [("r", "-q"), (None, "--locomo-ingest-only"), (None, "--locomo-option=fault=raises")],
)
def test_the_last_lines_have_the_command_that_removes_what_stays(project, run, name, flag):
    lines = run(flag, run=name).outlines
    [command] = [line for line in lines if line.startswith("locomo clean")]
    assert "Real chats stay in the backend, in 2 namespaces" in lines[lines.index(command) - 1]
    assert held(project) == 2
    assert (project.cli(*command.split()[1:]).ret, held(project)) == (0, 0)


@pytest.mark.parametrize(
    ("mistake", "said"), [("store=other", "another store"), ("fault=keeps", "still holds")]
)
def test_clean_says_removed_only_of_what_is_gone(project, run, mistake, said):
    run()
    first = project.cli("clean", "r", f"--option={mistake}")
    assert (first.ret, held(project)) == (1, 2)
    assert said in project.said(first)
    assert "Removed" not in project.said(first)
    second = project.cli("clean", "r")
    assert (second.ret, held(project)) == (0, 0)
    assert "Removed 2 namespaces" in project.said(second)
    assert project.cli("clean", "r").ret == 0


KEYS = [KEY, "AKIA" + "A1" * 8, "ghp_" + "a1" * 18, "xoxb-" + "12-" * 6, "sk_live_" + "a1" * 12]


@given(st.text(), st.sampled_from(' \n\t"\\=:('), st.sampled_from(KEYS), st.text())
def test_a_masked_report_is_still_json(before, gap, key, after):
    text = json.dumps(before + gap + key + after, ensure_ascii=False)
    assert key not in json.loads(mask_known_keys(text))


@pytest.mark.parametrize("text", ["a task-management-application", "sk-learn", "https://a.b/c@d"])
def test_words_that_resemble_keys_stay(text):
    assert mask_known_keys(text) == text


def test_a_sweep_is_as_private_as_its_runs(project, run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "job.md")
    flags = ("--locomo-backend=mine:Mine", "--locomo-offline", "--locomo-option=fault=raises")
    result = project.cli("sweep", "s", *CHATS, *flags)
    assert "9911" in project.said(result)
    assert "9911" not in (project.path / "job.md").read_text("utf-8")
    assert (project.path / "reports/s/.gitignore").exists()
    assert (project.cli(*result.outlines[-1].split()[1:]).ret, held(project)) == (0, 0)


def test_a_leak_is_counted_in_the_jobs_summary_and_not_quoted(project, run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "job.md")
    project.backend(
        ON_A_SERVER.replace(
            "turns = pickle", "namespace = min(os.listdir(self.store)); turns = pickle"
        )
    )
    assert run().ret == 1
    summary = (project.path / "job.md").read_text("utf-8")
    assert "Leak: 20 of 21" in summary
    assert not [word for word in ("locker", "9911", "dentist") if word in summary]
