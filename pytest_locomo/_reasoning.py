"""Removing the reasoning that a model leaves in its text, where no server has split it off."""

import re

_TAG = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)"
_MARKERS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),  # DeepSeek, Qwen, GLM, Gemini; MiniMax and Seed add a prefix.
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),  # Kimi
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<\|channel\|>analysis", r"<\|channel\|>final.{0,30}?<\|message\|>"),  # gpt-oss
)
_OPENS, _CLOSES = ("|".join(side) for side in zip(*_MARKERS, strict=True))
# After a backtick, a marker is being talked about, as in a chat about prompts.
_MARKER = re.compile(rf"(?<!`)(?:(?P<opens>{_OPENS})|{_CLOSES})", re.I)
_AROUND_THE_REPLY = re.compile(
    r"<\|(?:(?:START|END)_(?:RESPONSE|TEXT)|return|end)\|>|<\|start\|>\w*"
)


def without_reasoning(text: str) -> str:
    """What the model said to the user. Reasoning that is never closed runs to the end."""
    if not any(opening in text for opening in "<[\u25c1"):  # The usual case, and a quick one.
        return text.strip()
    said: list[str] = []
    start: int | None = 0  # Where the present stretch of speech began. None inside reasoning.
    for marker in _MARKER.finditer(text):
        if start is not None:
            # Some chat templates open the reasoning in the prompt, so the reply only closes it.
            said = [*said, text[start : marker.start()]] if marker["opens"] else []
        start = None if marker["opens"] else marker.end()
    if start is not None:
        said.append(text[start:])
    return _AROUND_THE_REPLY.sub("", "".join(said)).strip()
