"""Chromium fixture for HTML tests. Import it with `from support.browser import browser  # noqa: F401`."""

import os
import shutil
from contextlib import contextmanager

import pytest

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def skip_or_fail(reason):
    """Skip for a missing dependency, or fail in CI, where every test must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def launch_chromium(*flags):
    """Yield a Playwright browser for the system Chromium."""
    from playwright.sync_api import sync_playwright

    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable is None:
        skip_or_fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=[*CHROMIUM_FLAGS, *flags])
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def browser():
    """Open a page with `browser.new_page()`."""
    with launch_chromium() as chromium:
        yield chromium
