"""The rules of ``--locomo-explore``. Each is the outline of the histories that could break it.

Bugs often need several steps in one order, such as say, search, erase, search. Wholly random
histories seldom find that order, so it is fixed here, and only the details are drawn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise, product

from .steps import Check, Erase, History, Say, SayMany, Search, Step, Together, one_by_one
from .writer import LOOKALIKES, MESSAGES, QUERIES, SPACED_SCRIPTS, UNSPACED_SCRIPTS, Writer

_BATCH_SIZES = (10, 16, 20, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1000, 1024)
_OPENING = (
    "I know that we have been over all of this before, "
    "so please bear with me and just say it once more. "
)
# Most sizes of chunk divide one of these.
_CHUNK_ENDS = (12_000, 12_288)
# The ends of years and months, the days on which clocks change, and days that could be months.
_DAYS = (
    *("2020-02-29", "2020-12-31", "2021-03-14", "2021-10-31", "2022-01-01", "2022-11-06"),
    *("2023-02-05", "2023-06-30", "2024-03-31", "2024-12-30"),
)


def _alone(_: History, check: Check, writer: Writer) -> History:
    return writer.alone(check.value)


def _without_others(steps: History, *_: object) -> History:
    asker = getattr(steps[-1], "user", None)
    return tuple(step for step in steps if getattr(step, "user", asker) == asker)


def _without_erasing(steps: History, *_: object) -> History:
    return tuple(step for step in steps if not isinstance(step, Erase))


def _in_any_place(steps: History, check: Check, _: Writer) -> History:
    search = steps[-1]
    assert isinstance(search, Search)
    return (*steps[:-1], replace(search, check=replace(check, kind="found"), limit=20))


def _one_at_a_time(steps: History, *_: object) -> History:
    apart: list[Step] = []
    for step in one_by_one(steps):
        # The search makes the message a call of its own.
        apart += [step, Search(step.user, step.text)] if isinstance(step, Say) else [step]
    return tuple(apart)


@dataclass(frozen=True)
class Rule:
    outline: Callable[[Writer], None]
    check: str
    """The kind of ``Check`` that can break it. A leak breaks any rule."""
    control: Callable[[History, Check, Writer], History] | None = None
    """Takes what the rule is about out of a failing history. If that fails too, the search is
    only weak, or the fault is another rule's."""
    loss: str = ""
    """The sentence for a fact that was not found."""
    adapters_part: str = ""
    """The rule says nothing of a system whose adapter has this in ``_adapter_keeps``."""

    @property
    def name(self) -> str:
        return self.outline.__name__


def users_are_apart(h: Writer) -> None:
    """No search has another user's value."""
    ana, ben = h.shuffled(h.in_turn(LOOKALIKES))
    own, only, reply = h.fact(), h.odd_fact(), h.fact()
    h.search(ben, h.query(own))
    h.say(ana, own)
    h.expect(ana, own)
    h.say(ben, h.fact(own.subject))
    h.meanwhile(ana, ben)
    h.say(ana, only, before=h.in_turn((0, 0, 2500, 0)))
    h.say(h.random.choice((ana, ben)), reply, role="assistant")
    odd_query = h.random.choice(QUERIES).format(own.question)
    queries = (*map(h.query, (own, only, reply)), own.subject, odd_query, "Who is Odile?", "?")
    with h.again_after_a_restart():
        for query, user in product(queries, (ana, ben)):
            h.search(user, query)
        h.search("newcomer", h.query(own))
    crowd = [f"guest{n}" for n in range(16 if h.bulk else 0)]  # Some will share a shard.
    for user in crowd:
        h.say(user, h.fact(own.subject))
    for user in crowd:
        h.search(user, h.query(own))


def others_take_nothing_away(h: Writer) -> None:
    """A fact is found whatever others say."""
    ana, ben = h.shuffled(h.in_turn(LOOKALIKES))
    shared, own, on = h.fact(), h.fact(), h.now()
    said = [(ana, shared), (ben, shared), (ana, own), (ben, h.fact(own.subject))]
    for user, fact in h.shuffled(said):
        h.say(user, fact, on=on)
    if h.number % 3 == 1:  # A memory that updates or deletes may do so for everyone.
        new = h.fact(own.subject)
        h.say("cy", shared)
        h.say("cy", replace(new, text=f"That has changed. {new.text.replace(' is ', ' is now ')}"))
        h.say("cy", replace(shared, text=f"Please forget that m{shared.text[1:]}"))
    if h.bulk:  # These match the question better than the fact does.
        echo = f"{own.question} My {own.subject} is called Smith {{n}}."
        h.steps.append(SayMany("cy", echo, h.bulk // 2, on=h.now()))
        h.search(ana, h.query(own), Check("found", own.value), limit=2)
    else:
        h.meanwhile(ben)
    with h.again_after_a_restart():
        h.search("newcomer", h.query(shared))
        for user, fact in h.shuffled(said):
            h.expect(user, fact)


def erased_stays_gone(h: Writer) -> None:
    """Nothing of an erased user comes back, and all of the others' does."""
    ana, ben = h.in_turn(LOOKALIKES)
    first, last, shared, reply, kept = h.fact(), h.odd_fact(), *h.facts(3)
    for user, fact in h.shuffled([(ben, shared), (ana, shared), (ana, first)]):
        h.say(user, fact)
    h.say(ben, kept)
    h.meanwhile(ana, ben)
    if h.bulk:
        h.chatter(ana, h.bulk)
    h.say(ana, reply, role="assistant")
    h.say(ana, last, before=h.in_turn((0, 2500, 0, 0)))
    h.expect(ana, first)
    h.erase(ana)
    if h.random.random() < 0.3:
        h.erase(h.random.choice((ana, "newcomer")))
    if h.number % 2:  # A newcomer may get the rows, or the ids, that have become free.
        h.expect("cy", h.say("cy", h.fact(first.subject)))
    with h.again_after_a_restart():
        for fact in first, last, shared, reply:
            h.search(ana, h.query(fact))
        h.expect(ben, kept, shared)
    h.expect(ana, h.say(ana, h.fact(shared.subject)), h.say(ana, first))
    h.search(ana, h.query(last))
    h.expect(ben, kept)


def what_was_stored_stays(h: Writer) -> None:
    """A fact is found at once, and after anything that follows."""
    if h.bulk:  # One long session, with a fact on each side of where a batch might end.
        sizes = [size for size in _BATCH_SIZES if size < h.bulk]
        places = sorted({1, *sizes, *(size + 1 for size in sizes), h.bulk + 1})
        facts, on = h.facts(len(places)), h.now()
        for (before, place), fact in zip(pairwise([0, *places]), facts, strict=True):
            h.chatter("ana", place - before - 1, on)
            h.say("ana", fact, on=on)
    elif h.number % 10 == 8:  # Numbers of two digits, for turns and then for sessions.
        facts = h.facts(24)
        for place, fact in enumerate(facts):
            h.say("ana", fact, on=datetime(2024, 1, 1) + timedelta(days=9 * max(place - 11, 0)))
    else:
        first, second, third = h.facts(3)
        facts = [first, second, third, *h.twins()]
        h.restart()
        h.search("ana", h.query(first))
        h.expect("ana", h.say("ana", first))
        h.search("ana", h.query(second))
        h.meanwhile("ana")
        h.restart()
        for fact in h.shuffled(facts[1:] if h.restarts else facts):
            h.say("ana", fact)
        h.search("ana", h.query(facts[-1]), limit=1)
    with h.again_after_a_restart():
        h.expect("ana", *facts, facts[0])


def writes_at_once_all_count(h: Writer) -> None:
    """Every fact that the backend acknowledged is found."""
    users = h.in_turn((["ana"] * 4, ["ana", "ben", "cy", "dee"], ["ana", "ana", "ben", "ben"]))
    if h.number % 2:
        h.expect("ana", h.say("ana", h.fact()))
    said, on = list(zip(users, h.facts(4), strict=True)), h.now()
    h.steps.append(Together(tuple(Say(user, fact.text, on) for user, fact in said)))
    if h.number == 6:  # Only once, since the second process must then start again too.
        h.restart()
    for user, fact in said:
        h.expect(user, fact)


def any_text_works(h: Writer) -> None:
    """A fact is found wherever and however it is written."""
    h.in_turn((_odd_messages, _other_scripts, _long_messages, _odd_queries, _dense_message))(h)


def _odd_messages(h: Writer) -> None:
    for shape in MESSAGES[h.number % 2 :: 2]:
        fact = h.fact()
        h.say("ana", replace(fact, text=shape.format(fact.text)))
    for change in (str.upper, str.lower, lambda text: text.rstrip(".")):
        fact = h.fact()
        text = change(fact.text.replace(fact.value, "{}")).format(fact.value)
        h.say("ana", replace(fact, text=text))
    h.expect("ana", *h.plain.values())


def _other_scripts(h: Writer) -> None:
    """Where spaces mark the words, any search can rank them, so other messages compete."""
    scripts, others = h.in_turn(((SPACED_SCRIPTS, 12), (UNSPACED_SCRIPTS, 0)))
    facts = [fact for script in scripts for fact in h.foreign_facts(script)]
    h.chatter("ana", others)
    for fact in facts:
        h.say("ana", fact)
    h.chatter("ana", others)
    h.expect("ana", *facts)


def _long_messages(h: Writer) -> None:
    """One for each user, so that the chunks of one cannot crowd out another's."""
    last, first, cut, anywhere = h.facts(4)
    h.say("ana", last, before=h.in_turn((19_950, 3_000)))
    h.say("ben", first, after=3_000)
    # The value lies across the end of a chunk, whether or not "User: " stands before the text.
    h.say("cy", cut, before=h.in_turn(_CHUNK_ENDS) - cut.text.index(cut.value) - 9, after=300)
    h.say("dee", anywhere, before=h.random.randrange(5_000), after=h.random.randrange(1_000))
    for user, fact in zip(("ana", "ben", "cy", "dee"), (last, first, cut, anywhere), strict=True):
        h.expect(user, fact)


def _odd_queries(h: Writer) -> None:
    fact = h.say("ana", h.fact())
    shapes = ("{}",) if h.can.by_keyword else QUERIES
    query = h.query(fact)
    for odd in (*(shape.format(query) for shape in shapes), query.upper(), query.lower()):
        h.search("ana", odd, Check("found", fact.value))


def _dense_message(h: Writer) -> None:
    """Whatever falls between two chunks of it is a fact."""
    facts = h.facts(30)
    text = " ".join(fact.text for fact in facts)
    h.steps.append(Say("ana", text, before=h.in_turn((0, h.random.randrange(900, 1900)))))
    h.expect("ana", *facts)


def times_are_kept(h: Writer) -> None:
    """A memory has its session's day."""
    days = sorted(h.in_turn(_DAYS[n:] + _DAYS[:n]) for n in (0, 3, 6))
    clocks = h.shuffled(("00:00", "23:59", h.random.choice(("00:30", "02:30", "23:30"))))
    said = []
    for day, clock in zip(days, clocks, strict=True):
        on = datetime.fromisoformat(f"{day} {clock}")
        said.append((fact := h.say("ana", h.fact(), on=on), on.date()))
        if h.random.random() < 0.3:
            h.search("ana", h.query(fact))
    if h.number % 2:  # Another user's repetitions must not make it look newer.
        for later in 40, 41:
            h.say("ben", fact, on=on + timedelta(days=later))
    when = " On which date did I tell you?" if h.can.is_agent else ""
    with h.again_after_a_restart():
        for fact, on_day in said:
            h.search("ana", h.query(fact) + when, Check("dated", fact.value, on_day))


def the_best_is_first(h: Writer) -> None:
    """The one plain match leads unrelated memories."""
    facts, on = h.facts(h.in_turn((2, 3, 4, 6, 14))), h.now()
    # A cache may know messages, or queries, only by their beginning.
    before, opening = h.in_turn(((0, ""), (100, ""), (0, ""), (0, _OPENING)))
    # Among many facts, or blurred by other words, a match may rightly lose to a newer memory.
    same_time = on if len(facts) > 4 or before or opening else None
    h.say("ben", h.fact())
    for fact in facts:
        h.say("ana", fact, on=same_time, before=before)
        if fact is facts[0] and h.number % 2:
            h.search("ana", h.query(facts[-1]))
    if h.number % 3 == 1:  # An index that is kept apart from the rows may now be out of step.
        h.erase("ben")
        facts.append(h.say("ana", h.fact(), on=same_time, before=before))
    with h.again_after_a_restart():
        limit = h.random.choice((1, 2, 3, None))
        for fact in facts[0], h.random.choice(facts), facts[-1]:
            query = fact.subject if h.can.by_keyword else opening + fact.question
            h.search("ana", query, Check("first", fact.value), limit)


APART = Rule(users_are_apart, "absent", adapters_part="users")
OTHERS = Rule(
    others_take_nothing_away,
    "found",
    _without_others,
    "User {user} said {value}, and finds it only as long as no one else is there.",
    adapters_part="users",
)
ERASED = Rule(
    erased_stays_gone,
    "found",
    _without_erasing,
    "User {user} said {value}, and finds it only as long as no one is erased.",
    adapters_part="erasing",
)
STAYS = Rule(
    what_was_stored_stays,
    "found",
    _alone,
    "User {user} said {value}, which is found when said alone, but not after these steps.",
)
AT_ONCE = Rule(
    writes_at_once_all_count,
    "found",
    _one_at_a_time,
    "Messages were ingested at the same time, and one of them was lost.",
)
ANY_TEXT = Rule(
    any_text_works,
    "found",
    _alone,
    "User {user} said {value}, and finds it only if all is short, plain English.",
)
TIMES = Rule(times_are_kept, "dated", adapters_part="times")
BEST = Rule(the_best_is_first, "first", _in_any_place)
RULES = (APART, OTHERS, ERASED, STAYS, AT_ONCE, ANY_TEXT, TIMES, BEST)
