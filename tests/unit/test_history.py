"""The commands that read stored runs and baselines, and ``load``."""

import csv
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

import pytest_locomo
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._cli.main import main
from pytest_locomo._model import Exposure
from pytest_locomo._render import folder
from pytest_locomo._run.store import Store
from reports import QUESTIONS, against, evidence, make_report

STORED = Path(__file__).parents[1] / "stored/format-1"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "no-such-config"))


@pytest.fixture
def locomo(capsys):
    def run(*arguments, status=0):
        assert main(arguments) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return run


def missing(count, **settings):
    return make_report(lambda q: [] if q in QUESTIONS[:count] else evidence(q), **settings)


def store(report, day=1, commit=None):
    report.date, report.commit = datetime(2025, 1, day, 12, tzinfo=UTC), commit
    report.add_up()
    (path := Path("reports", report.run)).mkdir(parents=True)
    (path / "report.json").write_text(report.model_dump_json())
    return report


def export(report, name="base.json"):
    Path(name).write_text(Baseline.of(report).model_dump_json(indent=1))
    return report


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit():
    git("add", "--all")
    git("commit", "--message=Change")
    return git("rev-parse", "HEAD")


def test_runs_are_in_order_of_time_with_each_judge_apart(locomo):
    store(missing(9, run="a"), 3, "c" * 40 + "-dirty")
    store(missing(0, run="judged", judge="lenient", judge_model="m"), 2)
    store(missing(0, run="z<b>"), 1, "a" * 40)
    first, second, judged = locomo("history", "--json")["runs"]
    assert (first["commit"], second["name"], judged["judge"]) == ("a" * 40, "a", "lenient m")
    assert first["scale"] == second["scale"] != judged["scale"]
    recall = second["scores"]["recall"]
    assert recall["interval"][0] < recall["mean"] == 45 / 54 < recall["interval"][1]
    said = " ".join(locomo("history").split())
    assert "ccccccc+ a 2025-01-03 83.3 -16.7 9 0 fell" in said
    page = Path("reports/history.html").read_text()
    assert (page.count("<svg"), page.count("<circle"), "z<b>" in page) == (1, 2, False)


def test_runs_made_outside_git_are_shown_by_name_alone(locomo):
    store(missing(0, run="early"), 1)
    store(missing(0, run="late"), 2)
    assert "\nearly " in locomo("history")


def test_a_fall_is_told_first_and_at_the_commit_of_its_run_from_runs_and_baselines(locomo):
    git("init")
    commits = []
    for day, (lost, top_k) in enumerate([(0, 12), (1, 12), (10, 7), (10, 7)], 1):
        git("commit", "--allow-empty", f"--message=Day {day}")
        commits.append(git("rev-parse", "HEAD"))
        export(store(missing(lost, run=f"r{day}", backend="m", top_k=top_k), day, commits[-1]))
        commit()
    for source in ((), ("base.json",)):
        found = locomo("history", *source, "--json")
        [finding] = found["findings"]
        assert finding == (
            f'Recall fell 16.7 points at {commits[2][:7]} ("Day 3"): 9 questions got worse, none '
            "better. Top k was 12, and is 7."
        )
        assert [row["commit"] for row in found["runs"]] == commits
        assert verdicts(found) == [None, "chance", "fell", "same"]
        assert locomo("history", *source).startswith("Recall fell")


def verdicts(history):
    return [row["change"] and row["change"]["verdict"] for row in history["runs"]]


@pytest.mark.parametrize("lost", range(3, 8))
def test_a_row_fell_exactly_if_the_gate_fails_its_headline(locomo, lost):
    before, after = store(missing(0, run="a"), 1), store(missing(lost, run="b"), 2)
    [test, *_] = against(before, after).gates[0].tests
    assert verdicts(locomo("history", "--json"))[1] == ("chance" if test.passed else "fell")


def test_no_control_sample_broken_run_or_other_backend_hides_a_fall(locomo):
    sample, broken = missing(9, run="sample", backend="m"), missing(9, run="broken", backend="m")
    del sample.questions[3:]
    broken.questions[-20].correct = None
    between = [missing(54, run="none", control=True), missing(40, run="rival"), sample, broken]
    runs = [missing(0, run="a", backend="m"), *between, missing(9, run="b", backend="m")]
    for day, run in enumerate(runs, 1):
        store(run, day)
    found = locomo("history", "--json")
    assert verdicts(found) == [None, None, "fell", "chance", None, "fell"]
    assert found["findings"][0].startswith("Recall fell 16.7 points in b:")


def test_a_new_leak_comes_before_any_change_of_score(locomo):
    leaking = missing(20, run="c", backend="m")
    leaking.questions[0].leaks = [Exposure(0, "text", "quote", owner="eli")]
    for day, run in enumerate([missing(0, run="a"), missing(20, run="b", backend="m"), leaking], 1):
        store(run, day, f"{day}" * 40 + "-dirty")
    leak, fall = locomo("history", "--json")["findings"]
    assert leak == "Leaks began in uncommitted changes after 3333333."
    assert fall.startswith("Recall fell 37.0 points")


def test_a_sweep_is_no_trend(locomo):
    shutil.copytree(STORED.parent / "a83ea2c", "reports")
    found = locomo("history", "--json")
    assert not any("grid" in row["name"] for row in found["runs"])
    assert "grid is a sweep" in found["notes"][0]
    assert "locomo compare" in locomo("history", "grid", status=4)


def test_a_damaged_run_hides_no_other_unless_it_was_asked_for(locomo):
    assert "no runs" in locomo("history", status=4)
    store(missing(0, run="good"))
    store(missing(0, run="bad"))
    Path("reports/bad/report.json").write_text("{")
    found = locomo("history", "--json")
    assert (len(found["runs"]), len(found["notes"])) == (1, 1)
    assert "bad" in locomo("history", "good", "bad", status=4)


def test_a_baselines_history_comes_from_git_across_a_rename(locomo):
    git("init")
    Path("ci é").mkdir()
    export(missing(0), "old.json")
    commits = [commit()]
    Path("old.json").write_text("<<<<<<< a conflict\n" + Path("old.json").read_text())
    commit()
    export(missing(9), "old.json")
    commits.append(commit())
    git("mv", "old.json", "ci é/base.json")
    commits.append(commit())
    found = locomo("history", "ci é/base.json", "--json")
    assert [row["commit"] for row in found["runs"]] == commits
    assert "no readable baseline" in found["notes"][0]
    export(missing(18), "ci é/base.json")
    rows = locomo("history", "ci é/base.json", "--json")["runs"]
    assert [round(54 * row["scores"]["recall"]["mean"]) for row in rows] == [54, 45, 45, 36]
    assert (rows[-1]["commit"], rows[-1]["labels"]) == (None, ["not committed"])


def test_a_copy_does_not_take_its_originals_history(locomo):
    git("init")
    export(missing(0), "other.json")
    commit()
    export(missing(1))
    own = commit()
    assert [row["commit"] for row in locomo("history", "base.json", "--json")["runs"]] == [own]


def test_a_released_baseline_outside_git_has_its_runs_score(locomo):
    shutil.copy(STORED / "baseline.json", ".")
    [row] = locomo("history", "baseline.json", "--json")["runs"]
    overall = json.loads((STORED / "report.json").read_bytes())["overall"]
    assert (row["count"], row["scores"]["judge"]["mean"]) == (overall["count"], overall["judge"])


@pytest.mark.parametrize("other", ["worse", "worse.json"])
def test_a_baseline_file_compares_as_its_run_does(locomo, other):
    export(store(missing(0, run="main")))
    export(store(missing(12, run="worse")), "worse.json")
    runs, files = (
        locomo("compare", *pair, "--json") for pair in (("main", "worse"), ("base.json", other))
    )
    assert files["metrics"]["recall"] == runs["metrics"]["recall"]
    assert (files["metrics"]["recall"]["wins"], files["ranking"][0]["cost"]) == (12, None)
    assert "base.json" in locomo("compare", "base.json", other)
    assert "is a baseline" in locomo("show", "base.json", status=4)


def test_a_page_that_quotes_real_chats_stays_out_of_git(locomo):
    git("init")
    for report in (missing(0, run="a"), missing(9, run="b")):
        report.has_real_chats = True
        store(report)
    page = locomo("compare", "a", "b", "--json")["page"]
    assert git("check-ignore", page) == Path(page).as_posix()


def test_baselines_of_two_datasets_share_no_question(locomo):
    export(missing(0))
    export(missing(0, dataset_fingerprint="another"), "other.json")
    assert "no graded question in common" in locomo("compare", "base.json", "other.json", status=4)


def test_the_list_has_the_dataset_and_commit_and_tells_a_live_run(locomo):
    report = missing(0)
    report.questions[0].correct = None
    store(report, commit="a" * 40)
    with Store(Path("reports/r"), create=True):
        [row] = locomo("list", "--json")["runs"]
    assert (row["dataset"], row["commit"], row["remark"]) == ("sample", "a" * 40, "running")
    said = locomo("list")
    assert all(word in said for word in ("sample", "aaaaaaa", "incomplete"))


@pytest.mark.parametrize("command", ["list", "history"])
def test_a_report_is_read_only_until_its_scorecard_is_stored(locomo, command, monkeypatch):
    store(missing(0))
    Path("reports/r/.scorecard.json").write_text("{")
    assert "100.0" in locomo(command)
    Path("reports/r/report.json").write_text(missing(9).model_dump_json())
    assert "83.3" in locomo(command)
    shutil.copytree("reports/r", "reports/copy", copy_function=shutil.copy)
    monkeypatch.delattr(folder, "open_report")
    assert locomo(command).count("83.3") == 2


def test_a_frames_means_are_the_reports(locomo):
    report = missing(9, score=lambda question: len(question.text) % 3 / 2)
    report.questions[0].correct = report.questions[0].score = None
    store(report)
    frame = pytest_locomo.load("r")
    for metric in ("judge", "recall", "coverage"):
        assert frame[frame.counts][metric].mean() == pytest.approx(getattr(report.overall, metric))
        means = {name: getattr(row, metric) for name, row in report.categories.items()}
        for name, mean in frame.groupby("category")[metric].mean().dropna().items():
            assert mean == pytest.approx(means.pop(name))
        assert set(means.values()) <= {None}
    assert (len(frame), frame.counts.sum()) == (64, report.overall.count)
    assert [m.text for m in frame.memories[20]] == [m.text for m in evidence(QUESTIONS[20])]
    assert frame.equals(pytest_locomo.load(Path("reports/r/report.json")))
    rows = csv.DictReader(locomo("export", "r", "--format=csv").splitlines())
    assert [row["counts"] == "True" for row in rows] == list(frame.counts)
    with pytest.raises(pytest_locomo.SetupError, match="locomo list"):
        pytest_locomo.load("nothing")
