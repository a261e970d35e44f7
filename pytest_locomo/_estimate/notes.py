"""What an estimate says beside its table."""

from collections import defaultdict
from collections.abc import Iterator

from .. import _registry
from .._llm.budget import Tally
from .._notes import Note
from .._run.plan import Plan
from .._run.selection import Selection
from .._text import counted
from .bill import Bill
from .remaining import Remaining

_LOWEST_RATE_LIMIT = 200_000
"""The tokens a minute that OpenAI's first tier allows for one model."""


def notes(plan: Plan, selection: Selection, bill: Bill, remaining: Remaining) -> list[Note]:
    remarks = [*_gaps(plan, bill), *_ingestion(plan, selection, bill, remaining)]
    if remaining.stored_in:
        remarks.append(f"Work that is stored in the run {remaining.stored_in} is not counted.")
    if bill.sums:
        remarks += [*_hours(bill), *_assumptions(plan, bill)]
    return [*_warnings(plan, selection), *map(Note.remark, remarks)]


def _warnings(plan: Plan, selection: Selection) -> Iterator[Note]:
    if plan.gates:
        yield Note.warning("no gate", "no gate was tested. For that, drop --locomo-estimate.")
    if selection.unavailable and plan.settings.reuse:
        yield Note.warning(
            "unfinished run",
            f"the run {plan.settings.reuse} did not get far enough with "
            f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them.",
        )
    if plan.backend and plan.settings.needs_backend and _registry.has_extra(plan.backend) is False:
        yield Note.warning(
            "missing extra", f"the {plan.backend} extra is not installed, so the run may not start."
        )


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
    if unpriced := [model for model in models if Tally().price(model) is None]:
        yield f"No list price is known for {' or '.join(unpriced)}."
    if plan.settings.diagnose:
        yield "The further searches of --locomo-diagnose are not counted."


def _ingestion(plan: Plan, selection: Selection, bill: Bill, remaining: Remaining) -> Iterator[str]:
    if "ingest" not in bill.phases():
        return
    if shorter := remaining.shorter:
        again = Bill(plan.models)
        for calls in map(plan.workload.ingest, shorter):
            again.add("ingest", calls)
        price = f", and ${cost:.4f} of this bill" if (cost := again.cost()) else ""
        why = "As the backend is not" if plan.backend_class else "Unless the backend is"
        yield (
            f"{why} incremental, questions with `after` make it ingest "
            f"{counted(len(shorter), 'shorter history', 'shorter histories')} as well. That is "
            f"{counted(sum(shape.turns for shape in shorter), 'message')} on top of "
            f"{sum(shape.turns for shape in remaining.to_ingest):,}{price}."
        )
    if remaining.partners:
        yield (
            f"The ingestion includes {counted(remaining.partners, 'other conversation')}, which "
            "the questions need in the same backend."
        )
    ingestion, total = bill.phases().get("ingest"), bill.cost()
    share = ingestion.cost / total if ingestion and ingestion.cost and total else 0
    # Where each question has a history of its own, a smaller sample does ingest less.
    is_shared = len(selection.questions) >= 2 * len([*remaining.to_ingest, *remaining.shorter])
    if share > 0.5 and is_shared and not plan.settings.ingest_only:
        said = f"Ingestion is {share:.0%} of the cost, so a smaller --locomo-limit saves little."
        if len(remaining.to_ingest) > 1:
            first = selection.questions[0].conversation
            said += f" To pay less, select one conversation: -k {first}"
        yield said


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


def _assumptions(plan: Plan, bill: Bill) -> Iterator[str]:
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
    assumption = plan.workload.assumption
    if assumption and any(total.written for total in bill.sums.get("ingest", {}).values()):
        yield assumption
