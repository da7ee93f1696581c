"""Taking secrets out of format 1's names, feed, policies and rejects."""

import logging
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import DecodeError, json, msgpack
from msgspec.structs import replace

from runfold.config.policies import parse_policies
from runfold.errors import InvalidInput
from runfold.events.secrets import without_secrets
from runfold.maintenance.migrations.progress import Progress
from runfold.names import join, split
from runfold.storage.redis.rejects import RejectRecord
from runfold.storage.redis.store import Store
from runfold.storage.redis.upgrades import Turn

log = logging.getLogger(__name__)

_FEED_ENTRIES = 50
_PAYLOADS = 100
_PATTERN_IN_POLICY = re.compile(r"""(\b(?:namespace|name)["']?\s*=\s*(["']))(.*?)(?<!\\)(?=\2)""")


@lru_cache(maxsize=16_384)
def clean_name(ref: str) -> str:
    return join(*map(without_secrets, split(ref)))


def remove_secrets(turn: Turn, progress: Progress) -> None:
    _clean_policies(turn.staged)
    _move_feed(turn.staged, progress)
    _clean_rejects(turn, progress)


def _clean_policies(store: Store) -> None:
    """A policy that spelled out a name with its secret must go on matching that name."""
    if text := store.policy_text():
        cleaned = _PATTERN_IN_POLICY.sub(lambda found: found[1] + without_secrets(found[3]), text)
        try:
            parse_policies(cleaned)
        except InvalidInput:
            log.warning("A secret could not be taken out of the policies: remove it, and apply them again")
        else:
            store.write(("HSET", store.meta_key, "policies", cleaned))


def _move_feed(store: Store, progress: Progress) -> None:
    """A stream cannot be edited. Its entries keep their ids, and so every cursor stands."""
    former, feed = store.key("former-feed"), store.key("feed")
    done, total = 0, store.command("XLEN", former)
    while entries := store.command("XRANGE", former, "-", "+", "COUNT", _FEED_ENTRIES):
        progress.report("cleaning the feed", done, total)
        copies = [
            ("XADD", feed, id_, "n", fields[b"n"], "lines", b"\n".join(map(_clean_json, fields[b"lines"].split(b"\n"))))
            for id_, fields in entries
        ]
        store.write(*copies, ("XTRIM", former, "MINID", entries[-1][0]), ("XDEL", former, entries[-1][0]))
        done += len(entries)
    store.write(("DEL", former))


def _clean_rejects(turn: Turn, progress: Progress) -> None:
    store = turn.staged
    records, payloads = store.key("reject-records"), store.key("reject-payloads")
    done, total = 0, store.command("HLEN", payloads)
    for page in turn.scan("HSCAN", payloads, _PAYLOADS):
        progress.report("cleaning rejects", done, total)
        for id_, payload in page.items():
            if (cleaned := _clean_payload(payload)) != payload and (stored := store.command("HGET", records, id_)):
                record = replace(msgpack.decode(stored, type=RejectRecord), size=len(cleaned))
                store.write(("HSET", payloads, id_, cleaned), ("HSET", records, id_, msgpack.encode(record)))
        done += len(page)


def _clean_payload(payload: bytes) -> bytes:
    """JSON stays JSON, so that it can still be retried."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        return _clean_json(payload)
    return without_secrets(payload.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _clean_json(text: bytes) -> bytes:
    value = json.decode(text)
    return text if (cleaned := _clean_value(value)) == value else json.encode(cleaned)


def _clean_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _clean_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_clean_value, value))
    return without_secrets(value) if isinstance(value, str) else value
