from argparse import Namespace
from pathlib import Path

from .._render import terminal
from .output import print_result
from .sources import load_report, score_files


def run(arguments: Namespace) -> None:
    if len(arguments.sources) == 1:
        report = load_report(arguments.sources[0], arguments)
    else:
        report = score_files(list(map(Path, arguments.sources)), arguments)
    print_result(arguments, report, *terminal.summary(report))
