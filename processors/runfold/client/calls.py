"""One exchange with the server: the request to send, and the meaning of the reply."""

import logging
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from runfold.client.addresses import http_address
from runfold.engine.queries import Query
from runfold.errors import CursorGone, Forbidden, InvalidInput, NotFound, RunfoldError, Unavailable, UnknownName
from runfold.loopback import is_loopback
from runfold.printable import visible
from runfold.tokens import needs_write_token

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")

DEFAULT_URL = "http://127.0.0.1:8080"

_JSON_LINES = "application/x-ndjson"
_ERRORS = {
    403: Forbidden,
    404: NotFound,
    410: CursorGone,
    429: Unavailable,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


@dataclass(frozen=True)
class Call(Generic[Reply]):
    reply: type[Reply]
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    method: str = "GET"
    events: bytes | None = None
    """The request's body, as JSON Lines."""
    text: str | None = None


def call_of(query: Query[..., Reply], /, **given: Any) -> Call[Reply]:
    text = given.pop(query.body) if query.body else None
    return Call(query.result, query.path, given, query.method, text=text)


def is_json_lines(response: httpx.Response) -> bool:
    """Tell whether a response is Runfold's stream of lines. A proxy's sign-in page may be a 200 too."""
    return response.is_success and response.headers.get("content-type") == _JSON_LINES


class Server:
    """A server's address and tokens. It builds each request, and reads each reply."""

    def __init__(
        self, url: str | None, token: str | None, read_token: str | None, write_token: str | None, timeout: float
    ) -> None:
        source = _source("RUNFOLD_URL", url)
        self._url = _parsed(url or os.environ.get("RUNFOLD_URL") or DEFAULT_URL, source)
        self._shown = str(self._url.copy_with(userinfo=b"")).rstrip("/") + source
        is_simple = token is None and (read_token, write_token) != (None, None)
        named = {} if is_simple else _authorization("RUNFOLD_TOKEN", token)
        self._reading = named or _authorization("RUNFOLD_READ_TOKEN", read_token)
        self._writing = (named or _authorization("RUNFOLD_WRITE_TOKEN", write_token)) | {"Content-Type": _JSON_LINES}
        self._timeout = timeout

    def options(self) -> dict[str, Any]:
        """Give the options for an httpx client. On loopback it uses no proxy, which would fail and see the tokens."""
        # Certificates are slow to load. Plain HTTP needs none, so it gets a context that trusts none.
        verify = self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return {"base_url": self._url, "trust_env": not is_loopback(self._url.host), "verify": verify}

    def request(self, call: Call[Any]) -> dict[str, Any]:
        query = {name: value for name, value in call.query.items() if value is not None}
        headers = self._writing if needs_write_token(call.method, [query.get("name", "")]) else self._reading
        return {
            "method": call.method,
            "url": f"api/v1/{call.path}",
            "params": {name: one.isoformat() if isinstance(one, datetime) else one for name, one in query.items()},
            "headers": headers if call.text is None else headers | {"Content-Type": "text/plain; charset=utf-8"},
            "content": call.events if call.text is None else call.text,
            "timeout": self._timeout + query.get("wait", 0) + query.get("patience", 0),
        }

    def answer(self, call: Call[Reply], response: httpx.Response) -> Reply:
        if reason := response.headers.get("Runfold-Incomplete"):
            log.warning("%s", visible(reason))
        # A batch with no good event gets a 400, with the same body as any other batch.
        if response.is_success or (call.events is not None and response.status_code == 400):
            if not issubclass(call.reply, BaseModel):
                return call.reply()
            try:
                return call.reply.model_validate_json(response.content)
            except ValidationError:
                pass
        raise self.error(response)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"Runfold at {self._shown} did not answer: {cause}") from None
        except httpx.InvalidURL as error:
            raise InvalidInput(f"The arguments do not fit in a request: {error}") from None

    def error(self, response: httpx.Response) -> RunfoldError:
        from runfold.queries.deployment.models import Problem

        status = response.status_code
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            detail = f"{self._shown} did not answer as Runfold does: HTTP {status}"
            return Unavailable(detail) if _ERRORS.get(status) is Unavailable else RunfoldError(detail)
        if problem.detail == "Not Found":  # The route is unknown, which must not pass for an unknown run or dataset.
            return InvalidInput(f"{self._shown} has no such route: leave /api/v1 out of it, or upgrade that server")
        if problem.suggestions:
            return UnknownName(problem.detail, [(one.namespace, one.name) for one in problem.suggestions])
        return _ERRORS.get(status, InvalidInput if status < 500 else RunfoldError)(problem.detail)


def _source(variable: str, given: str | None) -> str:
    """Cite a variable for an error, unless the caller gave a value that overrides it."""
    return "" if given and given != os.environ.get(variable) else f" ({variable})"


def _parsed(url: str, source: str) -> httpx.URL:
    if (parsed := http_address(url)) is None:
        raise InvalidInput(f"The server's address{source} must be a URL such as {DEFAULT_URL}")
    return parsed


def _authorization(variable: str, given: str | None) -> dict[str, str]:
    token = (os.environ.get(variable, "") if given is None else given).strip()
    if not re.fullmatch(r"[!-~]*", token):  # httpx would quote the header in its error.
        raise InvalidInput(f"The token{_source(variable, given)} must be ASCII with no spaces")
    return {"Authorization": f"Bearer {token}"} if token else {}
