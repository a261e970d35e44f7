"""What Mem0's extractor is told, besides the messages."""

import re
from datetime import datetime

from .._common.turns import day, has_date

_SPECIFICS = """\
Each memory must make sense when read alone, months later.
Keep the particulars: names, places, titles, numbers, what happened and how it was felt.
Write dates out in full, and turn words such as "yesterday" or "last year" into dates."""
BETWEEN_PEOPLE = f"""\
{_SPECIFICS}
Call each person by the name that opens their messages, and never "the user".
Take memories only from messages in the user role. The others are there as context."""
WITH_AN_ASSISTANT = f"""\
{_SPECIFICS}
Take memories from both roles: what the user said, and what the assistant told or advised them."""

_DATE_SECTIONS = re.compile(r"(?s)(.*\n## Observation Date\n)\S+(\n\n## Current Date\n)\S+")
_TODAY = re.compile(r"Today's date is [\d-]+")


def choose_instructions(option: str | None, chat: bool) -> str:
    if option is None:
        return WITH_AN_ASSISTANT if chat else BETWEEN_PEOPLE
    return "" if option.strip().lower() == "none" else option.strip()


def with_date(instructions: str, time: datetime) -> str:
    if not has_date(time):
        return f"These messages have no date. Do not invent one.\n{instructions}".strip()
    return (
        f"These messages were written on {day(time)} ({time:%Y-%m-%d}). "
        f"Count every relative date from that day.\n{instructions}"
    ).strip()


def backdate(prompt: str, time: datetime) -> str:
    """mem0ai 2 takes no date, and tells its model that the messages were written today.

    Without today's date in it, a prompt can also be found in the cache on another day.
    """
    if found := _DATE_SECTIONS.match(prompt):
        return f"{found[1]}{_date(time)}{found[2]}{_date(time)}{prompt[found.end() :]}"
    return prompt


def fact_prompt(time: datetime, chat: bool) -> str:
    """mem0ai 1's own prompt, dated that day. A chat needs the one that allows both roles."""
    from mem0.configs import prompts

    prompt = prompts.FACT_RETRIEVAL_PROMPT if chat else prompts.USER_MEMORY_EXTRACTION_PROMPT
    return _TODAY.sub(f"Today's date is {_date(time)}", prompt)


def _date(time: datetime) -> str:
    return f"{time:%Y-%m-%d}" if has_date(time) else "unknown"
