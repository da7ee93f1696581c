"""What the routes work with: the store, the intake, and a declared query's parameters."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from inspect import Signature
from typing import Annotated, Any, Self

import fastapi
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Request

from runfold.engine.queries import Query, parameters_of
from runfold.errors import Unavailable
from runfold.interfaces.http.feed_watch import FeedWatch
from runfold.interfaces.http.group_commit import GroupCommit, Reasons
from runfold.maintenance.migrations import upgrade
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.queries.parameters import UpToDate
from runfold.services.intake import Intake, open_intake
from runfold.services.queries import Queries
from runfold.services.refill import require_filled
from runfold.services.upkeep import Upkeep, heal
from runfold.settings import Settings
from runfold.storage.redis.store import Store

ORIGIN = "http"

_SETTLING_SECONDS = 2


class Backend:
    def __init__(self, store: Store, intake: Intake, upkeep: Upkeep | None) -> None:
        self.store = store
        self.intake = intake
        self.upkeep = upkeep
        """Only with no broker. With one, the workers derive."""
        self.feed = FeedWatch(store)
        self.single_events = GroupCommit(
            lambda group: to_thread.run_sync(self.submit, group, limiter=CapacityLimiter(1))
        )
        self.publishing_threads = CapacityLimiter(8)
        """Apart from those for reading, so that a stalled broker does not take the views away."""
        self.checking_threads = CapacityLimiter(64)
        """Likewise, since checks wait for workers that may be down."""

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, intake: Intake | None = None) -> Iterator[Self]:
        with Store.open(settings, upgrade) as store, ExitStack() as stack:
            with suppress(Unavailable):  # The upkeep tries again, and `status` says what is missing.
                heal(store)
            intake = intake or stack.enter_context(open_intake(settings, store))
            yield cls(store, intake, None if settings.kafka_bootstrap_servers else stack.enter_context(Upkeep(store)))

    def submit(self, payloads: list[bytes]) -> Reasons:
        reasons = self.intake.submit([Incoming(payload, ORIGIN) for payload in payloads])
        if self.upkeep:
            self.upkeep.wake()
        return reasons

    def check(self) -> None:
        """Raises unless events can be stored and views read."""
        self.intake.check()
        if self.upkeep:
            # This writes nothing, yet a Redis that is full, read-only or short of disk refuses it.
            self.store.command("SET", self.store.key("absent"), "", "XX")
        Queries(self.store.redis_alone).jobs(limit=1)  # With a broker, events need no archive.

    def catch_up(self, patience: float = _SETTLING_SECONDS) -> None:
        """With no broker, derive what the events acknowledged so far have made dirty."""
        if self.upkeep and backlog(self.store).dirty_keys:
            with suppress(Unavailable):  # A full Redis takes no derivation, but can still be read.
                settle(self.store, patience=patience)

    def queries(self, patience: float = _SETTLING_SECONDS, reads_views: bool = True) -> Queries:
        if reads_views:
            require_filled(self.store)
        self.catch_up(patience)
        return Queries(self.store, intake=self.intake)


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Served = Annotated[Backend, Depends(backend_of)]


def from_the_url(model: Callable[..., Any]) -> Any:
    """A dependency that makes the model from the URL's query."""

    async def build(**given: Any) -> Any:
        return model(**given)

    parameters = [one.replace(annotation=Annotated[one.annotation, fastapi.Query()]) for one in parameters_of(model)]
    build.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return Depends(build)


def add_route(router: APIRouter, query: Query[..., Any], **options: Any) -> None:
    def answer(backend: Served, asked: Annotated[Any, from_the_url(query.model)]) -> Any:
        return query(backend.queries(reads_views=query.rule is not None), **vars(asked))

    async def answer_apart(backend: Served, asked: Annotated[Any, from_the_url(query.model)]) -> Any:
        return await to_thread.run_sync(answer, backend, asked, limiter=backend.checking_threads)

    endpoint = answer_apart if issubclass(query.model, UpToDate) else answer
    options = {"response_model": query.result, **options}
    router.add_api_route(f"/{query.path}", endpoint, methods=[query.method], description=query.__doc__, **options)
