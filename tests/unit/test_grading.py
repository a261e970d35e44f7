import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import Question
from pytest_locomo._benchmarks.prompts import ANSWER
from pytest_locomo._grading import lexical, overlap
from pytest_locomo._grading.verdicts import read_verdict
from pytest_locomo._llm.protocol import UnusableReply, without_reasoning

PHRASES = st.lists(
    st.sampled_from(
        [
            *("the", "not", "31", "0", "9999", "weeks", "before", "of", "february", "2023"),
            *("may", "to", "yes", "no", "gonna", "a-b", "--", ",", ".", "é"),
        ]
    )
).map(" ".join)


def verdict(text):
    try:
        return read_verdict(without_reasoning(text))[0]
    except UnusableReply:
        return None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CORRECT", True),
        ("correct.", True),
        ('```json\n{"label": "CORRECT"}\n```', True),
        ('{"label": "wrong"}\n```', False),
        ("{'label': 'Correct'}", True),
        ('Both name Oslo, so it is not wrong. {"label": "CORRECT"}', True),
        ('{"reason": "It says \\"label\\": \\"CORRECT\\"", "label": "WRONG"}', False),
        ("<think>WRONG? No.</think>The answer is correct.", True),
        ("It may be CORRECT</think>WRONG", False),
        ("The correct answer is Oslo, so this is wrong.", False),
        ("The spelling is wrong, but the fact is there. **Label:** CORRECT", True),
        ("INCORRECT", False),
        ('{"label": "INCORRECT"}', False),
        ('{"label": "not correct"}', False),
        ('{"label": "NOT_CORRECT"}', False),
        ("That isn't entirely CORRECT.", False),
        ("I do not think that this is correct", False),
        ("It cannot be considered correct.", False),
        ("Partially correct", None),
        ("The correct answer is Oslo.", None),
        ("CORRECT or WRONG", None),
        ("Is it correct?", None),
        ("Not wrong", None),
        ("Nothing wrong here.", None),
        ("The answer is far from correct.", False),
        ("I cannot tell whether this is correct.", None),
        ("It might be correct.", None),
        ('{"label": "CORRECT", "label": "WRONG"}', None),
        ('{"label": "maybe", "reason": "correct"}', None),
        ("<think>CORRECT", None),
        ("", None),
    ],
)
def test_verdicts_as_models_write_them(text, expected):
    assert verdict(text) is expected


@given(st.text(), st.booleans(), st.sampled_from(["{}", "```json\n{}\n```", "So: {}", "{}```"]))
def test_no_reason_can_change_a_label(reason, correct, frame):
    document = json.dumps({"reason": reason, "label": "CORRECT" if correct else "WRONG"})
    assert read_verdict(frame.format(document)) == (correct, reason)


@given(st.text())
def test_text_in_a_prompt_stays_text(text):
    assert f"{{question}}{text}" in ANSWER.fill(question="Q", context=f"{{question}}{text}")


def test_metrics_by_example():
    assert overlap.f1("Red, red wine!", "red apple") == 0.5
    assert overlap.bleu("red wine", "red apple") == 0.5
    assert overlap.paper_f1("the runs and runs", "running", "fact") == pytest.approx(2 / 3)
    assert overlap.paper_f1("cats, fish", "cat, dog", "list") == 0.5
    assert overlap.paper_f1("Yes", "Yes; she swims", "reasoned") == 1


@given(PHRASES | st.text(), PHRASES | st.text())
def test_metrics_are_fractions(answer, gold):
    assert overlap.f1(answer, gold) == overlap.f1(gold, answer)
    for score in (
        overlap.f1(answer, gold),
        overlap.bleu(answer, gold),
        overlap.paper_f1(answer, gold, "list"),
    ):
        assert 0 <= score <= 1


@given(st.lists(st.sampled_from(["gonna", "it's", "a-b", "b.", '"so"', "(3,000)", "no,", "é"])))
def test_word_by_word_gives_nltks_own_tokens(chunks):
    text = " ".join(chunks)
    assert overlap.words(text) == overlap._TOKENIZER.tokenize(text)


def judged(question, gold, answer):
    category = "single_hop" if gold else "adversarial"
    return lexical.judge(Question("id", "c", category, question, gold), answer)[0]


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        ("When?", "9 April 2021", "It was on 2021-04-09.", "10 April 2021"),
        ("When?", "9 April 2021", "April 9th", "Sometime in spring 2021"),
        ("When?", "The Monday before 9 April 2021", "5 April 2021", "9 April 2021"),
        ("When?", "The week before 9 April 2021", "3 April 2021", "The week before 29 April 2021"),
        ("When?", "2018", "In March 2018", "2019"),
        ("How many cats?", "3", "She has three cats.", "Four cats"),
        ("What does Ola play?", "chess, darts and golf", "Golf, chess", "Various games"),
        (
            "What does Ola paint?",
            "watercolour landscapes",
            "Landscapes in watercolour",
            "oil landscapes",
        ),
        ("Where does Ola live?", "Oslo", "Ola lives in Oslo, not Bergen.", "Bergen, not Oslo"),
        (
            "Does Ola swim?",
            "Likely no; he hates water",
            "No, he does not.",
            "Yes, despite the water",
        ),
        ("Does Ola like tea or coffee?", "Tea", "He likes tea.", "Tea or coffee"),
        ("What did Ola buy?", "a kite", "Kites", "The memories do not mention a kite."),
        ("Why did Ola sell his car?", None, "That was Kari, not Ola.", "To buy a boat"),
        ("Why did Ola sell his car?", None, "I don't know.", "He needed money."),
    ],
)
def test_the_lexical_judge(question, gold, right, wrong):
    assert judged(question, gold, right)
    assert not judged(question, gold, wrong)


@given(
    st.dates(date(1990, 1, 1), date(2050, 1, 1)),
    st.dates(date(1990, 1, 1), date(2050, 1, 1)),
    st.sampled_from(["%B %d, %Y", "%Y-%m-%d", "%d %b %Y"]),
)
def test_a_date_is_right_only_on_its_day(gold, other, spelling):
    assert judged("When?", f"{gold:%d %B %Y}", gold.strftime(spelling))
    assert judged("When?", f"{gold:%d %B %Y}", other.strftime(spelling)) == (gold == other)


@given(PHRASES.filter(bool), PHRASES | st.text())
def test_the_lexical_judge_takes_any_text_and_accepts_the_gold(gold, answer):
    assert judged("What?", gold, answer) in (True, False)
    assert judged("What?", gold, gold)
