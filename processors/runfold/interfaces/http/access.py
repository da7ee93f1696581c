"""Who may ask what. The guard stands before the router, so a new route is closed without anyone remembering to."""

import re

from pydantic import SecretStr
from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runfold.errors import InvalidInput
from runfold.interfaces.http.problems import problem
from runfold.loopback import is_loopback, names_loopback
from runfold.settings import Settings
from runfold.tokens import bears, needs_write_token

READ, WRITE = "RUNFOLD_READ_TOKEN", "RUNFOLD_WRITE_TOKEN"
Tokens = dict[str, SecretStr]
"""By setting. Only those that are set."""

_WITHOUT_DATA = re.compile(r"/|/healthz|/readyz|/assets/.*")
_PROTECTIVE_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def token_for(method: str, path: str, query: bytes) -> str | None:
    """Return the setting whose token a request needs, if it needs one."""
    if _WITHOUT_DATA.fullmatch(path):
        return None
    return WRITE if needs_write_token(method, QueryParams(query).getlist("name") if query else ()) else READ


def tokens_for_serving(settings: Settings, host: str) -> Tokens:
    """Raises `InvalidInput` if these tokens would not protect a server at this address."""
    given = {READ: settings.read_token, WRITE: settings.write_token}
    tokens = {name: _checked(name, token) for name, token in given.items() if token is not None}
    if len(tokens) < 2 and not is_loopback(host):
        raise InvalidInput(
            f"Other machines could reach this server: set both {READ} and {WRITE}, or use --host 127.0.0.1"
        )
    if len(set(tokens.values())) < len(tokens):
        raise InvalidInput(f"{READ} and {WRITE} are the same, which would let readers publish: change one")
    return tokens


def _checked(name: str, token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise InvalidInput(f"{name} must be ASCII with no spaces, such as the output of `openssl rand -hex 24`")
    return SecretStr(text)


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._tokens = tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        caching = b"no-cache" if _WITHOUT_DATA.fullmatch(scope["path"]) else b"no-store"

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [pair for pair in message["headers"] if pair[0] != b"cache-control"]
                message["headers"] = [*headers, (b"cache-control", caching), *_PROTECTIVE_HEADERS]
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_protected)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._tokens and not names_loopback(headers.get("host", "")):
            return problem(403, f"Without {READ} and {WRITE}, the Host must be localhost or a loopback address")
        if (needed := token_for(scope["method"], scope["path"], scope["query_string"])) is None:
            return None
        if _is_from_another_origin(headers):
            return problem(403, "A web page from another origin may not use this API")
        if not self._tokens:
            return None
        if needed not in self._tokens:
            detail = f"This needs {needed}, which the server was started without"
        elif bears(headers.get("authorization", ""), self._tokens[needed]):
            return None
        else:
            detail = f"This needs the server's {needed}, as `Authorization: Bearer TOKEN`"
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _is_from_another_origin(headers: Headers) -> bool:
    # The browser's own verdict comes first, since a proxy may have rewritten Host.
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "?").lower()
