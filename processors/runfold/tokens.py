"""Which token a request needs, and the check of a token by the server and by a worker's port."""

from collections.abc import Iterable
from hmac import compare_digest

from pydantic import SecretStr

NOTIFY_PREFIX = "notify:"
"""It starts the name of each subscriber that sends alerts."""


def needs_write_token(method: str, names: Iterable[str]) -> bool:
    """Return whether a request with these `name` parameters needs the write token.

    A subscriber keeps its own position with the read token. But moving or deleting that of `notify` would lose alerts.
    """
    changes_a_position = method in ("PUT", "DELETE")
    return method == "POST" or (changes_a_position and any(name.startswith(NOTIFY_PREFIX) for name in names))


def bears(authorization: str, token: SecretStr) -> bool:
    """Whether an Authorization header offers the token. A secret made from a file often ends in a newline."""
    scheme, _, offered = authorization.partition(" ")
    expected = token.get_secret_value().strip().encode()
    return scheme.lower() == "bearer" and bool(expected) and compare_digest(offered.strip().encode(), expected)
