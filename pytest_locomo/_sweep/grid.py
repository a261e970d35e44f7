"""From a sweep's flags to its cells, each of which is one run."""

import re
from argparse import ArgumentError, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Self

from .. import _registry
from .._backend import Backend
from .._errors import SetupError, unknown
from .._run.command import ONE_OF_SEVERAL, OWN_CACHE, SWEEP_CACHE, spell
from .._run.settings import Settings
from .._text import digest, guard_secrets, is_secret, redact, slug

MOST_CELLS = 500
_NAME = re.compile(r"\w[\w.+-]{0,39}")
_PLAIN_PART = re.compile(r"[a-z0-9][a-z0-9_.-]{0,29}")
_LONGEST_RUN_NAME = 95  # Of the 100 that a run may have, to leave room for the repeat's number.
_NO_CACHE = ("--locomo-no-cache", "no:cacheprovider")
_REFUSED = {
    "--locomo-run": "The sweep names its runs",
    "--locomo-answers": "A sweep runs backends, and locomo compare ranks result files",
    "--locomo-ingest-only": "A sweep ends with scores",
    "--locomo-conformance": "A sweep ends with scores",
    "--locomo-explore": "A sweep ends with scores",
}


@dataclass(frozen=True)
class Cell:
    backend: str
    options: Mapping[str, str]
    model: str | None
    top_k: str | None
    repeat: int = 1
    system: str = ""
    """Its name in the table, which its repeats share."""
    max_context: str | None = None

    @property
    def flags(self) -> list[str]:
        given = [("backend", self.backend), ("model", self.model), ("top-k", self.top_k)]
        given.append(("max-context", self.max_context))
        given += [("option", f"{key}={value}") for key, value in self.options.items()]
        return [f"--locomo-{flag}={value}" for flag, value in given if value is not None]

    def ingests_as(self, other: Self, options: Collection[str] | None, uses_model: bool) -> bool:
        """Whether both would store the same. ``options`` shape what is stored, or all if None."""
        keys = self.options if options is None else options
        return (
            (self.backend, self.repeat) == (other.backend, other.repeat)
            and (self.model == other.model or not uses_model)
            and all(self.options.get(key) == other.options.get(key) for key in keys)
        )

    def run_name(self, sweep: str) -> str:
        """It depends only on the cell's settings, so a grid can grow and still resume."""
        options = [f"{k}-{redact(v)}" for k, v in sorted(self.options.items()) if not is_secret(k)]
        sizes = [self.top_k and f"k{self.top_k}", self.max_context and f"c{self.max_context}"]
        parts = filter(None, [self.backend, self.model, *sizes, *options])
        name = ".".join([sweep, *map(_name_part, parts)])
        if len(name) > _LONGEST_RUN_NAME:
            name = f"{name[: _LONGEST_RUN_NAME - 9]}-{digest(name)[:8]}"
        return name if self.repeat == 1 else f"{name}.r{self.repeat}"


@dataclass(frozen=True)
class Grid:
    name: str
    command: str
    """The command that gives this grid."""
    cells: list[Cell]
    repeats: int
    report_dir: Path
    shared_flags: list[str]
    """The flags that every cell is given."""
    backends: Mapping[str, type[Backend] | None]
    """None for a backend that cannot be loaded here, such as one from conftest.py."""

    @classmethod
    def parse(cls, name: str, flags: Sequence[str], repeats: int, report_dir: Path) -> Self:
        if not _NAME.fullmatch(name):
            raise SetupError(
                f"The sweep's name {name!r} becomes a folder's. "
                "Use up to 40 letters, digits and . _ + -, starting with a letter or digit."
            )
        try:
            given, shared = _parser(repeats, report_dir).parse_known_args(flags)
        except ArgumentError as error:
            raise SetupError(f"{error}.") from None
        if not given.backend:
            raise SetupError("A sweep needs --locomo-backend=NAME, once for each system.")
        values = (*given.backend, *(given.top_k or ()), *(given.max_context or ()))
        if listed := [value for value in values if "," in value]:
            raise SetupError(f"{listed[0]} is a list. Repeat the flag, once for each value.")
        if given.repeats < 1:
            raise SetupError(f"--repeats={given.repeats} runs nothing. Give 1 or more.")
        shared = [argument for argument in shared if argument != "--"]
        _check_shared(shared)
        backends = {backend: _load(backend) for backend in given.backend}
        options = _options_by_backend(_option_values(given.option), backends)
        systems = list(islice(_systems(options, given), MOST_CELLS + 1))
        if len(systems) * given.repeats > MOST_CELLS:
            raise SetupError(f"A sweep has at most {MOST_CELLS} runs. Split this one.")
        # Repeats come last, so that a sweep that is stopped early has run every system.
        cells = [replace(cell, repeat=n + 1) for n in range(given.repeats) for cell in systems]
        early = [] if repeats == 1 else [f"--repeats={repeats}"]
        if report_dir != Path("reports"):
            early.append(f"--report-dir={report_dir}")
        command, folder = spell(["locomo", "sweep", name, *early, *flags]), given.report_dir
        return cls(name, command, cells, given.repeats, folder.expanduser(), shared, backends)

    @property
    def folder(self) -> Path:
        return self.report_dir / self.name

    def run_folder(self, cell: Cell) -> Path:
        return self.report_dir / cell.run_name(self.name)

    def has(self, flag: str) -> bool:
        return any(given.partition("=")[0] == flag for given in self.shared_flags)

    def variables(self, cell: Cell) -> dict[str, str]:
        """What a cell's run finds in its environment."""
        # A locomo_backend fixture would replace every backend, and rank one system as several.
        is_chosen = len(self.backends) > 1 and self.backends[cell.backend]
        cache = {SWEEP_CACHE: str(self.folder.absolute() / f"cache-{cell.repeat}")}
        return cache | ({ONE_OF_SEVERAL: "1"} if is_chosen else {})

    def arguments(self, cell: Cell, caches: Path | None = None) -> list[str]:
        """pytest's arguments, without any reuse. Each repeat's cache goes under ``caches``."""
        own = [f"--locomo-run={cell.run_name(self.name)}", f"--locomo-report-dir={self.report_dir}"]
        arguments = [*cell.flags, *own, *self.shared_flags]
        if self.repeats > 1 and not any(flag.endswith(_NO_CACHE) for flag in self.shared_flags):
            # Each repeat has a cache of its own, or it would replay the first. With none at all,
            # an interrupted ingestion would be paid for twice. This comes last, so that it holds.
            folder = (caches or self.folder).absolute() / f"cache-{cell.repeat}"
            arguments.append(f"{OWN_CACHE}{folder}")
        return arguments


def _parser(repeats: int, report_dir: Path) -> ArgumentParser:
    parser = ArgumentParser("locomo sweep NAME", allow_abbrev=False, exit_on_error=False)
    for axis in ("backend", "model", "top-k", "max-context", "option"):
        parser.add_argument(f"--locomo-{axis}", dest=axis.replace("-", "_"), action="append")
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--report-dir", "--locomo-report-dir", type=Path, default=report_dir)
    return parser


def _check_shared(arguments: Sequence[str]) -> None:
    flags = Counter(argument.partition("=")[0] for argument in arguments)
    for flag, reason in _REFUSED.items():
        if flag in flags:
            raise SetupError(f"{reason}. Leave out {flag}.")
    for name, field in Settings.model_fields.items():
        flag = f"--locomo-{(field.alias or name).replace('_', '-')}"
        if flags[flag] > 1 and not isinstance(field.default, list | bool):
            raise SetupError(
                f"{flag} is given twice, and only the last would count. A sweep varies the "
                "backend, the model, the top k, the context and options. Give it once."
            )


def _load(name: str) -> type[Backend] | None:
    try:
        return _registry.find(name, [Path.cwd()])
    except SetupError:
        return None  # Its cells fail with the reason, unless conftest.py supplies it.


def _option_values(pairs: Sequence[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs or ():
        guard_secrets(option := _registry.parse_options([pair]))
        [(key, value)] = option.items()
        if value not in values.setdefault(key, []):
            values[key].append(value)
    for key, choices in values.items():
        if len({None if is_secret(key) else redact(value) for value in choices}) < len(choices):
            raise SetupError(f"The values of {key} differ only in a secret. Give one of them.")
    return values


def _options_by_backend(
    values: Mapping[str, list[str]], backends: Mapping[str, type[Backend] | None]
) -> dict[str, dict[str, list[str]]]:
    """An option goes to the backends that name it or, if none does, to those that may take any."""
    named = {name: _registry.named_options(kind) if kind else {} for name, kind in backends.items()}
    open_ended = [
        name for name, kind in backends.items() if not kind or _registry.takes_any_option(kind)
    ]
    options: dict[str, dict[str, list[str]]] = {name: {} for name in backends}
    for key, choices in values.items():
        if not (takers := [name for name in backends if key in named[name]] or open_ended):
            raise unknown("option", key, set().union(*named.values()))
        for name in takers:
            options[name][key] = choices
    return options


def _systems(options: Mapping[str, Mapping[str, list[str]]], given: Namespace) -> Iterator[Cell]:
    models, top_ks = dict.fromkeys(given.model or [None]), dict.fromkeys(given.top_k or [None])
    contexts = dict.fromkeys(given.max_context or [None])
    for backend, own in options.items():
        for values in product(*own.values()):
            chosen = dict(zip(own, values, strict=True))
            varied = [f"{key}={redact(chosen[key])}" for key in own if len(own[key]) > 1]
            for model, top_k, context in product(models, top_ks, contexts):
                words = [backend, *varied, model if len(models) > 1 else None]
                words.append(f"k={top_k}" if len(top_ks) > 1 else None)
                words.append(f"context={context}" if len(contexts) > 1 else None)
                system = " ".join(filter(None, words))
                yield Cell(backend, chosen, model, top_k, system=system, max_context=context)


def _name_part(text: str) -> str:
    """Two texts never get the same part, even on a disk that ignores letter case."""
    return text if _PLAIN_PART.fullmatch(text) else f"{slug(text)[:24]}-{digest(text)[:6]}"
