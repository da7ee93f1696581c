"""Finding out whether Redis takes writes. Redis goes on answering reads in every state that this looks for."""

import threading
from concurrent.futures import Future, wait
from typing import Literal, NamedTuple

from redis import exceptions

from runfold.errors import Unavailable
from runfold.storage.redis.connection import describe
from runfold.storage.redis.store import Store

Cause = Literal["paused", "full", "disk", "replicas", "read_only", "denied", "other"]

_PATIENCE_SECONDS = 2.5
_SECOND_CHANCE_SECONDS = 0.5
_CAUSE_BY_CLASS: dict[type[BaseException], Cause] = {
    exceptions.OutOfMemoryError: "full",
    exceptions.ReadOnlyError: "read_only",
    exceptions.NoPermissionError: "denied",
}
_CAUSE_BY_REPLY: dict[str, Cause] = {"MISCONF": "disk", "NOREPLICAS": "replicas"}


class WriteRefusal(NamedTuple):
    cause: Cause
    message: str


def write_refusal(store: Store) -> WriteRefusal | None:
    """Try a write that changes nothing, and return why Redis did not take it, if it did not.

    This waits for up to three seconds. It raises `Unavailable` if Redis does not answer reads either.
    """
    answer: Future[object] = Future()

    def try_a_write() -> None:
        try:
            answer.set_result(store.command("SET", store.key("absent"), "", "XX"))
        except Exception as error:
            answer.set_exception(error)

    # A paused Redis does not refuse a write. It holds it, for longer than anyone who asks for the status will wait.
    threading.Thread(target=try_a_write, name="Trying a write", daemon=True).start()
    if wait([answer], _PATIENCE_SECONDS).done and answer.exception() is None:
        return None

    # A Redis that is only slow answers the write about when it answers this read.
    store.command("EXISTS", store.key("absent"))
    if not wait([answer], _SECOND_CHANCE_SECONDS).done:
        reason = "holds writes without answering them, as it does after CLIENT PAUSE or during a failover"
        return WriteRefusal("paused", f"Redis at {describe(store.settings)} {reason}")
    try:
        answer.result()
    except Unavailable as error:
        return WriteRefusal(_cause_of(error.__context__), str(error))
    return None


def writes_are_paused(store: Store) -> bool:
    """Return whether a write would hang. A reader then leaves out the writes that it can do without."""
    refusal = write_refusal(store)
    return refusal is not None and refusal.cause == "paused"


def _cause_of(error: BaseException | None) -> Cause:
    by_class = (cause for kind, cause in _CAUSE_BY_CLASS.items() if isinstance(error, kind))
    return next(by_class, _CAUSE_BY_REPLY.get(str(error).partition(" ")[0], "other"))
