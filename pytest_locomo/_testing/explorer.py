"""Plays one rule's histories against a backend, and turns the first real failure into a test.

A miss is not yet a bug: the search may be weak, or a model may have slipped. So it counts only if
it comes again on a fresh backend, and if the rule's control passes.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp

from .._errors import RunStopped, StepFailed
from .._text import brief, spelt
from .driver import OwnDriver
from .rules import APART, AT_ONCE, BEST, ERASED, STAYS, Rule
from .shrinking import shrink
from .steps import Check, Erase, History, Say, SayMany, Search, Step, Together, one_by_one, passes
from .users import Memories, Users, days_in
from .writer import CHATTER, Abilities, Writer

HISTORIES = 10
_REPLAYS, _REPLAYS_OF_A_RACE = 3, 10
_SECONDS_FOR_A_LATE_INDEX = 5


class Untested(Exception):
    """The rule neither passed nor failed. The message says why."""


class Inconclusive(Untested):
    """The rule applies, but too little was found to tell whether it holds."""


@dataclass(frozen=True)
class Finding:
    sentence: str
    steps: History


@dataclass(frozen=True)
class _Suspect:
    """A history that failed once: at a check, or else with an error of the backend."""

    steps: History
    check: Check | None = None
    error: str = ""


def histories(rule: Rule, seed: int, count: int, abilities: Abilities) -> Iterator[Writer]:
    for number in range(count):
        rule.outline(writer := Writer(f"{seed} {rule.name}", number, abilities))
        yield writer


class Explorer:
    def __init__(self, driver: OwnDriver, rule: Rule, tell: Callable[[str], None]) -> None:
        """``tell`` hears what it is about to do."""
        self._driver, self._rule, self._tell = driver, rule, tell
        profile = driver.profile
        restarts = profile.persistent and driver.can_restart
        self._can = Abilities(restarts, profile.forgets, profile.answers_itself, driver.top_k)
        self.gaps: list[str] = []
        """The parts of the rule that could not be tested, each with the reason."""
        self._tested: set[int] = set()
        """The histories that kept the rule, and in which a search did find a fact."""

    def run(self) -> Finding | None:
        if reason := self._why_it_does_not_apply():
            raise Untested(reason)
        try:
            return self._learn_to_ask() or self._explore()
        finally:
            self.gaps += self._gaps()
            self._driver.end_second_process()

    def _gaps(self) -> Iterator[str]:
        driver, is_race = self._driver, self._rule is AT_ONCE
        if not driver.profile.persistent:
            yield "restarts and a second process: the backend is not persistent"
        elif not driver.can_restart:
            yield "restarts and a second process: they need --locomo-backend=module:Class"
        elif is_race and driver.refuses_second_process:
            yield "a second process: the backend did not start in one"
        if (driver.settings.limit or HISTORIES) < HISTORIES:
            yield f"bulk and some kinds of id and text: they need --locomo-limit={HISTORIES}"
        if is_race and not driver.profile.incremental:
            yield "one user's writes at once: the backend is not incremental"

    def _why_it_does_not_apply(self) -> str | None:
        rule, profile = self._rule, self._driver.profile
        if rule.adapters_part in self._driver.backend._adapter_keeps:
            return "the adapter sees to this, and not the system behind it"
        if rule is ERASED and not profile.forgets:
            return "the backend has no forget"
        if rule is AT_ONCE and (profile.concurrency or 1) == 1:
            return "the backend claims no concurrency"
        if rule is BEST and (profile.answers_itself or not profile.selective):
            return "the backend does not rank memories"
        return None

    def _learn_to_ask(self) -> Finding | None:
        """Find out whether it takes a question or a keyword. If neither, that may be a bug."""
        plain = []
        for by_keyword in False, True:
            self._can = replace(self._can, by_keyword=by_keyword)
            writer = Writer(self._rule.name, int(by_keyword), self._can)
            plain.append(writer.alone(writer.fact("goldfish").value))
            with Users(self._driver) as users:
                if passes(plain[-1], users):
                    return None
        for say, search in plain if self._rule is STAYS else ():
            chatter = SayMany("ana", CHATTER, 3)
            with Users(self._driver) as users:
                if passes((say, search), users):
                    continue
                time.sleep(_SECONDS_FOR_A_LATE_INDEX)
                if passes([search], users):
                    return Finding(
                        "A fact was found only a while after its ingestion.", (say, search)
                    )
            with Users(self._driver) as users:
                if passes((chatter, say, replace(chatter, start=3), search), users):
                    return Finding("A fact was found only among other messages.", (say, search))
        raise Inconclusive("even one plain fact, said alone, was not found")

    def _explore(self) -> Finding | None:
        settings = self._driver.settings
        count = settings.limit or HISTORIES
        for writer in histories(self._rule, settings.seed, count, self._can):
            self._tell(f"history {writer.number + 1} of {count}")
            if (suspects := self._watch(writer)) and self._rule is not AT_ONCE:
                self._start_afresh()  # What earlier histories left may have changed how it fails.
                suspects |= self._watch(writer)
            for suspect in suspects.values():
                if self._is_real(suspect, writer):
                    return self._shrunk(suspect)
        if (tested := len(self._tested)) < count / 2:
            raise Inconclusive(f"the controls worked in only {tested} of {count} histories")
        return None

    def _watch(self, writer: Writer) -> dict[str, _Suspect]:
        """Play a history, and return its first failure of each kind that could break the rule."""
        played: list[Step] = []
        suspects: dict[str, _Suspect] = {}
        has_found = False
        try:
            with Users(self._driver) as users:
                for step in writer.steps:
                    played.append(replace(step, check=None) if isinstance(step, Search) else step)
                    if not isinstance(step, Search):
                        step.play(users)
                        continue
                    found = step.play(users)
                    for check in _checks_of(step, found, played, writer):
                        if check.holds(found):
                            has_found = True
                        elif check.kind in ("absent", self._rule.check):
                            steps = (*played[:-1], replace(step, check=check))
                            if self._rule is AT_ONCE and check.kind == "found":
                                steps = tuple(writer.steps)  # Next time it may lose another fact.
                            suspects.setdefault(check.kind, _Suspect(steps, check))
        except StepFailed as error:
            suspects["error"] = _Suspect(tuple(played), error=brief(str(error), 200))
        if has_found and suspects.keys() <= {"absent"}:  # A leak spoils no control.
            self._tested.add(writer.number)
        return suspects

    def _is_real(self, suspect: _Suspect, writer: Writer) -> bool:
        if not suspect.check:
            return True  # An error is never forgiven.
        self._tell("replaying a failure")
        if suspect.check.kind == "absent":
            # Chance can lose a fact, but cannot invent a value. So any rule reports a leak that it
            # sees, unless it is so plain that the rule about leaks finds it too.
            plain = _plainest_leak(suspect.steps, suspect.check.value, writer)
            return self._rule is APART or not all(self._replays(suspect, plain))
        if control := self._rule.control:
            steps = control(suspect.steps, suspect.check, writer)
            if any(self._replays(suspect, steps)):
                return False
        replays = self._replays(suspect, suspect.steps)
        return sum(replays) >= 2 if self._rule is AT_ONCE else all(replays)

    def _shrunk(self, suspect: _Suspect) -> Finding:
        self._tell("shrinking a failure")
        steps, remark, is_race = suspect.steps, "", self._rule is AT_ONCE

        def fails_every_time(shorter: History) -> bool:
            if is_race and suspect.check in _checks(steps) and not _checks_every_write(shorter):
                return False
            return all(islice(self._replays(suspect, shorter), 6 if is_race else 2))

        with suppress(RunStopped):  # What was found before the budget ran out still stands.
            steps = _fair(shrink(steps, fails_every_time))
            shown = list(self._replays(suspect, steps))
            if is_race or not all(shown):
                remark = f" It showed in {sum(shown)} of {len(shown)} replays."
            self._start_afresh()
        return Finding(_sentence(replace(suspect, steps=steps), self._rule) + remark, steps)

    def _replays(self, suspect: _Suspect, steps: History) -> Iterator[bool]:
        """Whether these steps fail in the suspect's way, for one replay after another."""
        steps, is_race = _fair(steps), self._rule is AT_ONCE
        for _ in range(_REPLAYS_OF_A_RACE if is_race else _REPLAYS):
            if suspect.check and not _checks(steps):
                yield False
                continue
            if not is_race:  # There, each of many replays would have to start a second process.
                self._start_afresh()
            try:
                with Users(self._driver) as users:
                    failed = not passes(steps, users) and not suspect.error
            except StepFailed:
                failed = bool(suspect.error)
            yield failed

    def _start_afresh(self) -> None:
        """As the printed test will start, without whatever earlier histories have left behind."""
        driver = self._driver
        if driver.can_restart:
            driver.tidy_up(driver.namespaces)
            driver.restart(Path(mkdtemp(dir=driver.directory.parent)))


def _checks_of(
    search: Search, found: Memories, played: Sequence[Step], writer: Writer
) -> Iterator[Check]:
    """Every search is checked for values that are not the user's, and then for its own."""
    for value in writer.plain:
        if value in found and _is_fair(played, search.user, stranger := Check("absent", value)):
            yield stranger
    check = search.check
    # A day can only be wrong where the fact comes back with one.
    if check and (check.kind != "dated" or (check.value in found and days_in(found))):
        yield check


def _plainest_leak(steps: History, value: str, writer: Writer) -> History:
    """One user says the value, and the last one to search asks for it."""
    search, fact = steps[-1], writer.plain[value]
    assert isinstance(search, Search)
    asking = Search(search.user, writer.query(fact), Check("absent", value))
    return Say(_sayers(steps, value)[0], fact.text), asking


def _sayers(steps: History, value: str) -> list[str]:
    return [say.user for say in one_by_one(steps) if isinstance(say, Say) and value in say.text]


def _is_fair(before: Sequence[Step], user: str, check: Check) -> bool:
    """Whether a sound memory must pass this check after these steps."""
    anyones, own = [], []
    for step in one_by_one(before):
        if isinstance(step, Say) and check.value in step.text:
            anyones.append(step)
            if step.user == user:
                own.append(step)
        elif step == Erase(user):
            own.clear()
    if check.kind == "absent":
        return bool(anyones) and not own
    return any(check.day in (None, say.on and say.on.date()) for say in own)


def _fair(steps: History) -> History:
    """Without the checks that no longer apply, as when shrinking has deleted their message."""
    return tuple(
        step
        for place, step in enumerate(steps)
        if not (isinstance(step, Search) and step.check)
        or _is_fair(steps[:place], step.user, step.check)
    )


def _checks(steps: History) -> list[Check]:
    return [step.check for step in steps if isinstance(step, Search) and step.check]


def _checks_every_write(steps: History) -> bool:
    """A race may lose any of its writes, so its test must look for them all."""
    says = (say for step in steps if isinstance(step, Together) for say in step.says)
    return all(any(check.value in say.text for check in _checks(steps)) for say in says)


def _sentence(suspect: _Suspect, rule: Rule) -> str:
    if suspect.error:
        return f"The backend failed: {suspect.error}."
    search = [step for step in suspect.steps if isinstance(step, Search) and step.check][-1]
    assert search.check
    user, value, day = search.user, search.check.value, search.check.day
    sayers = _sayers(suspect.steps, value)
    match search.check.kind:
        case "absent" if user in sayers:
            return f"User {user} was erased, and a search still returned {value}."
        case "absent":
            return f"User {user} searched, and got {value}, which only {sayers[0]} had said."
        case "first":
            return f"User {user} asked for {value}, and the first memory did not hold it."
        case "dated" if day:
            return f"User {user} said {value} on {spelt(day)}, and its memory has another day."
    return rule.loss.format(user=user, value=value)
