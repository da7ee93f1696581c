"""Parsing RUNFOLD_REDIS_URL. No error quotes the URL, since any part of a malformed one may be the password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from runfold.errors import InvalidInput

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster")
_TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_PARAMETERS = (*_TLS_FILES, "ssl_password", "ssl_cert_reqs", "ssl_check_hostname")
_ENCODE = "percent-encode any / ? # @ in the password"


@dataclass(frozen=True)
class Address:
    scheme: str
    nodes: list[tuple[str, int]]
    path: str
    """The socket of a unix:// URL, or the master's name in a Sentinel URL."""
    db: int
    login: dict[str, str] = field(repr=False)
    sentinel_login: dict[str, str] = field(repr=False)
    transport: dict[str, Any] = field(repr=False)
    """TLS and timeouts, as redis-py's keyword arguments."""

    def __str__(self) -> str:
        nodes = ",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.nodes)
        if self.scheme == "unix":
            return f"unix://{self.path}" + (f"?db={self.db}" if self.db else "")
        return "/".join(str(part) for part in (f"{self.scheme}://{nodes}", self.path, self.db) if part)


def parse_address(text: str) -> Address:
    try:
        url = urlsplit(text.strip())
    except ValueError:
        raise _malformed("percent-encode the password, and put only an IPv6 address in brackets") from None
    if url.scheme not in _SCHEMES or "://" not in text:
        raise _malformed("it must start with one of " + ", ".join(f"{scheme}://" for scheme in _SCHEMES))
    if "#" in text or ("@" in url.path and (url.netloc or url.scheme != "unix")):
        raise _malformed(_ENCODE)
    parameters = _parameters(url)
    path, db = _path_and_db(url, parameters.pop("db", ""))
    login = {"username": unquote(url.username or ""), "password": unquote(url.password or "")}
    sentinel_login = {name: parameters.pop(f"sentinel_{name}", "") for name in login}
    return Address(
        scheme=url.scheme,
        nodes=_nodes(url),
        path=path,
        db=db,
        login={name: value for name, value in login.items() if value},
        sentinel_login={name: value for name, value in sentinel_login.items() if value},
        transport={name: _transport_value(name, value) for name, value in parameters.items()}
        | ({"ssl": True} if url.scheme.startswith("rediss") else {}),
    )


def _malformed(reason: str) -> InvalidInput:
    return InvalidInput(f"RUNFOLD_REDIS_URL is not valid: {reason}")


def _parameters(url: SplitResult) -> dict[str, str]:
    known = ["db", "socket_timeout", "socket_connect_timeout"]
    if url.scheme.startswith("rediss"):
        known += _TLS_PARAMETERS
    if url.scheme.endswith("+sentinel"):
        known += ["sentinel_username", "sentinel_password"]
    # This avoids `parse_qs`, which would turn a password's "+" into a space.
    pairs = [pair.partition("=") for pair in url.query.split("&") if pair]
    if any(name not in known for name, _, _ in pairs):
        raise _malformed(f"{url.scheme}:// takes only the parameters {', '.join(known)}; {_ENCODE}")
    return {name: unquote(value) for name, _, value in pairs}


def _nodes(url: SplitResult) -> list[tuple[str, int]]:
    hosts = url.netloc.rpartition("@")[2]
    if url.scheme == "unix":
        if hosts or not url.path:
            raise _malformed("a socket's path is absolute, as in unix:///run/redis.sock")
        return []
    if "," in hosts and "+" not in url.scheme:
        raise _malformed("several hosts need redis+sentinel:// or redis+cluster://")
    nodes = []
    for host in hosts.split(","):
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::([0-9]{1,5}))?", host)
        if not match or int(match[3] or 0) > 65535:
            raise _malformed(f"expected host:port; {_ENCODE}")
        nodes.append((match[1] or match[2], int(match[3] or (26379 if url.scheme.endswith("+sentinel") else 6379))))
    return nodes


def _path_and_db(url: SplitResult, db_parameter: str) -> tuple[str, int]:
    path, db = "", url.path.strip("/")
    if url.scheme == "unix":
        path, db = url.path, ""
    elif url.scheme.endswith("+sentinel"):
        path, _, db = db.partition("/")
        if not path:
            raise _malformed("name the master, as in redis+sentinel://host:26379/mymaster")
    db = db_parameter or db or "0"
    if not re.fullmatch(r"[0-9]{1,9}", db):
        raise _malformed("the database must be a number")
    if int(db) and url.scheme.endswith("+cluster"):
        raise _malformed("a cluster has only database 0")
    return unquote(path), int(db)


def _transport_value(name: str, value: str) -> str | float | bool:
    if name.endswith("_timeout"):
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", value) or not float(value):
            raise _malformed(f"{name} must be a number of seconds above zero")
        return float(value)
    if name == "ssl_check_hostname":
        if value.lower() not in ("true", "false"):
            raise _malformed(f"{name} must be true or false")
        return value.lower() == "true"
    if name == "ssl_cert_reqs" and value not in ("required", "optional", "none"):
        raise _malformed(f"{name} must be required, optional or none")
    if name in _TLS_FILES and not Path(value).exists():
        raise _malformed(f"the file that {name} names does not exist")
    return value
