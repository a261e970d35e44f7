"""What an estimate says beside its table."""

from collections import defaultdict
from collections.abc import Iterator

from .._llm.budget import Tally, has_price
from .._notes import Note
from .._run.plan import Plan
from .._text import counted
from .bill import Bill
from .remaining import Remaining

_LOWEST_RATE_LIMIT = 200_000
"""The tokens a minute that OpenAI's first tier allows for one model."""


def notes(plan: Plan, bill: Bill, remaining: Remaining) -> list[Note]:
    remarks = [*_gaps(plan, bill)]
    if remaining.shorter and "ingest" in bill.phases():
        messages = counted(sum(shape.turns for shape in remaining.shorter), "message")
        remarks.append(
            f"Questions with `after` make it ingest {messages} again, "
            "unless the backend is incremental."
        )
    if remaining.stored_in:
        remarks.append(f"Work that is stored in the run {remaining.stored_in} is not counted.")
    if bill.sums:
        remarks += [*_hours(bill), *_assumptions(bill)]
    untested = Note.warning("no gate", "no gate was tested. For that, drop --locomo-estimate.")
    warnings = [untested] if plan.gates else []
    return [*warnings, *map(Note.remark, remarks)]


def _gaps(plan: Plan, bill: Bill) -> Iterator[str]:
    if own := [name for name, fields in bill.unknown.items() if "calls" in fields]:
        yield (
            f"What the backend spends to {' and '.join(own)} is unknown: only it, or the service "
            "behind it, can tell."
        )
    if "answer" in bill.unknown and "answer" in bill.sums:
        [(model, total)] = bill.sums["answer"].items()
        bare = total.price(model)
        more = Tally(total.calls, 1000 * total.calls).price(model)
        yield "The size of its memories is unknown." + (
            f" The answers cost ${bare:.4f} without them, and ${more:.4f} more for every 1,000 "
            "tokens that a search returns."
            if bare and more
            else ""
        )
    models = dict.fromkeys(model for sums in bill.sums.values() for model in sums)
    if unpriced := [model for model in models if not has_price(model)]:
        yield f"No list price is known for {' or '.join(unpriced)}."
    if plan.settings.diagnose:
        yield "The further searches of --locomo-diagnose are not counted."


def _hours(bill: Bill) -> Iterator[str]:
    tokens: dict[str, float] = defaultdict(float)
    for sums in bill.sums.values():
        for model, total in sums.items():
            if total.written:  # Embedding models have far higher limits.
                tokens[model] += total.read + total.written
    if tokens:
        hours = max(tokens.values()) / _LOWEST_RATE_LIMIT / 60
        span = f"{hours:,.1f} hours" if hours >= 0.1 else "under 0.1 hours"
        yield (
            f"At OpenAI's lowest rate limit, {_LOWEST_RATE_LIMIT:,} tokens a minute, "
            f"{'the tokens that are known' if bill.unknown else 'these tokens'} take {span}."
        )


def _assumptions(bill: Bill) -> Iterator[str]:
    yield (
        "These are list prices. Tokens are judged from the size of the text, and replies are "
        "taken to be short: a model that reasons writes more."
    )
    cost, uncached = bill.cost(), bill.cost(cached=False)
    if cost and uncached and uncached > 1.05 * cost:
        yield (
            "The provider is taken to cache the beginning that prompts share. "
            f"If it never does, the run costs ${uncached:.4f}."
        )
