"""A file in headless Chromium, which may fetch nothing and must run without an error."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-quic"]
PATIENCE_MS = 120_000


@contextmanager
def opened(path, ready="#functions tbody tr", **settings):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, faults = (
            browser.new_page(viewport={"width": 1400, "height": 1400}, offline=True, **settings),
            [],
        )
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "request",
            lambda it: faults.extend([] if it.url.startswith(("file:", "blob:", "data:")) else [it]),
        )
        page.goto(Path(path).resolve().as_uri())
        page.wait_for_selector(ready, state="attached")
        yield page
        assert not faults, faults
        browser.close()
