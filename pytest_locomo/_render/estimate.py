"""What --locomo-estimate prints."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._text import counted
from .figures import number
from .outline import Block

if TYPE_CHECKING:
    from .._estimate.bill import Estimate, Spending


def blocks(estimate: "Estimate") -> list[Block]:
    questions = counted(estimate.questions, "question")
    about = f"{questions} about {counted(estimate.conversations, 'conversation')}."
    notes = list(map(str, estimate.notes))
    if not estimate.phases:
        return [Block(lines=[f"{about} The run would call no model.", *notes])]
    return [
        Block(lines=[f"{about} Nothing was run, and no model was called."]),
        table("phase", estimate.phases | {"total": estimate.total}),
        Block(lines=notes),
    ]


def table(heading: str, rows: Mapping[str, "Spending"]) -> Block:
    body = []
    for name, row in rows.items():
        counts = (row.calls, row.input_tokens, row.output_tokens)
        cells = (number(count, ",", "unknown") for count in counts)
        body.append([name, *cells, number(row.cost, ",.4f", "unknown")])
    header = [heading, "calls", "tokens in", "tokens out", "USD"]
    return Block("Estimated tokens and cost", table=[header, *body])
