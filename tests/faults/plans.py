"""Which faults strike in which epoch, and under what traffic."""

import random
from typing import NamedTuple

from tests.faults.faults import FAULTS, NEED_THE_WHOLE_TOPIC, NEEDS_A_BACKLOG, SHORTEN_THE_TOPIC

BACKLOG_EVENTS = 16_000
LEAST_FAULTS, LEAST_EVENTS = 200, 1_000_000
EPOCHS, _EPOCH_EVENTS = 16, 63_000


class Strike(NamedTuple):
    fault: str
    in_backlog: bool = False


class Epoch(NamedTuple):
    seed: str
    events: int
    strikes: list[Strike]
    bug: str | None = None


def full(seed):
    rng = random.Random(seed)
    deck = [name for name, (_, share) in FAULTS.items() for _ in range(share)]
    # Dealt in the table's order, so that each kind is spread over the epochs.
    hands = [deck[number::EPOCHS] for number in range(EPOCHS)]
    rng.shuffle(hands)
    return [Epoch(f"{seed}.{number}", _EPOCH_EVENTS, _arrange(hand, rng)) for number, hand in enumerate(hands, 1)]


def _arrange(hand, rng):
    """No store can heal from records that are gone, so what shortens the topic follows all that needs it whole."""
    rng.shuffle(hand)
    last = max((at for at, name in enumerate(hand) if name in NEED_THE_WHOLE_TOPIC), default=-1)
    hand[: last + 1] = sorted(hand[: last + 1], key=SHORTEN_THE_TOPIC.__contains__)
    candidates = [at for at, name in enumerate(hand) if name not in SHORTEN_THE_TOPIC]
    rng.shuffle(candidates)
    backlogs = sorted(candidates, key=lambda at: hand[at] != NEEDS_A_BACKLOG)[:2]
    return [Strike(name, at in backlogs) for at, name in enumerate(hand)]


def quick(seed):
    names = [
        "rebuild under load",
        "Redis wiped",
        "reply lost after a commit",
        "worker killed between commit and offset",
        "Redis's scripts flushed",
        "Redis restored while idle",
        "worker frozen before a commit",
        "Redis full",
        "names parted and joined",
        "partitions added",
        "relay's holder killed",
        "Redis restored while busy",
        "worker joined",
        NEEDS_A_BACKLOG,
        "reply lost after an offset",
        "Redis restarted",
        "worker killed in a derivation round",
        "Kafka restarted",
        "unread records expired",
        "worker left",
        "topic made again",
    ]
    return [Epoch(f"{seed}.1", 36_000, [Strike(name, name == NEEDS_A_BACKLOG) for name in names])]


def planted(seed, bug):
    names = ["reply lost after an offset"] + ["worker killed before a commit"] * 2 * (bug == "offsets-first")
    return [Epoch(f"{seed}.1", 4_000, [Strike(name) for name in names], bug)]
