"""A fingerprint of the code behind a backend: the user's modules, and the packages they import.

Imports are read from the source, so one inside a method counts before that method has ever run.
"""

import ast
import hashlib
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

from .._text import digest
from .messages import Code

# Upgrading this plugin or pytest is no change to the system that is measured.
_HARNESS = {"pytest_locomo", "locomo_backends", "pytest", "_pytest", "__main__"}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(ast.__file__).parent
_CODE = (".py", ".so", ".pyd")


class CodeWatcher:
    def __init__(self, backend: type, loaded: Iterable[str] = ()) -> None:
        """``loaded`` names further modules that belong to the backend."""
        self.plugins: Collection[str] = ()
        """pytest's plugins, such as conftest.py. One that imports the backend may patch it."""
        defining = {kind.__module__ for kind in backend.__mro__}
        # These are the backend's own code even when installed, since a version can be reused.
        self._own_packages = {_top(name) for name in defining}
        self._pending = defining | set(loaded)
        self._known = set(sys.modules)
        self._module_count = len(self._known)
        self._visited: set[str] = set()
        self._lock = threading.Lock()

    def fingerprint(self, stored: Code | None = None) -> Code:
        """Hash the code that the backend has loaded, and the modules that a stored run names.

        A module that this process had already loaded would otherwise seem to have gone.
        """
        stored = stored or Code()
        with self._lock:
            code = self._follow({*self._pending, *stored.modules, *self._newly_loaded()})
            own = filter(self._own_file, self.plugins)
            patching = {name for name in own if not code.modules.keys().isdisjoint(_imports(name))}
            code = self._follow(patching, code)
        for name, file in stored.files.items():
            # It may be found only once the backend has changed sys.path.
            if name not in code.modules and Path(file).is_file():
                _add(code, name, Path(file))
        for name in stored.packages:
            with suppress(metadata.PackageNotFoundError):
                code.packages[name] = _version(name)
        return code

    def new_code(self) -> Code | None:
        """What it has loaded since by a name that no import statement shows."""
        if len(sys.modules) == self._module_count:
            return None
        with self._lock:
            code = self._follow(self._newly_loaded())
        return code if code.modules else None

    def _newly_loaded(self) -> set[str]:
        if self._own_packages - _HARNESS <= sys.stdlib_module_names:
            return set()  # A built-in loads no code of the user's.
        modules = sys.modules.copy()
        self._module_count, new = len(modules), modules.keys() - self._known
        self._known |= new
        return set(filter(self._own_file, new))

    def _follow(self, names: set[str], code: Code | None = None) -> Code:
        code = code or Code()
        while names:
            self._visited.add(name := names.pop())
            if file := self._own_file(name):
                for module, path in [(name, file), *_loaded_by_path(name)]:
                    _add(code, module, path)
                names |= {*_imports(name), *_parents(name)} - self._visited
            if _top(name) not in {*_HARNESS, *sys.stdlib_module_names} and _is_installed(name):
                owners = self._distributions.get(_top(name), ())
                code.packages.update({owner: _version(owner) for owner in owners})
        return code

    @cached_property
    def _distributions(self) -> Mapping[str, list[str]]:
        return metadata.packages_distributions()

    def _own_file(self, name: str) -> Path | None:
        """The module's file, if it is the user's code."""
        if _top(name) in _HARNESS or not (path := _file(name)):
            return None
        if _is_installed(name):
            return path if _top(name) in self._own_packages else None
        return None if path.is_relative_to(_STANDARD_LIBRARY) else path


def _add(code: Code, name: str, path: Path) -> None:
    source, here = path.read_bytes().replace(b"\r\n", b"\n"), Path.cwd()
    code.modules[name] = hashlib.sha256(source).hexdigest()[:16]
    code.files[name] = str(path.relative_to(here) if path.is_relative_to(here) else path)


def _version(package: str) -> str:
    """One that was installed from a folder or from git can change under the same version."""
    found = metadata.distribution(package)
    if not found.read_text("direct_url.json"):
        return found.version
    built = [(str(f), f.hash.value) for f in found.files or () if f.hash and f.suffix in _CODE]
    return f"{found.version} (build {digest(sorted(built))[:8]})"


def _loaded_by_path(holder: str) -> Iterator[tuple[str, Path]]:
    """The modules among its globals that ``sys.modules`` lacks."""
    for value in list(getattr(sys.modules.get(holder), "__dict__", {}).values()):
        if type(value) is ModuleType and sys.modules.get(value.__name__) is not value:
            file = vars(value).get("__file__")
            if file and Path(file).is_file():
                yield f"{holder}:{value.__name__}", Path(file)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name


def _locate(name: str) -> ModuleSpec | None:
    """Find a module without importing it or its parents, which could be slow or fail."""
    if spec := getattr(sys.modules.get(name), "__dict__", {}).get("__spec__"):
        return spec if isinstance(spec, ModuleSpec) else None
    if not (parent := name.rpartition(".")[0]):
        return None if name in sys.modules else find_spec(name)
    folders = (above := _locate(parent)) and above.submodule_search_locations
    with suppress(KeyError):  # A namespace package wants its parent imported.
        return PathFinder.find_spec(name, list(folders)) if folders else None
    return None


def _file(name: str) -> Path | None:
    spec = _locate(name)
    path = Path(spec.origin) if spec and spec.has_location and spec.origin else None
    return path if path and path.is_file() else None


def _is_installed(name: str) -> bool:
    path = _file(name) or _file(_top(name))
    return bool(path and _INSTALL_FOLDERS.intersection(path.parts))


def _parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SystemError:  # Python 3.11 can raise this if a finaliser parsed something meanwhile.
        return ast.parse(source)


def _imports(name: str) -> Iterator[str]:
    if not ((spec := _locate(name)) and spec.origin):
        return
    # A compiled module, or a relative import that leads nowhere, adds no names.
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(_parse(Path(spec.origin).read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), spec.parent)
                yield module
                yield from (f"{module}.{alias.name}" for alias in node.names)
