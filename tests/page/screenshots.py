"""What scripts/screenshots runs."""

import sys
from pathlib import Path

from pydantic import SecretStr

from runfold.settings import Settings
from tests.page.browser import chromium
from tests.page.tour import screens, serve_demo
from tests.support import Runfold
from tests.support.redis_server import RedisServer

IMAGES = Path(__file__).parents[2] / "docs" / "images"
LOOKS = {"light": ("light", 1360), "dark": ("dark", 1360), "narrow": ("light", 390)}


def photograph(browser, stops, folder, look, *, whole):
    theme, width = LOOKS[look]
    page = browser.new_page(viewport={"width": width, "height": 1_000}, color_scheme=theme, locale="en-GB")
    for name, (url, text) in stops.items():
        page.goto("about:blank")
        page.goto(url)
        page.locator(".live.on").wait_for()
        page.locator("main", has_text=text).wait_for()
        page.screenshot(path=folder / (f"{name}.{look}.png" if whole else f"{name}.png"), full_page=whole)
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
            photograph(browser, {name: stops[name] for name in ("overview", "lineage")}, IMAGES, "light", whole=False)
            return
        for look in LOOKS:
            photograph(browser, stops, Path(folder), look, whole=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
