import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import _registry
from .._backend import Backend
from .._errors import SetupError, StepFailed
from .._provenance import changes
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._run.store import BACKEND_FOLDER, FILE_NAME, Store
from .._run.stored import Ingestion
from .._sweep.record import SweepRecord
from .._text import brief, counted, guard_secrets, printable
from .sources import run_folder


def run(arguments: Namespace) -> int:
    folder = run_folder(arguments.run, arguments).resolve()
    if not (sweep := SweepRecord.read(folder)):
        return _clean(folder, arguments)
    cells = [folder.parent / cell.run for cell in sweep.cells]
    status = 0
    for cell in (cell for cell in cells if (cell / FILE_NAME).is_file()):
        try:
            status |= _clean(cell, arguments, sweep=cells)
        except (SetupError, StepFailed) as error:
            status = 1
            print(f"FAILED: {printable(cell.name)}: {brief(str(error))}")
    return status


def _clean(folder: Path, arguments: Namespace, sweep: Sequence[Path] = ()) -> int:
    """``sweep`` holds the runs that are cleaned along with this one."""
    with Store(folder) as store:
        name, options = folder.name, _registry.parse_options(arguments.option)
        if sweep:
            taken = store.facts.provenance.backend_options or {}
            options = {key: value for key, value in options.items() if key in taken}
        own = [ingestion for ingestion in store.ingestions() if ingestion.owner == store.facts.id]
        reusers = _reusers(folder, {ingestion.namespace for ingestion in own})
        losers = [other for other in reusers if other not in sweep]
        for other in losers:
            print(
                f"Warning: the run {printable(other.name)} reuses these memories. "
                "If it searches again, it will have to ingest them again."
            )
        can_ask = losers and sys.stdin.isatty()
        if can_ask and input("Remove them? [y/N] ").lower() not in ("y", "yes"):
            return 1
        if own and not _forget(store, own, reusers, arguments.backend, options):
            namespaces = " ".join(ingestion.namespace for ingestion in own)
            print(f"This backend cannot forget. These stay on its server: {printable(namespaces)}")
            return 0
        shutil.rmtree(store.folder / BACKEND_FOLDER, ignore_errors=True)
    print(f"Removed {counted(len(own), 'namespace')} of {printable(name)}. Its reports stay.")
    return 0


def _reusers(folder: Path, namespaces: set[str]) -> list[Path]:
    found = []
    for other in sorted(path.parent for path in folder.parent.glob(f"*/{FILE_NAME}")):
        if other != folder:
            try:
                with Store(other) as store:
                    if any(ingestion.namespace in namespaces for ingestion in store.ingestions()):
                        found.append(other)
            except SetupError as error:
                print(f"Warning: cannot tell if another run reuses them. {printable(str(error))}")
    return found


def _forget(
    store: Store,
    own: Sequence[Ingestion],
    reusers: Sequence[Path],
    backend: str | None,
    given_options: dict[str, str],
) -> bool:
    """False if the backend is a built-in whose system has no way to forget."""
    stored = store.facts.arguments
    assert stored  # They are stored before any ingestion is.
    options = stored.options | given_options
    guard_secrets(options)
    if not (name := backend or (stored.named and stored.backend)):
        raise SetupError("This run's backend came from a fixture. Give --backend module:Class.")
    kind = _registry.find(name, [Path.cwd()])
    if _registry.is_built_in(kind) and kind.forget is Backend.forget and kind.persistent:
        return False  # Without starting it, since its server may be down by now.
    with Standalone(store.folder / BACKEND_FOLDER, Settings(model=stored.model)) as system:
        details = store.facts.provenance.backend_details or {}
        profile = system.start_named(name, options, [Path.cwd()])
        # MEM0_API_KEY, say, may have been set since.
        if moved := "; ".join(map(str, changes(details, profile.details, ("mode", "address")))):
            raise SetupError(f"The run and this environment differ in {moved}. Set it as it was.")
        if not profile.forgets and any(ingestion.state == "lasting" for ingestion in own):
            namespaces = " ".join(ingestion.namespace for ingestion in own)
            raise SetupError(f"{name} has no forget. Add one, or remove by hand: {namespaces}")
        for ingestion in own:
            # Unusable from here on, even if forgetting fails halfway.
            store.set_ingestion(replace(ingestion, state="dropped"))
            for folder in reusers:
                with Store(folder) as other:
                    other.remove_ingestion(ingestion.namespace)
            bounded(system.host.forget(ingestion.namespace))
            store.remove_ingestion(ingestion.namespace)
    return True
