"""``locomo shrink`` writes the smallest ``locomo_user`` test that fails as a question did."""

import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from .._benchmarks.registry import load_dataset
from .._errors import SetupError, StepFailed
from .._files import write_text
from .._render.failures import shrinking
from .._run.command import spell
from .._run.settings import Settings
from .._run.store import Store
from .._testing.driver import OwnDriver
from .._testing.failed_question import FailedQuestion
from .._testing.steps import as_test
from .._text import printable, slug
from .clean import backend_of
from .show import find_question
from .sources import load_report, run_folder


def run(arguments: Namespace) -> None:
    if (output := arguments.output) and output.exists():
        raise SetupError(f"{output} exists. Give another name, or remove it.")
    with Store(run_folder(arguments.run, arguments)) as store:
        stored, backend = store.facts.arguments, arguments.backend or backend_of(store)
    report = load_report(arguments.run, arguments)
    entry = find_question(report, arguments.question)
    if not (stored and shrinking(report, entry)):
        raise SetupError(f"The backend did not fail {entry.id}. locomo show lists the failures.")
    questions = Path(stored.questions) if stored.questions else None
    dataset = load_dataset(stored.dataset, [Path.cwd()], questions, stored.seed)
    if dataset.fingerprint != report.settings.dataset_fingerprint:
        raise SetupError(f"The dataset has changed since {report.run}. Make a new run first.")
    options = [*(f"{key}={value}" for key, value in stored.options.items()), *arguments.option]
    settings = Settings(backend=backend, option=options, model=stored.model)
    with (
        TemporaryDirectory(prefix="locomo-", ignore_cleanup_errors=True) as folder,
        closing(OwnDriver(settings, Path(folder, "backend"), [Path.cwd()])) as driver,
    ):
        driver.start()
        found = FailedQuestion(dataset, report, entry, driver).shrunk(_tell)
    if not found:
        raise StepFailed(
            f"{entry.id} does not fail when it is replayed. The backend may have been mended, or "
            "the failure needs what a test lacks, such as the question's time or calls at once."
        )
    test = as_test(slug(entry.id).replace("-", "_"), *found)
    if not output:
        sys.stdout.buffer.write(test.encode())
        return
    write_text(output, test)
    flags = [f"--locomo-backend={backend}", *(f"--locomo-option={pair}" for pair in options)]
    quotes = " It quotes your chats, so read it before you commit it." if dataset.private else ""
    _tell(f"Wrote a test of {len(found[1])} steps.{quotes} To see it fail, run:")
    _tell(spell(["pytest", str(output), *flags]))


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)
