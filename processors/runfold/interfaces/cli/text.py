"""Keeping users' text as text in a terminal."""

import os
import re
import sys

import typer

# Control characters, line separators, lone surrogates, and the marks that reverse the direction of text.
_UNSAFE = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(rf"[\x00-\x1f{_UNSAFE}]")
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")


def visible(text: str) -> str:
    """On one line, with whatever a terminal would act on spelled as an escape."""
    return _UNSAFE_IN_TEXT.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_json(text: str) -> str:
    """The same JSON value. An encoder has already escaped the other control characters."""
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(message: str, colour: str | None = None) -> None:
    """A line for the person, on standard error, so that it stays out of a pipe."""
    sys.stdout.flush()
    line = visible(message)
    typer.echo(typer.style(line, fg=colour) if colour and not os.getenv("NO_COLOR") else line, file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
