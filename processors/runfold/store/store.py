"""A handle on the store: its keys, its scripts and its format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, Self

from msgspec import msgpack
from redis.exceptions import NoScriptError, ResponseError

from runfold.errors import InvalidInput, Unavailable
from runfold.rules import marks
from runfold.rules.policies import Policies, parse_policies
from runfold.settings import Settings
from runfold.store.connection import Client, check_server, connect, translated_errors

FORMAT = 1


class Superseded(Unavailable):
    """Another derivation round took over, or Redis forgot this one."""


@cache
def _script(name: str) -> tuple[str, str]:
    folder = files(__package__) / "lua"
    shebang, body = (folder / f"{name}.lua").read_text().split("\n", 1)
    source = "\n".join([shebang, (folder / "prelude.lua").read_text(), body])
    return sha1(source.encode(), usedforsecurity=False).hexdigest(), source


def _other_format(found: str) -> InvalidInput:
    return InvalidInput(
        f"The store is in format {found}, and this Runfold reads format {FORMAT}: "
        "upgrade Runfold, or point RUNFOLD_REDIS_URL or RUNFOLD_DATA_DIR at another store"
    )


class Store:
    """Safe to share between threads.

    Views live in a generation of keys, so that a rebuild can fill another beside the live one. A store with no
    `generation` follows whichever is live; one with a generation announces nothing.
    """

    def __init__(self, client: Client, settings: Settings, generation: str = "") -> None:
        self.client = client
        self.settings = settings
        self.generation = generation
        self.meta_key = self.key("meta")

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator[Self]:
        with connect(settings) as client:
            store = cls(client, settings)
            with translated_errors(settings):
                check_server(client, store.meta_key)
            if (found := store.meta("format")) not in (None, str(FORMAT)):
                raise _other_format(str(found))
            yield store

    def key(self, name: str) -> str:
        """A key that belongs to no generation."""
        return f"{{{self.settings.redis_prefix}}}:{name}"

    def command(self, *words: Any) -> Any:
        with translated_errors(self.settings):
            return self.client.execute_command(*words)  # type: ignore[no-untyped-call]

    def call(self, script: str, *arguments: Any) -> Any:
        """Run `lua/<script>.lua`; `arguments` start at its ARGV[2]."""
        digest, source = _script(script)
        try:
            try:
                return self.command("EVALSHA", digest, 1, self.meta_key, self.generation, *arguments)
            except NoScriptError:
                return self.command("EVAL", source, 1, self.meta_key, self.generation, *arguments)
        except ResponseError as error:
            code, _, detail = str(error).partition(" ")
            if code == "RUNFOLD_FORMAT":
                raise _other_format(detail) from None
            if code == "RUNFOLD_SUPERSEDED":
                raise Superseded("Another worker took over this derivation") from None
            raise

    def read(self, *commands: Sequence[Any]) -> list[Any]:
        """Run reads in this generation. Each is a command, a key without its prefix, and text or numbers."""
        replies: list[Any] = self.call("read", msgpack.encode(commands))
        return replies

    def meta(self, field: str) -> str | None:
        value: bytes | None = self.command("HGET", self.meta_key, field)
        return None if value is None else value.decode()

    def policy_text(self) -> str:
        return self.meta("policies") or ""

    def policies(self) -> Policies:
        return parse_policies(self.policy_text())

    def save_policies(self, text: str) -> Policies:
        policies = parse_policies(text)
        self.call("policies", text, marks.POLICIES)
        return policies
