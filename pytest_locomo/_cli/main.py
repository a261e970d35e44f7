"""The ``locomo`` command's arguments and exit status. A command's code loads only if it runs."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from .._errors import RunStopped, SetupError, StepFailed
from .._files import load_environment
from .._text import printable, redact

_USAGE_ERROR = 4  # As pytest's.
_HANDLERS = {"score": "show:score", "export": "show:export"}
"""Any other command is the function ``run`` in the module of its name."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        self.print_usage(sys.stderr)
        raise SetupError(message)

    def option(self, name: str, help: str, **keywords: object) -> None:
        self.add_argument(f"--{name}", help=help, **keywords)  # type: ignore[arg-type]

    def formats(self, choices: list[str], help: str) -> None:
        self.add_argument("--format", choices=choices, type=str.lower, help=help)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser().parse_args(argv)
        load_environment([Path.cwd()])
        handler = _HANDLERS.get(arguments.command, f"{arguments.command}:run")
        run = resolve_name(f"{__package__}.{handler}")
        return run(arguments) or 0  # Most commands return no status: they raise or succeed.
    except (SetupError, StepFailed, RunStopped) as error:
        print(f"ERROR: {printable(redact(str(error)))}", file=sys.stderr)
        return _USAGE_ERROR if isinstance(error, SetupError) else 1
    except KeyboardInterrupt:
        return 2
    except BrokenPipeError:
        sys.stdout = io.StringIO()  # The reader has left, as head does. Nothing more is flushed.
        return 0


def _parser() -> _Parser:
    parser = _Parser(prog="locomo", description="Work on benchmark runs and result files.")
    parser.add_argument("--version", action="version", version=version("pytest-locomo"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str, *shared: Callable[[_Parser], None]) -> _Parser:
        subparser = commands.add_parser(name, help=help, description=help)
        for add in shared:
            add(subparser)
        return subparser

    score = command("score", "Print the table for a result file.", _runs, _files, _json)
    score.add_argument("sources", metavar="FILE", nargs="+", help="Several are one result.")
    score.option("errata", "Also score without these disputed questions.", type=Path)

    compare = command("compare", "Compare runs or result files.", _runs, _files, _json)
    compare.add_argument(
        "sources", metavar="RUN", nargs="+", help="Runs, sweeps, baselines or results."
    )
    compare.option(
        "metric",
        "What to compare. Repeatable. Default: judge, and offline recall and coverage first.",
        action="append",
        default=[],
        metavar="NAME",
    )
    compare.formats(["markdown", "latex", "csv"], "Print the table in a form to publish.")
    compare.add_argument("--html", type=Path, help="The page. Default: in the report folder.")

    sweep = command("sweep", "Run pytest for each backend, model, top k and option given.", _runs)
    sweep.add_argument("name", metavar="NAME")
    sweep.add_argument(
        "--repeats",
        type=int,
        default=1,
        metavar="N",
        help="Run each N times, asking models afresh.",
    )
    sweep.add_argument("flags", metavar="FLAGS", nargs=argparse.REMAINDER, help="pytest's own.")

    command("list", "List runs and sweeps, with their dates and scores.", _runs, _json)

    history = command(
        "history", "Print scores by commit, and plot them on a page.", _runs, _files, _json
    )
    history.add_argument(
        "sources",
        metavar="RUN|FILE",
        nargs="*",
        help="Default: every run. A baseline file's history is read from git.",
    )
    history.add_argument("--html", type=Path, help="The page. Default: in the report folder.")

    show = command("show", "Print a run's status, failures or one question.", _runs, _files, _json)
    show.add_argument("source", metavar="RUN")
    show.add_argument("question", nargs="?", help="A question's id, or its test's.")
    show.add_argument("--failures", action="store_true", help="List wrong answers and errors.")
    for name, example in (("category", "temporal"), ("cause", '"not stored"')):
        help = f"Only the failures of this {name}, such as {example}. Repeatable."
        show.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=help)
    amount = show.add_mutually_exclusive_group()
    amount.add_argument("--limit", type=int, metavar="N", help="Default: a screenful.")
    amount.add_argument("--all", action="store_true", help="List every failure, uncut.")

    export = command("export", "Write a run in another format.", _runs, _files)
    export.add_argument("source", metavar="RUN")
    export.formats(
        ["mem0", "csv", "baseline"], "Default: csv for an output that ends so, else mem0."
    )
    export.add_argument("-o", "--output", type=Path, help="Default: standard output.")

    shrink = command("shrink", "Write the smallest test that fails as a question did.", _backend)
    shrink.add_argument("question", metavar="QUESTION", help="A question's id, or its test's.")
    shrink.add_argument("-o", "--output", type=Path, help="Default: standard output.")

    command("clean", "Remove a run's memories from its backend.", _backend)

    audit = command("audit", "Measure a judge against a labelled file.", _files, _json)
    audit.add_argument("source", metavar="FILE", type=Path)
    audit.add_argument("--all-wrong", action="store_true", help="Label every answer wrong.")
    audit.add_argument("--all", action="store_true", help="List every disagreement.")
    audit.option("judge", "lenient (default), strict or lexical.")
    audit.option("judge-model", "Default: as in a run.")
    audit.option("judge-param", "KEY=VALUE for each request.", action="append", default=[])
    audit.option("judge-prompt", "A prompt of your own.", type=Path)
    audit.option("judge-repeats", "Take a majority of this many.", type=int, default=1)
    audit.option("limit", "Judge a stratified sample of this size.", type=int)
    audit.option("concurrency", "Verdicts in flight. Default: 32.", type=int, default=32)

    command("backends", "List the installed backends, their needs and their options.")
    return parser


def _runs(parser: _Parser) -> None:
    parser.option("report-dir", "Default: reports.", type=Path, default=Path("reports"))


def _backend(parser: _Parser) -> None:
    """For a command that starts a run's backend again."""
    _runs(parser)
    parser.add_argument("run", metavar="RUN")
    parser.option("backend", "module:Class, for a run whose backend came from conftest.py.")
    parser.option(
        "option", "A secret option, which runs do not store.", action="append", default=[]
    )


def _files(parser: _Parser) -> None:
    parser.option("dataset", "What a result file's questions are from. Default: LoCoMo.")
    parser.option("questions", "The questions for chat logs.", type=Path)
    for role in ("question", "answer", "verdict"):
        parser.option(f"{role}-field", f"The field of a result file that holds the {role}.")


def _json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON.")
