"""One answer beside its gold. Workers use this too, so it imports nothing."""


def answer_lines(question: str, gold: str | None, answer: str | None, why: str | None) -> list[str]:
    reason, *story = (why or "-").split("\n")
    return [
        f"question: {question}",
        f"gold:     {gold or '(none: decline, or correct the premise)'}",
        f"answer:   {'-' if answer is None else answer}",
        f"reason:   {reason}",
        *(f"          {line}" for line in story if line.strip()),
    ]
