"""locomo show's failures, and locomo audit."""

import pytest

from reports import evidence, make_report


@pytest.fixture
def failing(project):
    """Every answer is wrong, and only the temporal questions' evidence was found."""
    report = make_report(lambda q: evidence(q) if q.category == "temporal" else (), lambda q: 0)
    return project.write("report.json", report.model_dump_json())


def listed(result):
    return [line for line in result.outlines if line.startswith("sample-")]


def test_failures_fill_a_screen_unless_more_are_asked_for(project, failing):
    result = project.cli("show", failing, "--failures")
    assert len(result.outlines) < 45
    assert f"Shown: {len(listed(result))} of 40 failures, and 10 not in overall" in result.outlines
    assert "evidence: D1:3 MISSED [2024-03-04] Ines: The bakery is on" in project.said(result)
    assert len(listed(project.cli("show", failing, "--failures", "--limit=20"))) == 20
    assert len(listed(project.cli("show", failing, "--failures", "--all"))) == 50
    assert len(project.cli_json("show", failing, "--failures")["questions"]) == 64


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        (["--category=Multi-Hop"], 12),
        (["--category=multi_hop", "--category=adversarial"], 22),
        (["--cause=evidence_not_retrieved"], 50),
        (["--cause=answered wrongly", "--category=temporal"], 14),
        (["--cause=not stored"], 0),
    ],
)
def test_failures_are_filtered(project, failing, filters, count):
    assert len(listed(project.cli("show", failing, "--failures", "--all", *filters))) == count


@pytest.mark.parametrize("flag", ["--category=billing", "--cause=retrieved"])
def test_a_filter_that_names_nothing_or_several_is_refused(project, failing, flag):
    project.refused(project.cli("show", failing, "--failures", flag), "Choose from")


def test_a_tests_id_is_found_as_pytest_escapes_it(project):
    report = make_report()
    report.questions[0].id = "王伟-general-q000"
    path = project.write("report.json", report.model_dump_json())
    pasted = r"locomo::test_locomo[\u738b\u4f1f-general-q000]"
    assert project.cli_json("show", path, pasted)["id"] == "王伟-general-q000"


def test_show_sends_a_sweep_to_compare(project):
    project.write("grid/sweep.json", {})
    project.refused(project.cli("show", "grid"), "is a sweep", "locomo compare")


STREET = "On which street is Ines's bakery?"
LABELS = f"""question,response,correct
{STREET},Harbour Street,1
{STREET},Atlantis,0
{STREET},Mill Lane,1
{STREET},Atlantis,
What is Pilot afraid of?,Nothing,
What is the capital of Peru?,Lima,1
"""


@pytest.fixture
def labels(project):
    return project.write("labels.csv", LABELS), "--judge=lexical"


def test_an_audit_counts_every_labelled_row_and_says_what_it_left_out(project, labels):
    found = project.cli_json("audit", *labels)
    assert (found["count"], found["undecided"], found["unmatched"]) == (3, 2, 1)
    assert (found["agreement"], found["right_rejected"]) == (2 / 3, 1 / 2)
    assert [(d["answer"], d["label"]) for d in found["disagreements"]] == [("Mill Lane", True)]
    said = project.said(project.cli("audit", *labels))
    assert "Left out as undecided: 2 rows" in said
    assert f"labelled correct, judged wrong question: {STREET}" in said


def test_an_audits_sample_is_of_rows(project, labels):
    found = project.cli_json("audit", *labels, "--limit=2")
    assert (found["count"], found["labelled"]) == (2, 3)


def test_an_audit_lists_a_few_disagreements_unless_all_are_asked_for(project):
    project.write("right.json", [{"question": STREET, "response": "Harbour Street"}] * 8)
    audit = ("audit", "right.json", "--judge=lexical", "--all-wrong")
    assert "Shown: 5 of 8 disagreements" in project.said(project.cli(*audit))
    assert len(listed(project.cli(*audit, "--all"))) == 8


def test_an_audit_chooses_its_model_as_a_run_does(project, models):
    models.served = {"gpt-6-luna": None}
    result = project.cli("audit", project.write("labels.csv", LABELS), "--judge-param=seed=7")
    assert "The lenient gpt-6-luna judge" in project.said(result)
    assert {(c.body["model"], c.body["seed"]) for c in models.made("judge")} == {("gpt-6-luna", 7)}
