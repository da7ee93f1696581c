"""Answering a query on an index that is partly in Redis and partly in the database."""

from typing import Any, NamedTuple

from msgspec import json

from runfold.engine.index_queries import Count, Members, Newest, Query
from runfold.engine.reading import Scored


class AgedPart(NamedTuple):
    """The summary that Redis keeps of an index's aged entries. It spares most queries a look at the database."""

    size: int
    top: Scored | None
    """The greatest entry."""


decode_part = json.Decoder(AgedPart).decode


def aged_answer_from(part: AgedPart, query: Query, recent: Any) -> Any:
    """Return what the database would add to Redis's answer, or None if the summary does not tell."""
    if isinstance(query, Count):
        return part.size
    if part.top is None:
        return []
    if isinstance(query, Newest):
        return [] if recent and len(recent) == query.offset + query.limit and recent[-1] > part.top else None
    if isinstance(query, Members) and (low := max(query.prefix, query.start)):
        return [] if (0, low) > part.top else None
    return None


def joined(query: Query, recent: Any, aged: Any) -> Any:
    """Join Redis's part of an answer with the database's. Each is a count, or scored entries with no offset applied."""
    if isinstance(query, Count):
        return recent + aged
    # A member of a shared index may be in both places, and then its greater score counts.
    scores = {member: score for score, member in sorted([*recent, *aged])}
    entries = sorted(((score, member) for member, score in scores.items()), reverse=isinstance(query, Newest))
    skipped = query.offset if isinstance(query, Newest) else 0
    entries = entries[skipped : None if query.limit < 0 else skipped + query.limit]
    return [member for _, member in entries] if isinstance(query, Members) else entries
