"""The command that started a run, and those that follow from it. None holds a secret."""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence

from .._text import HIDDEN, is_secret, redact

IN_SWEEP = "_LOCOMO_IN_SWEEP"
"""Set in the environment of a sweep's runs, where a wrong answer is no failure. Its value is the
file descriptor that progress goes to."""
ONE_OF_SEVERAL = "_LOCOMO_ONE_OF_SEVERAL"
"""Set there too if the run must be of the backend that it names, since the sweep has others."""
SWEEP_CACHE = "_LOCOMO_SWEEP_CACHE"
"""Set there too: the folder where its runs share the replies of models with no list price."""
OWN_CACHE = "--override-ini=cache_dir="
BUDGETS = ("--locomo-token-budget", "--locomo-cost-budget")
_STOPPING = (*BUDGETS, "--locomo-ingest-only", "-x", "--exitfirst", "--maxfail")
_NARROWING = ("--locomo-limit", "-k", "-m", "--deselect", "--lf", "--last-failed")
_BASELINE = ("--locomo-baseline", "--locomo-max-drop", "--locomo-metric")
_SWITCHES = ("--locomo-ingest-only", "-x", "--exitfirst", "--lf", "--last-failed")


class Commands:
    def __init__(self, arguments: Sequence[str], run: str, overrides: Sequence[str] = ()) -> None:
        """``overrides`` undo what an ini file sets to stop the run."""
        going_on = list(_without(arguments, ("--locomo-run", *_STOPPING)))
        whole = (a for a in _without(going_on, _NARROWING) if not a.startswith("locomo::"))
        ending = [*overrides, f"--locomo-run={run}"]
        self.typed = spell(["pytest", *map(_portable, arguments)])
        self.finish = spell(["pytest", *going_on, *ending])
        """The command that resumes the run: as typed, without a budget or other early stop."""
        self.whole = spell(["pytest", *map(_portable, whole), *ending])
        """As ``finish``, and without the flags that select only some of the questions."""
        self._going_on = list(map(_without_secret, [*going_on, *overrides]))

    def changed(self, flags: Sequence[str], dropped: Collection[str] = ()) -> str:
        """As ``finish``, with these ``--name=value`` flags in place of any of the same names."""
        names = [flag.partition("=")[0] for flag in flags]
        return spell(["pytest", *_without(self._going_on, [*names, *dropped]), *flags])

    def new_baseline(self, flags: Sequence[str]) -> str:
        run = self.changed([*flags, "--locomo-run=new-baseline"], _BASELINE)
        export = "locomo export new-baseline --format baseline -o locomo-baseline.json"
        return f"{run} --locomo-fail-under=0 && {export}"


def spell(words: Iterable[str]) -> str:
    """One command line, quoted for this system's shell and with secrets hidden."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([_without_secret(word) for word in words])


def _portable(argument: str) -> str:
    """A sweep gives each repeat an empty cache, by a local path. Elsewhere, no cache does that."""
    is_repeats = IN_SWEEP in os.environ and argument.startswith(OWN_CACHE)
    return "--locomo-no-cache" if is_repeats else argument


def _without(arguments: Iterable[str], flags: Collection[str]) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        # In "-xq" the letters are flags of their own, where in "-ktemporal" they are a value.
        if flag not in flags or (flag in _SWITCHES and argument != flag):
            yield argument
        elif argument == flag and flag not in _SWITCHES:
            next(remaining, None)


def _without_secret(argument: str) -> str:
    pair = argument.partition("=")[2] if argument.startswith("--") else argument
    name, equals, value = pair.partition("=")
    return argument.removesuffix(value) + HIDDEN if equals and is_secret(name) else redact(argument)
