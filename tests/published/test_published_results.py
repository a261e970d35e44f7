"""Other harnesses' real result files give their published figures."""

import gzip
import json

import pytest

from pytest_locomo._grading import overlap


class TestPublished:
    @pytest.mark.parametrize(
        ("name", "scores"),
        [
            ("memobase_eval_0710_3000", [0.7092, 0.8505, 0.4688, 0.7717, 0.7578]),
            ("memobase_eval_0503_3000", [0.6383, 0.8037, 0.5208, 0.7182, 0.7091]),
            ("zep_locomo_grades", [0.7411, 0.6604, 0.6771, 0.7979, 0.7513]),
        ],
    )
    def test_tables(self, project, real, name, scores):
        report = project.cli_json("score", real / f"{name}.json")
        rows = [*report["categories"].values(), report["overall"]]
        assert [round(row["judge"], 4) for row in rows] == scores

    @pytest.mark.parametrize(
        ("pattern", "scores"),
        [
            ("engrava_*", [412 / 500, 0.8258, 22 / 30]),
            ("mem0_*", [467 / 500, 0.9494, 29 / 30]),
            ("llama_rag*", [264 / 500, 0.5453, 26 / 30]),
        ],
    )
    def test_longmemeval(self, project, data, pattern, scores):
        # Mem0's file holds all 500 questions, which is all that scoring needs of the dataset.
        results = data / "longmemeval/results"
        document = json.loads(gzip.decompress(next(results.glob("mem0_*")).read_bytes()))
        empty = {f"haystack_{name}": [] for name in ("dates", "session_ids", "sessions")}
        entries = [
            empty | row | {"answer": row["ground_truth_answer"], "question_date": "2023-05-30"}
            for row in document["evaluations"]
        ]
        dataset = project.write("questions.json", entries)
        report = project.cli_json("score", *results.glob(pattern), "--dataset", dataset)
        overall, abstention = report["overall"], report["abstentions"]
        found = [overall["judge"], overall["task_averaged"], abstention["judge"]]
        assert found == pytest.approx(scores, abs=5e-5)

    def test_beam(self, project, data):
        results, dataset = data / "beam/results/reme_100K.tar.gz", data / "beam/100K.tar.gz"
        report = project.cli_json("score", results, "--dataset", dataset)
        assert (report["complete"], round(report["overall"]["judge"], 4)) == (True, 0.5325)
        assert "This variant" not in json.dumps(report)

    def test_majority_of_three_and_errata(self, project, real):
        arguments = (real / "full_context_gpt4omini.json", "--errata", real / "audit_errata.json")
        report = project.cli_json("score", *arguments)
        assert (report["overall"]["judge"], report["undisputed"]["count"]) == (1145 / 1540, 1441)

    @pytest.mark.parametrize("name", ["memobase_eval_0710_3000", "memobase_eval_0503_3000"])
    def test_f1_and_bleu_row_by_row(self, data, name):
        rows = [
            row
            for rows in json.loads((data / f"{name}.json").read_bytes()).values()
            for row in rows
        ]
        pairs = [(row["response"], str(row["answer"])) for row in rows]
        assert [overlap.f1(*pair) for pair in pairs] == pytest.approx(
            [row["f1_score"] for row in rows]
        )
        exact = [
            abs(overlap.bleu(*p) - row["bleu_score"]) < 1e-9
            for p, row in zip(pairs, rows, strict=True)
        ]
        assert sum(exact) >= 0.99 * len(rows)

    @pytest.mark.parametrize(
        ("other", "flips", "p_value", "ends"),
        [
            ("memobase_eval_0503_3000", (206, 131), 5.2e-5, [0.031, 0.069]),
            ("zep_locomo_grades", (219, 209), 0.66, [-0.027, 0.038]),
        ],
    )
    def test_comparisons(self, project, real, other, flips, p_value, ends):
        found = project.cli_json(
            "compare", real / "memobase_eval_0710_3000.json", real / f"{other}.json"
        )
        assert (found["wins"], found["losses"]) == flips
        assert found["p_value"] == pytest.approx(p_value, rel=0.02)
        assert found["interval"] == pytest.approx(ends, abs=0.003)

    @pytest.mark.parametrize("name", ["memobase_eval_0503_3000", "zep_locomo_grades"])
    def test_the_lexical_judge_agrees_with_the_llm(self, project, real, name):
        assert (
            project.cli_json("audit", real / f"{name}.json", "--judge=lexical")["agreement"] >= 0.85
        )

    def test_the_lexical_judge_rejects_vague_answers(self, project, real):
        arguments = (real / "vague_wrong_answers.json", "--judge=lexical", "--all-wrong")
        assert project.cli_json("audit", *arguments)["wrong_accepted"] <= 0.15
