"""``locomo clean`` removes a run's memories from its backend, and checks that they are gone.

A forget succeeds on a store that never held the namespace. So each one is searched before and
after, and stays on the run's record for a later clean.
"""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .. import _registry
from .._backend import Backend
from .._errors import SetupError, StepFailed
from .._files import unwritable
from .._provenance import changes
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._run.store import BACKEND_FOLDER, FILE_NAME, Store
from .._run.stored import Ingestion
from .._sweep.record import SweepRecord
from .._text import brief, counted, guard_secrets, printable
from .._workers.messages import Profile, Query
from .sources import run_folder

_COMMON_WORDS = "what did I and you say about my day, work, home, family or friends"
_QUERY_CHARACTERS = 200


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
        options = _registry.parse_options(arguments.option)
        if sweep:
            taken = store.facts.provenance.backend_options or {}
            options = {key: value for key, value in options.items() if key in taken}
        own = [i for i in store.ingestions() if i.owner == store.facts.id]
        reusers = _reusers(folder, {ingestion.namespace for ingestion in own})
        if not _agrees_to_lose([other for other in reusers if other not in sweep]):
            return 1
        held: list[Ingestion] = []
        unseen: list[Ingestion] = []
        queries = _queries(store)
        if own:
            name = arguments.backend or backend_of(store)
            kind = _registry.find(name, [Path.cwd()])
            if _registry.is_built_in(kind) and kind.forget is Backend.forget and kind.persistent:
                print(f"This backend cannot forget. These stay on its server: {_listed(own)}")
                return 0  # Without starting it, since its server may be down by now.
            held, unseen = _forget(store, own, reusers, name, options, queries)
    if (gone := len(own) - len(held) - len(unseen)) or not own:
        removed = f"{counted(gone, 'namespace')} of {printable(folder.name)}"
        print(f"Removed {removed}. Its folder stays, with the reports and what they quote.")
    if held:
        print(f"The backend still holds {_listed(held)}. Mend its forget, or try again later.")
    if unseen:
        print(
            f"The backend was told to forget {_listed(unseen)}, but no search had found anything "
            "there. If this is another store than the run's, set that one and clean again."
        )
    return 1 if held or any(ingestion.namespace in queries for ingestion in unseen) else 0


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


def _agrees_to_lose(reusers: Sequence[Path]) -> bool:
    for other in reusers:
        print(
            f"Warning: the run {printable(other.name)} reuses these memories. "
            "If it searches again, it will have to ingest them again."
        )
    if reusers and sys.stdin.isatty():
        return input("Remove them? [y/N] ").lower() in ("y", "yes")
    return True


def backend_of(store: Store) -> str:
    stored = store.facts.arguments
    if not (stored and stored.named and stored.backend):
        raise SetupError("This run's backend came from a fixture. Give --backend module:Class.")
    return stored.backend


@contextmanager
def _started(
    store: Store, name: str, given_options: dict[str, str]
) -> Iterator[tuple[Standalone, Profile]]:
    stored = store.facts.arguments
    assert stored  # They are stored before any ingestion is.
    options = stored.options | given_options
    guard_secrets(options)
    with Standalone(store.folder / BACKEND_FOLDER, Settings(model=stored.model)) as system:
        details = store.facts.provenance.backend_details or {}
        profile = system.start_named(name, options, [Path.cwd()])
        # MEM0_API_KEY, say, may have been set since.
        if moved := "; ".join(map(str, changes(details, profile.details, ("mode", "address")))):
            raise SetupError(f"The run and this environment differ in {moved}. Set it as it was.")
        yield system, profile


def _forget(
    store: Store,
    own: Sequence[Ingestion],
    reusers: Sequence[Path],
    name: str,
    options: dict[str, str],
    queries: dict[str, str],
) -> tuple[list[Ingestion], list[Ingestion]]:
    """Return those that the backend still holds, and those that it was never seen to hold."""
    with _started(store, name, options) as (system, profile):
        if not profile.forgets and any(ingestion.state == "lasting" for ingestion in own):
            raise SetupError(f"{name} has no forget. Add one, or remove by hand: {_listed(own)}")
        # Other backends' memories end with the process, or with the run's folder.
        can_check = profile.persistent and profile.forgets and profile.searches
        checked = [i for i in own if can_check and i.state != "forgotten"]
        seen = [i for i in checked if _finds(system, i, queries)]
        for ingestion in own:
            if ingestion.state != "forgotten":  # Unusable, even if forgetting fails halfway.
                store.set_ingestion(replace(ingestion, state="dropped"))
            for folder in reusers:
                with Store(folder) as other:
                    other.remove_ingestion(ingestion.namespace)
            bounded(system.host.forget(ingestion.namespace))
    unseen, held = [i for i in checked if i not in seen], []
    # The files may tell a second clean where in the right store to look.
    if not any(ingestion.namespace in queries for ingestion in unseen):
        _remove(store.folder / BACKEND_FOLDER)
    if seen:
        with _started(store, name, options) as (system, _):  # A new one has nothing cached.
            held = [i for i in seen if _finds(system, i, queries)]
    for ingestion in set(own).difference(held, unseen):
        store.set_ingestion(replace(ingestion, state="forgotten"))
    return held, unseen


def _queries(store: Store) -> dict[str, str]:
    """For each namespace, the text of a memory that the run found there."""
    searches = filter(None, map(store.searched, sorted(store.questions_with("search"))))
    return {s.namespace: s.memories[0].text[:_QUERY_CHARACTERS] for s in searches if s.memories}


def _finds(system: Standalone, ingestion: Ingestion, queries: dict[str, str]) -> bool:
    query = Query(ingestion.namespace, queries.get(ingestion.namespace, _COMMON_WORDS), limit=1)
    try:
        return bool(bounded(system.host.search(query)).memories)
    except StepFailed:
        return False  # Many stores raise for a namespace that they do not have.


def _remove(folder: Path) -> None:
    try:
        if folder.exists():
            shutil.rmtree(folder)
    except OSError as error:
        raise unwritable(folder, error) from None


def _listed(ingestions: Sequence[Ingestion]) -> str:
    return printable(" ".join(ingestion.namespace for ingestion in ingestions))
