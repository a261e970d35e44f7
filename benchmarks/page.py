"""The size of report.html with all 1,986 questions, and the time it takes Chromium to show it."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import measure, pytest_command
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    for backend in ("bm25", "full-context"):
        with TemporaryDirectory() as folder:
            measure(pytest_command("--locomo-offline", backend=backend), folder)
            path, page = Path(folder, "reports/r/report.html"), browser.new_page(offline=True)
            started = time.perf_counter()
            page.goto(path.as_uri())
            page.get_by_text("1,986 of 1,986 questions").wait_for()
            page.evaluate("new Promise(requestAnimationFrame)")
            seconds = time.perf_counter() - started
            print(f"{backend:13} {path.stat().st_size / 1e6:.1f} MB, open in {seconds:.2f} s")
