import pytest


def pytest_configure(config):
    # pytest loads this for a benchmark run in the checkout too, which has no test extra.
    if not any(config.getoption(f"locomo_{flag}") for flag in ("backend", "answers", "reuse")):
        pytest.register_assert_rewrite("systems")
        config.pluginmanager.import_plugin("harness")
        config.pluginmanager.import_plugin("rig")
