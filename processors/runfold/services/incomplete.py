"""Telling readers when the views are incomplete because the archive's database is unreachable."""

from runfold.storage.redis.store import Store


def why_incomplete(store: Store) -> str | None:
    """Say why an answer that is read now may be incomplete, or return None if the database holds nothing up."""
    # These are the facts that wait to be merged, and the dirty keys that wait to be derived.
    if count := sum(store.read(("SCARD", "waiting"), ("ZCARD", "parked"))):
        return f"The answer may be incomplete: {count:,} updates wait for the archive's database. See `runfold status`"
    return None
