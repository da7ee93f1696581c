"""Which faults strike in which epoch, and under what traffic."""

import random
from typing import NamedTuple

from tests.faults.archive_faults import ARCHIVE_FAULTS, RETENTION_FAULTS
from tests.faults.cold_faults import COLD_FAULTS
from tests.faults.faults import FAULTS, NEED_THE_WHOLE_TOPIC, NEEDS_A_BACKLOG, SHORTEN_THE_TOPIC
from tests.faults.health_faults import HEALTH_FAULTS
from tests.faults.upgrade_faults import UPGRADE_FAULTS

_DEALT = FAULTS | HEALTH_FAULTS | ARCHIVE_FAULTS | COLD_FAULTS
ALL_FAULTS = {name: fault for name, (fault, _) in _DEALT.items()} | RETENTION_FAULTS | UPGRADE_FAULTS
LEAST_FAULTS = 200
EVENTS, LONG_EVENTS = 120_000, 1_000_000
_OLD_SHARE = 0.1


class Setup(NamedTuple):
    archive: bool = False
    retention: bool = False
    upgrade: bool = False
    """Whether it begins on a store of format 1. Like retention, this needs the archive to outlast a wipe."""

    def __str__(self):
        return " + ".join(name for name, is_on in self._asdict().items() if is_on) or "no archive"


class Strike(NamedTuple):
    fault: str
    in_backlog: bool = False


class Epoch(NamedTuple):
    seed: str
    events: int
    strikes: list[Strike]
    setup: Setup
    bug: str | None = None

    @property
    def backlog_events(self):
        return self.events // 4

    @property
    def order(self):
        """What to `generate`."""
        return self.seed, self.events, int(self.events * _OLD_SHARE) * self.setup.retention


_PLAIN, _ARCHIVE = Setup(), Setup(archive=True)
_RETENTION, _UPGRADE = _ARCHIVE._replace(retention=True), _ARCHIVE._replace(upgrade=True)
_SETUPS = [_PLAIN, _ARCHIVE, _RETENTION, _PLAIN, _ARCHIVE, _UPGRADE] * 2
EPOCHS = len(_SETUPS)


def full(seed, events):
    each = events // EPOCHS + 200  # Some expire unread.
    rng = random.Random(seed)
    hands = _deal(FAULTS | HEALTH_FAULTS, EPOCHS, rng)
    archived = [hand for hand, setup in zip(hands, _SETUPS, strict=True) if setup.archive]
    for hand, more in zip(archived, _deal(ARCHIVE_FAULTS | COLD_FAULTS, len(archived), rng), strict=True):
        hand += more
    return [
        Epoch(f"{seed}.{number}", each, _arrange(hand, setup, rng), setup)
        for number, (hand, setup) in enumerate(zip(hands, _SETUPS, strict=True), 1)
    ]


def _deal(faults, players, rng):
    """In the table's order, so that each kind is spread over the epochs."""
    deck = [name for name, (_, share) in faults.items() for _ in range(share)]
    return rng.sample([deck[number::players] for number in range(players)], players)


def _arrange(hand, setup, rng):
    rng.shuffle(hand)
    if not setup.archive:
        # Nothing heals from records that are gone, so what shortens the topic follows all that needs it whole.
        last = max((at for at, name in enumerate(hand) if name in NEED_THE_WHOLE_TOPIC), default=-1)
        hand[: last + 1] = sorted(hand[: last + 1], key=SHORTEN_THE_TOPIC.__contains__)
    candidates = [at for at, name in enumerate(hand) if name not in SHORTEN_THE_TOPIC]
    rng.shuffle(candidates)
    backlogs = sorted(candidates, key=lambda at: hand[at] != NEEDS_A_BACKLOG)[:2]
    opening = [*UPGRADE_FAULTS] * setup.upgrade + [*RETENTION_FAULTS] * setup.retention
    return [*map(Strike, opening), *(Strike(name, at in backlogs) for at, name in enumerate(hand))]


def quick(seed):
    plain = [
        "rebuild under load",
        "reply lost after a commit",
        "worker killed between commit and offset",
        "worker frozen before a commit",
        "Redis full",
        "Redis lacks replicas",
        "names parted and joined",
        "relay's holder killed",
        "Redis restored while busy",
        "Redis restarted",
        "topic made again",
    ]
    archived = [
        "upgrader killed while it moves facts",
        "worker killed before expired runs' events are deleted",
        "database full",
        "worker killed before runs leave Redis",
        "database killed",
        "database frozen",
        "topic expired and Redis wiped",
    ]
    return [
        Epoch(f"{seed}.1", 4_000, [*map(Strike, archived)], Setup(archive=True, retention=True, upgrade=True)),
        Epoch(f"{seed}.2", 6_000, [*map(Strike, plain)], _PLAIN),
    ]


def planted(seed, bug):
    if bug == "leave-redis-first":
        return [Epoch(f"{seed}.1", 1_500, [Strike("worker killed as runs have left Redis")], _ARCHIVE, bug)]
    names = ["reply lost after an offset"] + ["worker killed before a commit"] * 2 * (bug == "offsets-first")
    return [Epoch(f"{seed}.1", 4_000, [Strike(name) for name in names], _PLAIN, bug)]
