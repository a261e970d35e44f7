"""A run makes many objects that live as long as it does. Scanning them again and again is waste."""

import atexit
import gc

import pytest

_ALLOCATIONS_BETWEEN_SCANS = 50_000


class _Freezer:
    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        gc.freeze()

    def pytest_unconfigure(self) -> None:
        gc.freeze()


def collect_less(config: pytest.Config) -> None:
    """Call it before pytest_configure, so that it is undone after pytest's own last scans."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_SCANS)
    config.pluginmanager.register(_Freezer(), "locomo-freezer")
    atexit.register(gc.freeze)  # Python's parting scan takes half a second.
    config.add_cleanup(gc.unfreeze)
    config.add_cleanup(lambda: gc.set_threshold(*thresholds))
