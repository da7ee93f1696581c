"""Reading the feed through a filter."""

from runfold.store import feed
from runfold.store.store import Store
from runfold.views.changes import Change, ChangeFilter, ChangePage

_MOST_SCANNED = 10_000


def change_page(store: Store, wanted: ChangeFilter, after: str | None, limit: int, wait: float = 0) -> ChangePage:
    """With no `after`, from the oldest change kept. At the head of the feed, wait up to `wait` seconds for more."""
    page = feed.read(store, after, limit)
    if wait and not page.changes:
        feed.wait(store, page.next, wait)
        page = feed.read(store, page.next, limit)
    items: list[Change] = []
    scanned = 0
    while True:
        for cursor, text in page.changes:
            change = Change.model_validate_json(text)
            if wanted.matches(change):
                items.append(change)
            if len(items) == limit:
                return ChangePage(items=items, next=cursor, more=cursor != page.head)
        scanned += len(page.changes)
        if page.next == page.head or not page.changes or scanned >= _MOST_SCANNED:
            return ChangePage(items=items, next=page.next, more=page.next != page.head)
        page = feed.read(store, page.next, 1_000)
