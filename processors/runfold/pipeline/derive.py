"""Running derivation rounds. Any process may; the store lets one round run at a time."""

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from runfold.errors import RunfoldError, Unavailable
from runfold.pipeline import wall_clock
from runfold.rules.clock import Clock
from runfold.rules.derivation import Round
from runfold.rules.policies import Policies, parse_policies
from runfold.rules.reading import Query, Reader
from runfold.rules.tables import Table
from runfold.store.commits import Commit
from runfold.store.reads import fetch
from runfold.store.store import Store, Superseded

log = logging.getLogger(__name__)

MARKS_A_ROUND = 12_000
_LEASE_MS = 3_000
_RENEW_AFTER_SECONDS = 0.5
_BUSY_PAUSE_SECONDS = 0.005


class Backlog(NamedTuple):
    marks: int
    """Waiting, or in a round now."""
    set_aside: int
    """Marks whose derivation crashed."""


def backlog(store: Store) -> Backlog:
    waiting, claimed, set_aside = store.read(("SCARD", "dirty"), ("SCARD", "claimed"), ("HLEN", "set-aside"))
    return Backlog(waiting + claimed, set_aside)


def derive(store: Store, horizon: int | None = None, most: int = MARKS_A_ROUND) -> int | None:
    """Run one round. Return how many marks it took, or None if another round is under way or took over.

    Pass as `horizon` a time such that every event published before it has been folded. Alarms ring only up to it.
    """
    token = secrets.token_hex(8)
    claim = store.call("claim", token, _LEASE_MS, most, "" if horizon is None else horizon)
    if claim is None:
        return None
    drained, policies, marks = claim
    if marks:
        clock = Clock(wall_clock.now(), horizon if drained else None)
        try:
            _ClaimedRound(store, token, parse_policies(policies.decode()), clock).run([mark.decode() for mark in marks])
        except Superseded:
            return None
        except BaseException:
            with suppress(Unavailable):
                store.call("lease", token, 0)
            raise
    return len(marks)


def settle(store: Store, horizon: int | None = None, patience: float | None = None) -> None:
    """Derive until no mark is left, or for at most about `patience` seconds."""
    give_up_at = None if patience is None else time.monotonic() + patience
    while (taken := derive(store, horizon)) != 0 and (give_up_at is None or time.monotonic() < give_up_at):
        if taken is None:
            time.sleep(_BUSY_PAUSE_SECONDS)


class _ClaimedRound:
    def __init__(self, store: Store, token: str, policies: Policies, clock: Clock) -> None:
        self._store, self._token, self._policies, self._clock = store, token, policies, clock
        self._renewed_at = time.monotonic()

    def run(self, marks: list[str], ends_round: bool = True) -> None:
        """Halve marks that crash a rule until the one is found, and set it aside."""
        try:
            commit = self._derive(marks)
        except (RunfoldError, MemoryError):
            raise
        except Exception as error:
            if len(marks) > 1:
                self.run(marks[: len(marks) // 2], ends_round=False)
                self.run(marks[len(marks) // 2 :], ends_round)
                return
            log.exception("Deriving %r crashed a rule, so its view is out of date", marks[0])
            self._store.call("set_aside", marks[0], type(error).__name__)
            commit = Commit()
        commit.send(self._store, round_token=self._token, ends_round=ends_round)

    def _derive(self, marks: list[str]) -> Commit:
        read = Reader(self._fetch)
        derivation = Round(read, self._policies, self._clock)
        read.run(derivation.derive(marks))
        commit = Commit()
        for table, replaced in read.replaced.items():
            current = read.known(table)
            while replaced:  # Emptied on the way, to make room for the commit.
                key, old = replaced.popitem()
                if (new := current.pop(key)) != old:
                    commit.write(table, key, old, new)
        for change in derivation.changes:
            commit.announce(change)
        commit.marks.update(derivation.follow_ups)
        return commit

    def _fetch(
        self, wanted: Mapping[Table[Any], Sequence[str]], queries: Sequence[Query]
    ) -> tuple[list[list[Any]], list[Any]]:
        if time.monotonic() - self._renewed_at > _RENEW_AFTER_SECONDS:
            if not self._store.call("lease", self._token, _LEASE_MS):
                raise Superseded
            self._renewed_at = time.monotonic()
        return fetch(self._store, wanted, queries)
