"""What a finished run says about the way that it was asked for."""

import pytest

from fakes.models import GOLD
from pytest_locomo import Agent, Answer
from rig import Verbatim


class Quoting(Verbatim, Agent):
    def answer(self, namespace, query):
        return "No idea"


class Modelled(Quoting):
    def answer(self, namespace, query):
        return self.workspace.model


def idle(report):
    return [note.sentence.split()[0] for note in report.notes if note.label == "idle flag"]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        (Verbatim, []),
        (Modelled, ["--locomo-top-k"]),
        (Quoting, ["--locomo-top-k", "--locomo-model"]),
    ],
)
def test_a_flag_with_no_effect_is_named(rig, models, kind, flags):
    assert idle(rig.run(kind(), "q000", judge="lexical", top_k=3, model="m")) == flags


@pytest.mark.parametrize("kind", [Verbatim, Modelled])
def test_a_model_has_no_effect_on_reused_answers(rig, models, kind):
    rig.run(kind(), "q000", judge="lexical", model="m")
    reuse = {"reuse": "r", "from": "judge", "run": "again"}
    assert idle(rig.run(None, "q000", judge="lexical", model="m", **reuse)) == ["--locomo-model"]


@pytest.mark.parametrize(
    ("expressions", "only", "advises"),
    [
        ("tuning and not adversarial", "sample-1-temporal", False),
        ("not holdout", "sample-1", False),
        ("not tuning", "sample-2", True),
        ("sample-1", "sample-1", True),
    ],
)
def test_whoever_tunes_is_not_urged_to_run_the_other_half(rig, expressions, only, advises):
    assert bool(rig.offline(Verbatim(), only, expressions=expressions).whole_command) == advises


@pytest.mark.parametrize(
    ("gates", "only", "passed"),
    [
        (["100%", "Multi-Hop=0.5", "adversarial=1"], "", [True] * 3),
        (["recall=0.5", "temporal.mrr=0.99"], "temporal", [True, False]),
        (["temporal=0"], "multi_hop", [False]),
        (["0", "adversarial.f1=0"], "adversarial", [False, False]),
    ],
)
def test_a_gate_passes_only_on_what_was_measured(rig, gates, only, passed):
    class Knowing(Verbatim, Agent):
        def answer(self, namespace, query):
            return Answer(GOLD[query], self.stores[namespace])

    report = rig.offline(Knowing(), only, fail_under=gates)
    assert [check.passed for check in report.gates] == passed
