"""A declared query's parameters as a route takes them, and the route that follows from it."""

from collections.abc import Callable
from inspect import Signature
from typing import Annotated, Any

import fastapi

from runfold.engine.queries import Query, parameters_of
from runfold.interfaces.http.backend import Served


def from_the_url(model: Callable[..., Any]) -> Any:
    """A dependency that makes the model from the URL's query."""

    async def build(**given: Any) -> Any:
        return model(**given)

    parameters = [one.replace(annotation=Annotated[one.annotation, fastapi.Query()]) for one in parameters_of(model)]
    build.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return fastapi.Depends(build)


def add_route(router: fastapi.APIRouter, query: Query[..., Any], **options: Any) -> None:
    def answer(backend: Served, asked: Annotated[Any, from_the_url(query.model)]) -> Any:
        return query(backend.queries(), **vars(asked))

    options = {"response_model": query.result, **options}
    router.add_api_route(f"/{query.path}", answer, methods=[query.method], description=query.__doc__, **options)
