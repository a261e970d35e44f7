import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import _registry
from .._errors import SetupError
from .._provenance import differences
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._run.store import BACKEND_FOLDER, FILE_NAME, Store
from .._run.stored import Ingestion
from .._text import counted, guard_secrets, printable
from .sources import run_folder


def run(arguments: Namespace) -> int:
    with Store(run_folder(arguments.run, arguments).resolve()) as store:
        name = store.folder.name
        own = [ingestion for ingestion in store.ingestions() if ingestion.owner == store.facts.id]
        reusers = _reusers(store.folder, {ingestion.namespace for ingestion in own})
        for folder in reusers:
            print(
                f"Warning: the run {printable(folder.name)} reuses these memories. "
                "If it searches again, it will have to ingest them again."
            )
        if (
            reusers
            and sys.stdin.isatty()
            and input("Remove them? [y/N] ").lower() not in ("y", "yes")
        ):
            return 1
        if own:
            _forget(store, own, reusers, arguments)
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
    store: Store, own: Sequence[Ingestion], reusers: Sequence[Path], arguments: Namespace
) -> None:
    stored = store.facts.arguments
    assert stored  # They are stored before any ingestion is.
    options = stored.options | _registry.parse_options(arguments.option)
    guard_secrets(options)
    if not (name := arguments.backend or (stored.named and stored.backend)):
        raise SetupError("This run's backend came from a fixture. Give --backend module:Class.")
    with Standalone(store.folder / BACKEND_FOLDER, Settings(model=stored.model)) as system:
        details = store.facts.provenance.backend_details or {}
        profile = system.start_named(name, options, [Path.cwd()])
        # MEM0_API_KEY, say, may have been set since.
        if moved := differences(details, profile.details, ("mode", "address")):
            raise SetupError(
                f"The run and this environment differ in {'; '.join(moved)}. Set it as it was."
            )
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
