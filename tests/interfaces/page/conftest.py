import os

import pytest
from playwright.sync_api import expect

from tests.interfaces.page.browser import chromium, firefox

_PATIENCE_MS = 30_000
_FIREFOX = os.environ.get("RUNFOLD_TEST_FIREFOX")


@pytest.fixture(scope="module")
def browser():
    """By the module, because Playwright keeps an event loop running in this thread, which other tests cannot share."""
    expect.set_options(timeout=_PATIENCE_MS)
    with firefox(_FIREFOX) if _FIREFOX else chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, a breach of the security policy or a request to another host.

    Chromium also logs each request that fails. Some tests cause those, so they are left in `page.failed_requests`.
    """
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    page, faults = context.new_page(), []
    page.failed_requests, page.requests = [], []

    def logged(message):
        if message.type in ("error", "warning"):
            (page.failed_requests if "Failed to load resource" in message.text else faults).append(message.text)

    page.on("console", logged)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda request: page.requests.append(request.url))
    yield page
    origin = page.url.partition("#")[0]
    context.close()
    assert faults == []
    assert [url for url in page.requests if not url.startswith(origin)] == []


@pytest.fixture
def server(runfold):
    return runfold.serve()
