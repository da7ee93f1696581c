"""Where each named subscriber has got to in the feed."""

from runfold.errors import InvalidInput
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store

_LONGEST_NAME = 200


def _checked(name: str) -> str:
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InvalidInput(f"A subscriber's name must have 1 to {_LONGEST_NAME} characters")
    return name


def position(store: Store, name: str) -> str:
    """A new subscriber starts at the head of the feed, and is remembered from this moment."""
    key = store.key("subscribers")
    if (cursor := store.command("HGET", key, _checked(name))) is None:
        store.write(("HSETNX", key, name, feed.head(store)))
        cursor = store.command("HGET", key, name) or feed.START.encode()
    return str(cursor.decode())


def remember(store: Store, name: str, cursor: str) -> None:
    feed.sequence_of(cursor)
    store.write(("HSET", store.key("subscribers"), _checked(name), cursor))


def forget(store: Store, name: str) -> None:
    store.write(("HDEL", store.key("subscribers"), name))


def positions(store: Store) -> dict[str, str]:
    stored = store.command("HGETALL", store.key("subscribers"))
    return {name.decode(): cursor.decode() for name, cursor in sorted(stored.items())}
