"""The pytest side, imported only when a run is started."""
