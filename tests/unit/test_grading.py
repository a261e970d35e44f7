from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from pytest_locomo import Memory, Question
from pytest_locomo._grading import lexical, overlap
from pytest_locomo._grading.answerers import extractive_answer
from pytest_locomo._grading.prompts import ANSWER
from pytest_locomo._model import Marking

PHRASES = st.lists(
    st.sampled_from(
        [
            *("the", "not", "31", "0", "9999", "weeks", "before", "of", "february", "2023"),
            *("may", "to", "yes", "no", "gonna", "a-b", "--", ",", ".", "é"),
        ]
    )
).map(" ".join)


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


@given(
    st.lists(
        st.sampled_from(["gonna", "it's", "a-b", "b.", '"so"', "(3,000)", "no,", "a:", "3:", "é"])
    )
)
def test_word_by_word_gives_nltks_own_tokens(chunks):
    text = " ".join(chunks)
    assert overlap.words(text) == overlap._TOKENIZER.tokenize(text)


@given(PHRASES, PHRASES)
def test_bleu_is_nltks_own(answer, gold):
    tokens = [overlap.words(gold)], overlap.words(answer)
    assert overlap.bleu(answer, gold) == sentence_bleu(*tokens, (1,), SmoothingFunction().method1)


def judged(question, gold, answer):
    category = "single_hop" if gold else "adversarial"
    return lexical.judge_fact(Question("id", "c", category, question, gold), answer)[0]


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        ("When?", "9 April 2021", "It was on 2021-04-09.", "10 April 2021"),
        ("When?", "9 April 2021", "April 9th", "Sometime in spring 2021"),
        ("When?", "The Monday before 9 April 2021", "5 April 2021", "9 April 2021"),
        ("When?", "The week before 9 April 2021", "3 April 2021", "The week before 29 April 2021"),
        ("When?", "December 28 to January 3, 2023", "30 December 2022", "July 2023"),
        ("When?", "December 28, 2022 to January 3", "2 January 2023", "2 January 2022"),
        ("When?", "between 28 December and 3 January", "2 January", "July"),
        ("When?", "2 January 2023", "December 28 to January 3", "January 3 to January 9"),
        ("When?", "November to February 2023", "December 2022", "June 2023"),
        ("When?", "The week before 3 January", "1 January", "5 January"),
        ("When?", "From 2000 to 2005", "2001", "July 2023"),
        ("When?", "2000 through 2005", "Between 2000 and 2005", "From 2005 to 2010"),
        ("When?", "May to July 2023", "June 2023", "April 2023"),
        ("When?", "March to May", "April", "June"),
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


@given(
    # Whatever does not say no is taken as a yes, so a gold answer of "yes" is left out.
    PHRASES.filter(lambda text: any(map(str.isalnum, text)) and "yes" not in text),
    st.text(st.characters(categories=["P", "S", "Z", "C"])),
)
def test_the_lexical_judge_accepts_the_gold_and_no_text_without_its_words(gold, noise):
    assert judged("What?", gold, gold)
    assert judged("What?", gold, f"{gold.upper()}.")
    assert not judged("What?", gold, noise)
    assert not judged("What?", gold, f"{noise} a zeppelin")


def marked(gold, answer, **known):
    question = Question("id", "c", "any", "What was it?", gold, _marking=Marking(**known))
    return lexical.mark(question, answer)[0]


@pytest.mark.parametrize("answer", ["", " \n", "..."])
def test_an_empty_answer_is_no_yes(answer):
    assert (marked("Yes", answer), marked("Yes", "She does")) == (0, 1)


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("豆豆", "狗的名字是豆豆。", "它叫黑豆"),
        ("游泳", "他每天游泳", "不是游泳"),
        ("狗", "一只小狗", "一只小猫"),
        ("30元", "退了30元", "退了31元"),
        ("30", "退了30元", "退了130元"),
        ("パン", "パンを買いました", "ハンカチです"),
        (None, "对话中没有提到。", "他去了上海。"),
    ],
)
def test_the_lexical_judge_reads_text_without_spaces(gold, right, wrong):
    assert (marked(gold, right), marked(gold, wrong)) == (1, 0)


def test_overlap_counts_characters_where_there_are_no_spaces():
    question = Question("id", "c", "any", "Q", "游泳")
    assert overlap.scores(question, "他爱游泳。") == pytest.approx(
        {"f1": 2 / 3, "bleu": 0.5, "paper_f1": 2 / 3}
    )
    assert overlap.scores(question, "跑步")["f1"] == 0


@pytest.mark.parametrize(
    ("gold", "mark"),
    [
        ("Five kits. The scale of one is not mentioned.", 0),
        ("An Eagle (scale not mentioned) and a Spitfire", 0),
        ("It is not mentioned.", 1),
    ],
)
def test_a_refusal_is_right_only_if_the_gold_is_one(gold, mark):
    assert marked(gold, "The conversation does not say.") == mark


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [("$20.00", "$20", "$200"), ("€20.5", "20.50 euros", "20.05 euros"), ("3.10", "v3.10", "v3.1")],
)
def test_a_price_is_the_same_without_its_last_zeros(gold, right, wrong):
    assert (marked(gold, right), marked(gold, wrong)) == (1, 0)


@pytest.mark.parametrize(
    ("talk", "refusal"),
    [("We spoke of tea. " * 30, "I am not sure. "), ("我喜欢喝茶。" * 60, "我不知道。")],
    ids=["english", "chinese"],
)
def test_a_refusal_deep_in_a_long_answer_is_none(talk, refusal):
    answers = (refusal + talk, talk + refusal, talk + refusal + talk)
    assert [marked(None, answer, style="abstain") for answer in answers] == [1, 1, 0]


def test_the_lexical_judge_marks_each_rubric_item():
    items = ("LLM response should state: 8 weeks", "cedar planks", "a slate roof")
    assert marked("Gold", "Eight weeks, with cedar and a slate roof", items=items) == 2.5 / 3
    assert marked("Gold", "The LLM response should state 9 weeks", items=items) == 0


def test_only_declining_is_right_where_the_conversation_does_not_tell():
    assert marked(None, "You have not mentioned it.", style="abstain") == 1
    assert marked(None, "It was a canoe, which never leaks.", style="abstain") == 0


def test_a_description_is_met_by_what_the_user_wants():
    gold = "The user would prefer quiet mountain huts. They would not like crowded beaches."
    assert marked(gold, "Try a hut in the mountains.", style="description") == 1
    assert marked(gold, "Try some crowded beaches.", style="description") == 0


@pytest.mark.parametrize(
    ("answer", "mark"), [("figs, plums, pears", 1), ("figs and plums", 0.5), ("figs", 0)]
)
def test_a_rubric_item_gets_half_a_mark_from_half_of_its_words(answer, mark):
    items = Marking(items=("figs, plums, pears, limes",))
    assert (
        lexical.mark(Question("id", "c", "x", "What?", "fruit", _marking=items), answer)[0] == mark
    )


def test_one_key_word_of_many_among_other_words_is_too_little():
    gold, others = "figs, plums, pears, limes", "Beside her shed stand tall sunflowers and"
    assert not judged("What does she grow?", gold, f"{others} figs")
    assert judged("What does she grow?", gold, f"{others} figs and plums")


def test_the_extractive_answer_must_fit_better_the_lower_it_ranks():
    first, better = Memory("A red kayak."), Memory("Ana's red kayak.")
    asked, filler = "Where is Ana's red kayak?", [Memory("Rain.")] * 8
    assert extractive_answer(asked, [first, better]) == better.text
    assert extractive_answer(asked, [first, *filler, better]) == first.text
