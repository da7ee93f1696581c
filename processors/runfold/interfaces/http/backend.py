"""What the routes work with: the store, the intake, and a declared query's parameters."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from inspect import Parameter, Signature
from typing import Annotated, Any, Self

import fastapi
from anyio import CapacityLimiter
from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel

from runfold.config.toml_files import LARGEST_BYTES
from runfold.engine.queries import Query, parameters_of
from runfold.errors import InvalidInput, RunfoldError, Unavailable
from runfold.interfaces.http import bodies
from runfold.interfaces.http.accepting import Acceptor
from runfold.interfaces.http.access import needs
from runfold.interfaces.http.feed_watch import FeedWatch
from runfold.interfaces.http.group_commit import Reasons
from runfold.interfaces.http.reading import Read, Readers
from runfold.maintenance.migrations import upgrade
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.queries.parameters import UpToDate
from runfold.services.holding import Holder
from runfold.services.incomplete import why_incomplete
from runfold.services.intake import Intake, ToStore, open_intake
from runfold.services.queries import Queries
from runfold.services.refill import require_filled
from runfold.services.upkeep import Upkeep, heal
from runfold.services.write_behind import WriteBehind
from runfold.settings import Settings
from runfold.storage.redis import uncommitted
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive

_SETTLING_SECONDS = 2
_OTHER_SERVERS_SECONDS = 1
_RECEIPT_SECONDS = 0.4
"""Well under the second after which a refill folds again what the store's position in the archive has not passed."""


class Backend:
    def __init__(self, store: Store, intake: Intake, holder: Holder | None) -> None:
        self.store = store
        self.intake = intake
        self.holder = holder
        """None unless there is an archive."""
        self._write_behind = None
        if isinstance(intake, ToStore) and intake.receipts and holder:
            self._write_behind = WriteBehind(store, intake, intake.receipts, holder)
        self.upkeep = None if store.settings.kafka_bootstrap_servers else Upkeep(store, flush=self._flush)
        """None if there is a broker, because the workers then derive the views."""
        self.feed = FeedWatch(store)
        self.acceptor = Acceptor(self.submit, holder)
        self.readers = Readers()
        self._caught_up_to = -math.inf
        self.probing_threads = CapacityLimiter(8)
        self.unpacking_threads = CapacityLimiter(8)

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, intake: Intake | None = None) -> Iterator[Self]:
        with Store.open(settings, upgrade) as store, open_archive(settings) as database, ExitStack() as stack:
            with suppress(Unavailable):  # The upkeep tries again, and `status` says what is missing.
                heal(store)
            intake = intake or stack.enter_context(open_intake(settings, store, _RECEIPT_SECONDS))
            holder = stack.enter_context(Holder(store, database, intake)) if database else None
            backend = cls(store, intake, holder)
            with backend.upkeep or nullcontext(), closing(backend):
                yield backend

    def close(self) -> None:
        self.acceptor.close()
        with suppress(RunfoldError):  # The archive has the events, so the next refill folds them.
            self._flush()

    def _flush(self) -> None:
        if self._write_behind:
            self._write_behind.flush()

    def submit(self, events: list[Incoming]) -> Reasons:
        reasons = (self._write_behind or self.intake).submit(events)
        if self.upkeep:
            self.upkeep.note_events()
        return reasons

    def check(self) -> None:
        """Raise unless events can be stored and views read."""
        self.intake.check()
        if self.upkeep:
            # This writes nothing, yet a Redis that is full, read-only or short of disk refuses it.
            self.store.command("SET", self.store.key("absent"), "", "XX")
        Queries(self.store.redis_alone).jobs(limit=1)  # With a broker, events need no archive.

    def catch_up(self, asked_at: float, patience: float = _SETTLING_SECONDS) -> None:
        """Bring the views up to date with the events that were acknowledged before `asked_at`, if there is no broker.

        Reads that have waited in line together need this only once.
        """
        if not self.upkeep or asked_at < self._caught_up_to:
            return
        started_at = time.monotonic()
        if self.holder:
            with suppress(Unavailable):  # A full Redis takes no events and no derivation, but can still be read.
                self._flush()
                self.holder.catch_up(patience)
            uncommitted.wait_for_commits(self.store, wall_clock.now(), min(patience, _OTHER_SERVERS_SECONDS))
        if backlog(self.store).dirty_keys:
            with suppress(Unavailable):
                settle(self.store, patience=patience)
        self._caught_up_to = started_at

    def queries(self, read: Read, patience: float = _SETTLING_SECONDS, reads_views: bool = True) -> Queries:
        if reads_views:
            require_filled(self.store)
        # A read with more patience than the others cannot rest on their catching up.
        self.catch_up(read.asked_at if patience == _SETTLING_SECONDS else math.inf, patience)
        return Queries(self.store, intake=self.intake, pause=read.pause, caller=read.caller)


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Served = Annotated[Backend, Depends(backend_of)]


async def _text(request: Request) -> str:
    try:
        return (await bodies.receive(request, LARGEST_BYTES)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("The body is not UTF-8 text") from None


def from_the_url(model: Callable[..., Any], body: str | None = None, also: Sequence[str] = ()) -> Any:
    """Make a dependency that builds the model from the URL's query. The parameter named `body` takes the body.

    `also` names the parameters that the route reads for itself. Anything else in a request is refused, because if a
    mistyped `dry_run` or `partition` were ignored, the request would do something that the caller did not ask for.
    """
    known = [*(one.name for one in parameters_of(model) if one.name != body), *also]

    async def build(request: Request, **given: Any) -> Any:
        if unknown := sorted(request.query_params.keys() - known):
            raise InvalidInput(f"This route takes no {unknown[0]!r}; it takes {', '.join(known) or 'nothing'}")
        for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
            if count > 1 and not isinstance(given.get(name), list | tuple):
                raise InvalidInput(f"{name}: it takes one value, and was given {count}")
        if request.method != "GET" and body is None and (await _text(request)).strip() not in ("", "{}"):
            raise InvalidInput("This route takes no body: put its parameters in the URL's query")
        return model(**given)

    parameters = [
        one.replace(annotation=Annotated[one.annotation, Depends(_text) if one.name == body else fastapi.Query()])
        for one in parameters_of(model)
    ]
    the_request = Parameter("request", Parameter.POSITIONAL_OR_KEYWORD, annotation=Request)
    build.__signature__ = Signature([the_request, *parameters])  # type: ignore[attr-defined]
    return Depends(build)


def as_json(view: BaseModel) -> Response:
    """Encode a view. Call this on the read's thread, since on the event loop it would hold up every request."""
    return Response(view.model_dump_json(by_alias=True), media_type="application/json")


def add_route(router: APIRouter, query: Query[..., Any], **options: Any) -> None:
    async def endpoint(
        request: Request, backend: Served, asked: Annotated[Any, from_the_url(query.model, query.body)]
    ) -> Any:
        def answer(read: Read) -> Response:
            result = query(backend.queries(read, reads_views=query.rule is not None), **vars(asked))
            response = Response(status_code=204) if result is None else as_json(result)
            if query.rule is not None and (reason := why_incomplete(backend.store)):
                response.headers["Runfold-Incomplete"] = reason
            return response

        response = await backend.readers.run(request, answer, is_check=issubclass(query.model, UpToDate))
        if query.role == "admin":  # It may have made or revoked a token.
            await request.app.state.identities.refresh()
        return response

    body = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}
    options = {
        "response_model": query.result,
        "openapi_extra": needs(query.role) | (body if query.body else {}),
        **options,
    }
    router.add_api_route(f"/{query.path}", endpoint, methods=[query.method], description=query.__doc__, **options)
