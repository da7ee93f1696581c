"""The token check of the server and of a worker's port."""

from hmac import compare_digest

from pydantic import SecretStr


def bears(authorization: str, token: SecretStr) -> bool:
    """Whether an Authorization header offers the token. A secret made from a file often ends in a newline."""
    scheme, _, offered = authorization.partition(" ")
    expected = token.get_secret_value().strip().encode()
    return scheme.lower() == "bearer" and bool(expected) and compare_digest(offered.strip().encode(), expected)
