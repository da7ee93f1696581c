"""Headless browsers, kept from calling home."""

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
_OFF_IN_FIREFOX = [
    "app.normandy.enabled",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "toolkit.telemetry.enabled",
]


@contextmanager
def chromium():
    """The one on PATH; with none, the one that scripts/test had Playwright install."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def firefox(program):
    """A stock one, over WebDriver BiDi."""
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=shutil.which(program) or program,
            firefox_user_prefs=dict.fromkeys(_OFF_IN_FIREFOX, False),
        )
        yield browser
        browser.close()
