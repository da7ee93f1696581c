"""Making, ending and listing mutes. The newest record of a subject is in force, and ending a mute adds a record too."""

from contextlib import suppress
from operator import attrgetter

from runfold.engine.context import Context
from runfold.errors import InvalidInput, NotFound, Unavailable, UnknownName
from runfold.names import split
from runfold.pipeline import wall_clock
from runfold.queries.datasets.queries import existing_dataset
from runfold.queries.jobs.queries import existing_job
from runfold.queries.mutes.models import Mute, Mutes
from runfold.queries.mutes.queries import MutedName, Muting
from runfold.queries.parameters import Named
from runfold.queries.search.queries import near_matches
from runfold.services.control import copy_now
from runfold.services.refill import require_filled
from runfold.stages.runs.joins import job_named
from runfold.storage.redis import mutes
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.times import MICROSECOND, micros, moment, parse_duration

_USUAL_DURATION = "1h"


def mutes_in_force(store: Store) -> Mutes:
    made = sorted(map(Mute.model_validate_json, mutes.records(store).values()), key=attrgetter("made_at", "until"))
    newest, now = {(one.namespace, one.name): one for one in made}, moment(wall_clock.now())
    return Mutes(items=sorted((one for one in newest.values() if one.until > now), key=attrgetter("until")))


def mute(store: Store, asked: Muting) -> Mute:
    until = _end(asked)
    _copy_if_possible(store)
    return _record(store, *_as_alerts_name_it(store, asked), until, asked.reason)


def unmute(store: Store, asked: MutedName) -> Mute:
    _copy_if_possible(store)
    muted, subject = {(one.namespace, one.name) for one in mutes_in_force(store).items}, (asked.namespace, asked.name)
    if subject not in muted:
        with suppress(NotFound):
            subject = _as_alerts_name_it(store, asked)
    if subject not in muted:
        raise NotFound(f"No mute is for {asked.name!r} in namespace {asked.namespace!r}: `runfold mutes` lists them")
    return _record(store, *subject, wall_clock.now(), None)


def _end(asked: Muting) -> int:
    if asked.until is not None and asked.duration is not None:
        raise InvalidInput("Give `duration` or `until`, not both")
    try:
        duration = parse_duration(_USUAL_DURATION if asked.duration is None else asked.duration)
    except ValueError as error:
        raise InvalidInput(f"duration: {error}") from None
    now = wall_clock.now()
    if (until := now + duration // MICROSECOND if asked.until is None else micros(asked.until)) <= now:
        raise InvalidInput("A mute must end in the future. To end one now, use `runfold unmute`")
    return min(until, now + parse_duration("36500d") // MICROSECOND)


def _as_alerts_name_it(store: Store, asked: MutedName) -> tuple[str, str]:
    """Return the name that alerts use for this job or dataset, since an alias or a misspelling would mute nothing."""
    if "*" in asked.namespace + asked.name:
        return asked.namespace, asked.name
    require_filled(store)
    context = Context(reader(store), store.policies(), wall_clock.now())
    namespace, name = split(context.read.run(_job_or_dataset(context, Named(asked.namespace, asked.name).ref)))
    return namespace, name


async def _job_or_dataset(context: Context, ref: str) -> str:
    with suppress(NotFound):
        await existing_job(context.read, job := await job_named(context, ref))
        return job
    with suppress(NotFound):
        return (await existing_dataset(context, ref))[0]
    near = [*await near_matches(context.read, "job", ref), *await near_matches(context.read, "dataset", ref)]
    namespace, name = split(ref)
    detail = f"No job or dataset is named {name!r} in namespace {namespace!r}"
    raise UnknownName(detail, [(one.namespace, one.name) for one in near[:5]])


def _record(store: Store, namespace: str, name: str, until: int, reason: str | None) -> Mute:
    now, stored = wall_clock.now(), mutes.records(store)
    made = {key: Mute.model_validate_json(text) for key, text in stored.items()}
    earlier = {key: one for key, one in made.items() if (one.namespace, one.name) == (namespace, name)}
    made_at = max([now, *(micros(one.made_at) + 1 for one in earlier.values())])  # Another clock may be ahead.
    new = Mute(namespace=namespace, name=name, until=moment(until), reason=reason, made_at=moment(made_at))
    # The new record must be kept as long as those that it replaces, or they would come back into force.
    key = mutes.new_key(max([until, *map(mutes.kept_until, earlier)]))
    mutes.edit(store, {key: new.model_dump_json()}, [one for one in stored if mutes.kept_until(one) < now])
    _copy_if_possible(store)
    return new


def _copy_if_possible(store: Store) -> None:
    with suppress(Unavailable):  # Workers and the server try again, and `status` shows it.
        copy_now(store)
