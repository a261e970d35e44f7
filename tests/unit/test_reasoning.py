import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo._reasoning import without_reasoning

FAMILIES = [
    "<think>{}</think>\n\n{}",
    "<THINKING>{}</THINKING>{}",
    "<thought>{}</thought>{}",
    "<seed:think>{}</seed:think>{}",
    "<mm:think>{}</mm:think>{}",
    "[THINK]{}[/THINK]{}",
    "\u25c1think\u25b7{}\u25c1/think\u25b7{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|channel>thought\n{}<channel|>{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "{}</think>{}",
]
PLAIN = st.text(st.characters(exclude_characters="<[`\u25c1"))


@given(st.sampled_from(FAMILIES), PLAIN, PLAIN)
def test_only_what_follows_the_reasoning_is_left(form, reasoning, reply):
    assert without_reasoning(form.format(reasoning, reply)) == reply.strip()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>It might be yellow", ""),
        ("Green. <reasoning>Not yellow.</reasoning>", "Green."),
        ("<think>Yellow?</think>Green<think>Or red?</think> and blue", "Green and blue"),
        ("<think>I end with </think>, so yellow?</think>Green", "Green"),
        ("Put it between `<think>` and `</think>`.", "Put it between `<think>` and `</think>`."),
        ("I think <b>so</b>, a thought [1].", "I think <b>so</b>, a thought [1]."),
    ],
)
def test_reasoning_in_other_places(text, said):
    assert without_reasoning(text) == said
