"""``locomo compare`` on real runs."""

import pytest


@pytest.fixture
def runs(project, once):
    def build():
        project.offline(run="a")
        project.offline("--locomo-top-k=9", run="b")
        project.offline(backend=project.backend("\n def search(self, *a): return []"), run="c")

    once(project, build)


def test_offline_runs_are_ranked_by_retrieval_with_their_caveats(project, runs):
    said = project.said(project.cli("compare", "c", "b", "a"))
    assert "3 systems by recall (offline) b and a tie for first." in said
    assert "c: 64 of 64 searches came back empty." in said
    assert "top k: 9 (b) against 10 (a, c)" in said
    assert "systems by F1" in project.said(project.cli("compare", "a", "c", "--metric=f1"))

    found = project.cli_json("compare", "c", "a")
    assert (found["wins"], found["difference"]) == (0, -project.report("a")["overall"]["judge"])
    assert {"a", "b", "tie", "won", "lost", "ruler_differences", "page"} <= found.keys()
    assert [run["run"] for run in found["runs"]] == ["c", "a"]
    assert [standing["system"] for standing in found["ranking"]] == ["a", "c"]
    assert (project.path / found["page"]).is_file()

    starts = {"markdown": "## LoCoMo", "latex": r"\begin{table}", "csv": "\ufeffsystem,rank"}
    for form, start in starts.items():
        assert project.cli("compare", "a", "a", "--format", form).outlines[0].startswith(start)
    project.refused(project.cli("compare", "a", "b", "--format=csv", "--json"), "Drop one")
    project.refused(project.cli("compare", "a", "b", "--metric=recal"), "Did you mean 'recall'")
    project.refused(project.cli("compare", "a"), "two or more")
