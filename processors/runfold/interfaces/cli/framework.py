"""What all commands share: the flags for settings, the layout of help, and how a failure or a signal ends them."""

import io
import os
import re
import shlex
import signal
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from itertools import pairwise
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from runfold.errors import CursorGone, InvalidInput, NotFound, RunfoldError, Unavailable, UnknownName
from runfold.interfaces.cli import flags
from runfold.interfaces.cli.output import say


class ExitCode(IntEnum):
    PROBLEMS = 1
    WRONG_INPUT = 2
    NOT_FOUND = 3
    UNAVAILABLE = 4
    CURSOR_GONE = 5
    CLOSED_PIPE = 141


_CODES = {
    InvalidInput: ExitCode.WRONG_INPUT,
    NotFound: ExitCode.NOT_FOUND,
    Unavailable: ExitCode.UNAVAILABLE,
    CursorGone: ExitCode.CURSOR_GONE,
}


def _message(error: RunfoldError) -> str:
    """Word an error, quoting any suggested names as they would be typed in a shell."""
    if isinstance(error, UnknownName) and error.near:
        return f"{error.detail}. Did you mean: {', or '.join(map(shlex.join, error.near[:3]))}"
    return str(error)


def _write_options(command: Any, ctx: Any, formatter: Any) -> None:
    sections = defaultdict(list)
    for parameter in command.get_params(ctx):
        if record := parameter.get_help_record(ctx):
            sections[parameter.rich_help_panel or f"{parameter.param_type_name.title()}s"].append(record)
    for title in sorted(sections):
        with formatter.section(title):
            formatter.write_dl(sections[title], col_max=36)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags.attach(self)
        # Typer has no option whose value may be left out.
        bare = getattr(self.callback, "if_bare", {})
        args = [
            f"{word}={bare[word]}" if word in bare and following.startswith("--") else word
            for word, following in pairwise([*args, "--"])
        ]
        if not ctx.resilient_parsing:
            self._refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def _refuse_repeats(self, ctx: Any, args: list[str]) -> None:
        """Refuse a second value for an option that takes one, since typer would silently drop the first."""
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(in_order).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InvalidInput(f"{option.opts[0]}: it takes one value, and was given {count}")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_options(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        for value in ctx.params.values():
            # Python reads such bytes as lone surrogates. A file's name may have them, and is a `Path` by now.
            if isinstance(value, str) and re.search(r"[\ud800-\udfff]", value):
                raise InvalidInput(f"The argument {value!r} is not UTF-8 text: check the terminal's encoding")
        return super().invoke(ctx)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Making the flags imports pydantic, which `runfold --help` can do without.
        if ctx.parent or ctx.resilient_parsing or (args and args[0] not in ("-h", "--help", "--version")):
            flags.attach(self)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for name, command in self.commands.items():
            title = getattr(command, "rich_help_panel", None) or "Commands"
            sections[title].append((name.ljust(9), command.get_short_help_str(100)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
        _write_options(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except RunfoldError as error:
            say(f"error: {flags.naming_flags(ctx, _message(error))}", "red")
            codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
            raise typer.Exit(int(next(codes, ExitCode.PROBLEMS))) from None
        except OSError as error:
            # Python flushes again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(int(ExitCode.CLOSED_PIPE)) from None
            say(f"error: {error}", "red")
            raise typer.Exit(int(ExitCode.PROBLEMS)) from None


@contextmanager
def stop_on_signal(*others: signal.Signals) -> Iterator[threading.Event]:
    """Yield an event that is set by SIGINT, SIGTERM or any of `others`. A later Ctrl-C raises `KeyboardInterrupt`."""
    stop = threading.Event()

    def handle(number: int, _frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        # The interrupted thread may hold the event's lock, in `wait`.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *others)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
