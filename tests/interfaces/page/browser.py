"""Headless Chromium, kept from calling home."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--disable-lcd-text",
    "--font-render-hinting=none",
    "--no-first-run",
]


@contextmanager
def chromium():
    """The one on PATH; with none, the one that scripts/test had Playwright install."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()
