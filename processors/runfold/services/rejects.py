"""Listing rejects, with whatever their payloads tell of who sent them."""

from typing import Any

from msgspec import DecodeError, json

from runfold.engine.context import cut_page, read_cursor
from runfold.engine.models import Name, Page
from runfold.events.identifiers import safe_excerpt
from runfold.queries.deployment.models import Reject
from runfold.queries.parameters import Paged
from runfold.storage.redis import rejects
from runfold.storage.redis.store import Store
from runfold.times import moment

_LONGEST_TEXT = 300


def reject_page(store: Store, asked: Paged) -> Page[Reject]:
    found = rejects.older(store, read_cursor(asked.cursor, tuple[int, str]), asked.limit + 1)
    page, following = cut_page(found, asked.limit, lambda one: one[0])
    return Page[Reject](items=[_view(store, record) for _, record in page], next=following)


def _view(store: Store, one: rejects.RejectRecord) -> Reject:
    sender = _sender(rejects.payload_of(store, one) or b"")
    count = rejects.count_of(store, one)
    return Reject(
        id=one.id, at=moment(one.at), reason=one.reason, origin=one.origin, size=one.size, count=count, **sender
    )


def _sender(payload: bytes) -> dict[str, Any]:
    try:
        event = json.decode(payload)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return {}
    found: dict[str, Any] = {}
    match event:
        case {"producer": str(producer)}:
            found["producer"] = safe_excerpt(producer, _LONGEST_TEXT)
    match event:
        case {"job": {"namespace": str(namespace), "name": str(name)}}:
            found["job"] = Name(
                namespace=safe_excerpt(namespace, _LONGEST_TEXT), name=safe_excerpt(name, _LONGEST_TEXT)
            )
    return found
