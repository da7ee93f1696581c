"""What scripts/screenshots runs."""

import sys
from itertools import product
from pathlib import Path

from playwright.sync_api import expect
from pydantic import SecretStr

from runfold.settings import Settings
from tests.interfaces.page.browser import chromium
from tests.interfaces.page.reading import expect_live, visit
from tests.interfaces.page.tour import screens, serve_demo
from tests.support import Runfold
from tests.support.redis_server import RedisServer

IMAGES = Path(__file__).parents[3] / "docs" / "images"
LOOKS = {"light": ("light", 1360), "dark": ("dark", 1360), "narrow": ("light", 390)}
PICTURE_HEIGHTS = {"overview": 860, "lineage": 1_020, "workflow-failed": 1_020}


def photograph(browser, stop, path, theme, width, height=None):
    """With no height, the whole page."""
    url, text = stop
    page = browser.new_page(viewport={"width": width, "height": height or 860}, color_scheme=theme, locale="en-GB")
    visit(page, url)
    expect_live(page)
    page.locator("main", has_text=text).wait_for()
    expect(page.get_by_text("Changes appear here")).to_have_count(0, timeout=30_000)
    page.screenshot(path=path, full_page=height is None)
    page.close()


def main(folder=None):
    # The settings are constructed, not read, so that the developer's own RUNFOLD_* variables play no part.
    with (
        RedisServer() as redis,
        Runfold(Settings.model_construct(redis_url=SecretStr(redis.url))) as runfold,
        chromium() as browser,
    ):
        stops = screens(serve_demo(runfold))
        if folder is None:
            for (name, height), theme in product(PICTURE_HEIGHTS.items(), ("light", "dark")):
                photograph(browser, stops[name], IMAGES / f"{name}.{theme}.png", *LOOKS[theme], height)
        else:
            for name, look in product(stops, LOOKS):
                photograph(browser, stops[name], Path(folder, f"{name}.{look}.png"), *LOOKS[look])


if __name__ == "__main__":
    main(*sys.argv[1:])
