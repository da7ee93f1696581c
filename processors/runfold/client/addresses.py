"""Checking an HTTP address, and making an httpx client, so that a mistake gives a message and not a traceback."""

from typing import Any, TypeVar

import httpx

from runfold.errors import InvalidInput

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


def http_address(text: str) -> httpx.URL | None:
    """Parse an http:// or https:// address. Return None if no request could be sent to it."""
    try:
        url = httpx.URL(text)
        url.host.encode("idna")  # httpx accepts a host such as `a..b`, and then the socket raises this error.
    except (httpx.InvalidURL, UnicodeError):
        return None
    return url if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 1 << 16 else None


def http_client(kind: type[Http], **options: Any) -> Http:
    """Make an httpx client. Raise `InvalidInput` if the environment's proxy or certificates cannot be used."""
    try:
        return kind(**options)
    except OSError as error:
        raise InvalidInput(f"The certificates at SSL_CERT_FILE cannot be read: {error.strerror}") from None
    except (ImportError, ValueError, httpx.InvalidURL):  # The error may quote the proxy's password.
        raise InvalidInput(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY has an address that cannot be used. "
            "A SOCKS proxy needs `pip install 'httpx[socks]'`"
        ) from None
