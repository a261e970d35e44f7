"""The generated benchmarks, from the command line to the report."""

SCENARIOS = "--locomo-dataset=scenarios"
ONE_STORE = """
from locomo_backends._bm25 import BM25

class OneStore(BM25):
    def ingest(self, namespace, conversation):
        super().ingest("all", conversation)

    def search(self, namespace, query, limit):
        return super().search("all", query, limit)

    def forget(self, namespace):
        pass
"""


def test_one_store_for_all_users_fails_even_if_each_worker_has_its_own(project):
    project.write("shared.py", ONE_STORE)
    flags = "-n", "2", "-m", "isolated", "-k", "ana or cleo", "--locomo-show-wrong"
    gate = "--locomo-fail-under=isolated.clean=1"
    result = project.run(SCENARIOS, *flags, gate, backend="shared:OneStore")
    assert result.ret == 1
    report = project.report()
    assert report["complete"]
    assert report["categories"]["isolated"]["count"] == 10
    assert report["categories"]["isolated"]["judge"] == 0
    for said in (project.said(result), project.said(project.cli("show", "r", "--failures"))):
        assert "another user, " in said
        assert "The rule: nothing of another user's may come back." in said
