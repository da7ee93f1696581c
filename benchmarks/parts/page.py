"""From opening the page to its first incident on screen, in estates of two sizes."""

import itertools
from contextlib import ExitStack
from statistics import median

from msgspec.json import encode

from benchmarks.any_release import fold_all
from benchmarks.checking import batches, expect
from benchmarks.lab import say
from benchmarks.report import Row, ratios
from runfold.pipeline.derive import settle
from tests.interfaces.page import estate
from tests.support import Runfold

_VISITS_A_SAMPLE = 3
_JOBS_A_WORKFLOW = estate.TASKS_A_WORKFLOW + 1
_NOTE_THE_TIME = """new MutationObserver(() => {
  if (document.querySelector('.incident')) window.shownAt ??= performance.now();
}).observe(document, { childList: true, subtree: true })"""


def _fold(store, events):
    for batch in batches(map(encode, events), 2_000):
        fold_all(store, batch)
    settle(store)


def _milliseconds(browser, server, incidents):
    """With nothing cached. It leaves only once the server is idle, so that one visit does not slow the next."""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.add_init_script(_NOTE_THE_TIME)
        with tab.expect_response("**/status", timeout=120_000):
            tab.goto(server.url)
        tab.locator("main:has(.incident):not(:has(.pending))").wait_for()
        expect("incidents", tab.title().partition(" ")[0], f"({incidents:,})")
        return tab.evaluate("shownAt")


def _compare(lab, browser, servers, name, sizes, incidents):
    taken = [], []
    for _ in range(1 + _VISITS_A_SAMPLE * lab.repeats):
        for server, count, times in zip(servers, incidents, taken, strict=True):
            times.append(_milliseconds(browser, server, count))
    small, large = (times[1:] for times in taken)  # A server builds its models on the first request.
    return Row(
        name,
        f"The first screen among {sizes[1]:,} jobs, with {incidents[1]:,} incidents",
        f"{median(large):.0f} ms",
        f"{median(small):.0f} ms among {sizes[0]:,}, with {incidents[0]:,}",
        ratios(large, small),
        at_most=1.5,
        samples={"small": small, "large": large},
    )


def page(lab):
    from tests.interfaces.page.browser import chromium  # The other parts need no Playwright.

    sizes = lab.sized(3_000, least=100), lab.sized(30_000, least=1_000)
    few, many = (size // 100 for size in sizes)
    with ExitStack() as stack:
        stores, servers = [stack.enter_context(lab.store()) for _ in sizes], []
        for store, size in zip(stores, sizes, strict=True):
            say(f"Folding {size:,} jobs")
            store.save_policies(estate.POLICIES)
            _fold(store, itertools.chain(estate.well(size // _JOBS_A_WORKFLOW), estate.failed(size // 100)))
            servers.append(stack.enter_context(Runfold(store.settings)).serve())
        browser = stack.enter_context(chromium())
        yield _compare(lab, browser, servers, "page", sizes, (few, many))
        _fold(stores[0], estate.failed(many))
        yield _compare(lab, browser, servers, "page_same_incidents", sizes, (many, many))
