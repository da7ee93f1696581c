"""Waiting for a check to pass. It asks again when the feed shows a change that bears on the answer."""

import asyncio
import logging
import time
from collections.abc import Callable, Generator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack

from runfold.errors import CursorGone, InvalidInput, NotFound, RunfoldError, Unavailable
from runfold.features.checks.models import Allowance, Check, RunCheck
from runfold.features.feed.models import Change, ChangePage
from runfold.features.parameters import stored_id
from runfold.times import parse_duration

log = logging.getLogger(__name__)

QUIET_SECONDS = 30.0
"""A stream's heartbeat and a dataset event may announce nothing, so it also asks again after this long."""
_PAGE = 1_000
_FIRST_PAUSE_SECONDS = 0.25

Verdict = TypeVar("Verdict", Check, RunCheck)
Timeout: TypeAlias = timedelta | str | None
Steps: TypeAlias = Generator[Callable[[], Any] | float, Any, Verdict]
"""Each step is a pause in seconds, or a call whose reply is sent back and whose `RunfoldError` is thrown back."""


class CheckOptions(TypedDict, total=False):
    partition: str | None
    upstream: bool
    allow: Allowance | Sequence[Allowance]
    patience: float


def for_dataset(
    source: Any, namespace: str, name: str, timeout: Timeout, **options: Unpack[CheckOptions]
) -> Steps[Check]:
    def bears_on(last: Check | None) -> Callable[[Change], bool]:
        awaited = {(namespace, name), *((one.namespace, one.name) for one in (last.awaits if last is not None else ()))}
        # A job that takes to writing it gets a new version.
        return lambda change: change.type == "job.version" or (change.subject.namespace, change.subject.name) in awaited

    return _until(source, partial(source.check, namespace, name, **options), bool, bears_on, timeout)


def for_run(source: Any, id: str, timeout: Timeout, patience: float) -> Steps[RunCheck]:
    run_id, ask = stored_id(id), partial(source.check_run, id, patience=patience)
    return _until(
        source, ask, lambda last: last.ended, lambda _: lambda change: change.subject.run_id == run_id, timeout
    )


def _until(
    source: Any,
    ask: Callable[[], Any],
    is_final: Callable[[Verdict], bool],
    bears_on: Callable[[Verdict | None], Callable[[Change], bool]],
    timeout: Timeout,
) -> Steps[Verdict]:
    """An unknown name and an outage are waited out too. What it returns or raises is from the last try."""
    try:
        end = time.monotonic() + (float("inf") if timeout is None else parse_duration(timeout).total_seconds())
    except ValueError as error:
        raise InvalidInput(f"The time to wait: {error}") from None
    pause = _FIRST_PAUSE_SECONDS
    while True:
        is_last_try = time.monotonic() >= end
        try:
            cursor = (yield source.head).cursor  # First, so that no change falls between the answer and the wait.
            try:
                last: Verdict | None = yield ask
            except NotFound:
                if is_last_try:
                    raise
                last = None
            if last is not None and (is_last_try or is_final(last)):
                return last
            pause = _FIRST_PAUSE_SECONDS
            yield from _next_change(source, cursor, bears_on(last), min(end, time.monotonic() + QUIET_SECONDS))
        except CursorGone:
            continue
        except Unavailable as error:
            if time.monotonic() >= end:
                raise
            if pause == _FIRST_PAUSE_SECONDS:
                log.warning("Trying again: %s", error)
            yield max(0.0, min(pause, end - time.monotonic()))
            pause = min(pause * 2, QUIET_SECONDS)


def _next_change(
    source: Any, cursor: str, matters: Callable[[Change], bool], end: float
) -> Generator[Callable[[], Any], ChangePage, None]:
    while (left := end - time.monotonic()) > 0:
        page = yield partial(source.changes, after=cursor, limit=_PAGE, wait=left)
        if any(map(matters, page.items)):
            return
        cursor = page.next


def carry_out(steps: Steps[Verdict]) -> Verdict:
    resume: Callable[[], Any] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as finished:
            verdict: Verdict = finished.value
            return verdict
        try:
            resume = partial(steps.send, (step if callable(step) else partial(time.sleep, step))())
        except RunfoldError as error:
            resume = partial(steps.throw, error)


async def carry_out_async(steps: Steps[Verdict]) -> Verdict:
    resume: Callable[[], Any] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as finished:
            verdict: Verdict = finished.value
            return verdict
        try:
            resume = partial(steps.send, await (step() if callable(step) else asyncio.sleep(step)))
        except RunfoldError as error:
            resume = partial(steps.throw, error)
