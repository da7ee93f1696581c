"""The Kafka key that OpenLineage's own clients give an event."""

from typing import Any

from msgspec import DecodeError, Struct, json

from runfold.events.decoding import as_strict_json


class _Facets(Struct, gc=False):
    parent: Any = None


class _Entity(Struct, gc=False):
    namespace: Any = None
    name: Any = None
    facets: _Facets | None = None


class _Event(Struct, gc=False):
    run: _Entity | None = None
    job: _Entity | None = None
    dataset: _Entity | None = None


_decode = json.Decoder(_Event).decode


def key_of(payload: bytes) -> str | None:
    """Work out an event's Kafka key. A run event is keyed by its root job.

    Return None for an event that cannot be read, which is harmless because no view depends on the key.
    """
    try:
        try:
            event = _decode(payload)
        except (DecodeError, UnicodeDecodeError):
            event = _decode(as_strict_json(payload))
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None
    job, dataset = event.job, event.dataset
    if job is None:
        return None if dataset is None else f"dataset:{dataset.namespace}/{dataset.name}"
    if event.run is None:
        return f"job:{job.namespace}/{job.name}"
    return "run:" + (_ancestor(event.run) or _ancestor(job) or f"{job.namespace}/{job.name}")


def _ancestor(entity: _Entity) -> str | None:
    match entity.facets and entity.facets.parent:
        case {"root": {"job": {"namespace": str(namespace), "name": str(name)}}}:
            return f"{namespace}/{name}"
        case {"job": {"namespace": str(namespace), "name": str(name)}}:
            return f"{namespace}/{name}"
    return None
