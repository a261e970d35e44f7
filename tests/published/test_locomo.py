"""Runs on the real LoCoMo."""

import json
from collections import Counter

import pytest


@pytest.mark.slow
def test_memobase_replayed_under_eight_workers_gives_its_published_table(project, models, real):
    rows = json.loads((real / "memobase_eval_0710_3000.json").read_bytes())
    rows = [row for conversation in rows.values() for row in conversation]
    answers = {}
    for row in rows:
        answers.setdefault(row["question"].strip(), []).append(row["response"])
    verdicts = {(r["question"].strip(), r["response"].strip()): r["llm_score"] for r in rows}
    models.answer = lambda question: answers[question].pop(0)
    models.verdict = lambda question, gold, answer: verdicts[question, answer]
    result = project.run(
        "-n8", "-m", "not adversarial", "--locomo-no-cache", "--locomo-fail-under=75%"
    )
    assert result.ret == 0
    result.stdout.fnmatch_lines(["temporal*321*85.0*", "overall*1,540*75.8*51.4*39.8"])


def test_all_of_locomo_is_collected(project, real):
    ids = [line for line in project.run("--collect-only", "-q").outlines if "::" in line]
    assert ids[0] == "locomo::test_locomo[conv-26-temporal-q000]"
    assert Counter(line.split("-")[2] for line in ids) == {
        "multi_hop": 282, "temporal": 321, "open_domain": 96, "single_hop": 841, "adversarial": 446
    }  # fmt: skip


@pytest.mark.parametrize(
    ("sources", "first"), [("m.sources", "recall by turn"), ("()", "coverage")]
)
def test_top_7_for_top_10_fails_with_or_without_sources(project, real, sources, first):
    backend = project.backend(
        "\n def search(self, *a):"
        f"\n  return [Memory(m.text, m.time, {sources}) for m in super().search(*a)]"
    )
    project.offline("-k", "conv-26", backend=backend, run="main")
    flags = ("-k", "conv-26", "--locomo-top-k=7", "--locomo-baseline=main")
    assert project.offline(*flags, backend=backend).ret == 1
    assert project.report()["gates"][0]["detail"].startswith(f"{first} -0.0")


def test_bm25_matches_the_reference_retrieval(project, real):
    project.offline("-m", "not adversarial")
    overall = project.report()["overall"]
    assert overall["retrieval_count"] == 1536
    found = [overall[metric] for metric in ("hit", "recall", "mrr")]
    assert found == pytest.approx([0.641, 0.573, 0.413], abs=0.003)
