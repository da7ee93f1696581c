"""Telling readers when the views lack something because the archive's database is away."""

from runfold.storage.redis import waiting
from runfold.storage.redis.store import Store


def why_incomplete(store: Store) -> str | None:
    """Say why an answer that is read now may be incomplete, or return None if the database holds nothing up."""
    if count := waiting.count(store):
        return f"The answer may be incomplete: {count:,} updates wait for the archive's database. See `runfold status`"
    return None
