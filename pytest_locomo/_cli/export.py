import sys
from argparse import Namespace

from .._errors import SetupError
from .._files import write_text
from .._render.exports import FORMATS
from .._text import printable
from .sources import load_report


def run(arguments: Namespace) -> None:
    report, output = load_report(arguments.source, arguments), arguments.output
    implied = {".csv": "csv", ".json": "mem0"}.get(output.suffix.lower()) if output else "mem0"
    if not (form := arguments.format or implied):
        raise SetupError(f"{output} does not show its format. Give --format mem0, csv or baseline.")
    text = FORMATS[form](report)
    if report.subset:
        print(f"Note: this run is a subset ({report.subset}).", file=sys.stderr)
    for flaw in report.flaws:
        print(printable(str(flaw)), file=sys.stderr)
    if output:
        write_text(output, text)
    else:
        sys.stdout.buffer.write(text.encode())
