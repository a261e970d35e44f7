"""What an estimate counts and says. tests/plugin sets it beside the bills of real runs."""

from dataclasses import replace

import pytest

from locomo_backends._mem0 import Mem0
from pytest_locomo._estimate.calls import estimate
from pytest_locomo._run.plan import Invocation, Plan
from pytest_locomo._run.selection import Selection, group_up
from pytest_locomo._run.settings import Settings
from pytest_locomo._run.store import Store
from pytest_locomo._run.stored import Ingestion


@pytest.fixture
def plan(tmp_path, monkeypatch):
    for name in ("MEM0_API_KEY", "MODEL", "EMBEDDING_MODEL"):
        monkeypatch.delenv(name, raising=False)

    def plan(backend="mem0", **flags):
        given = {"backend": backend, "dataset": "sample", "report_dir": tmp_path, "run": "r"}
        return Plan(
            Settings.parse(given | flags), Invocation([], [], [tmp_path], False, False, True)
        )

    return plan


def of(plan, questions=None):
    questions = questions or list(plan.dataset.questions.values())
    groups = group_up(questions, plan.dataset.partners)
    return estimate(plan, Selection(questions=questions, groups=groups))


def said(found):
    return " ".join(map(str, found.notes))


def after_each_session(plan):
    """The same question about the first conversation, after each of its sessions."""
    question = next(iter(plan.dataset.questions.values()))
    sessions = plan.dataset.conversations[question.conversation].sessions
    return [replace(question, id=f"q{session.id}", after=session.id) for session in sessions]


def test_mem0_is_estimated_without_its_library_unless_it_is_hosted(plan, monkeypatch):
    phases = of(plan()).phases
    assert phases["ingest"].cost > phases["answer"].cost
    monkeypatch.setenv("MEM0_API_KEY", "any")
    assert of(plan()).phases["ingest"].cost is None


def test_the_hours_are_those_of_the_busiest_model(plan):
    found = of(plan("rag", judge_repeats=601, judge_model="gpt-4o"))
    judge = found.phases["judge"]
    hours = (judge.input_tokens + judge.output_tokens) / 12_000_000
    assert hours > 0.5
    assert f"take {hours:.1f} hours" in said(found)


@pytest.mark.parametrize(
    ("model", "is_cached"), [("gpt-6-luna", True), ("claude-sonnet-4-5", False)]
)
def test_the_providers_cache_counts_only_where_there_is_one(plan, model, is_cached):
    found = of(plan(model=model))
    assert ("If it never does" in said(found)) == is_cached
    per_million = found.phases["ingest"].cost / found.phases["ingest"].input_tokens * 1e6
    assert per_million < 0.03 if is_cached else per_million > 2.9


def test_each_role_is_priced_at_its_own_service_tier(plan):
    models = {"model": "gpt-6-luna", "judge_model": "gpt-6-luna"}
    usual = of(plan("rag", **models)).phases
    flex = of(plan("rag", **models, param=["service_tier=flex"])).phases
    assert flex["answer"].cost == pytest.approx(usual["answer"].cost / 2)
    assert flex["judge"].cost == usual["judge"].cost


def test_a_backend_that_is_not_incremental_pays_for_each_shorter_history(plan, monkeypatch):
    questions = after_each_session(mem0 := plan())
    alone = [of(mem0, [question]).phases["ingest"] for question in questions]
    assert alone[0].calls < alone[-1].calls

    monkeypatch.setattr(Mem0, "incremental", True)
    assert of(mem0, questions).phases["ingest"] == alone[-1]
    assert "incremental" not in said(of(mem0, questions))

    monkeypatch.setattr(Mem0, "incremental", False)
    found = of(mem0, questions)
    assert found.phases["ingest"].calls == sum(phase.calls for phase in alone)
    sessions = mem0.dataset.conversations[questions[0].conversation].sessions
    again = sum(len(session.turns) for end in range(len(sessions)) for session in sessions[:end])
    assert f"ingest {again} messages again" in said(found)


def test_an_incremental_backend_pays_only_for_the_sessions_that_it_lacks(plan, monkeypatch):
    monkeypatch.setattr(Mem0, "incremental", True)
    first, *later = after_each_session(mem0 := plan())
    done, whole = (of(mem0, asked).phases["ingest"].calls for asked in ([first], later))
    with Store(mem0.folder, create=True) as store:
        store.set_ingestion(Ingestion("n", first.conversation, "r", "lasting", 1, first.after))
    assert of(mem0, later).phases["ingest"].calls == whole - done


def test_a_question_is_answered_from_no_later_session(plan):
    questions = after_each_session(everything := plan("full-context"))
    sizes = [of(everything, [question]).phases["answer"].input_tokens for question in questions]
    assert sizes == sorted(set(sizes))


def test_a_partner_is_ingested_though_no_question_asks_about_it(plan):
    mem0 = plan()
    first, second, *_ = mem0.dataset.conversations
    about = {question.conversation: question for question in mem0.dataset.questions.values()}
    both = of(mem0, [about[first], about[second]]).phases["ingest"]
    mem0.dataset = replace(mem0.dataset, partners={first: [second]})
    assert of(mem0, [about[first]]).phases["ingest"] == both
