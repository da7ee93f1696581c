"""Removing secrets from what belongs to no generation: the policies, the feed, the rejects and the alerts' ledgers.

Each step can be repeated, so an upgrade that was stopped can go on.
"""

import logging
import re
from typing import Any

from msgspec import json, msgpack
from msgspec.structs import replace

from runfold.config.policies import parse_policies
from runfold.errors import InvalidInput
from runfold.events.redaction import may_hold_a_secret, redacted_reject
from runfold.events.secrets import name_without_secrets, without_secrets
from runfold.maintenance.migrations.cleaning.facts import clean_name
from runfold.maintenance.migrations.progress import Progress
from runfold.storage.redis import rejects
from runfold.storage.redis.ledgers import REVISION, ledger_keys
from runfold.storage.redis.store import Store
from runfold.storage.redis.upgrades import Turn

log = logging.getLogger(__name__)

_FEED_ENTRIES = 50
_PATTERN_IN_POLICY = re.compile(r"""(\b(?:namespace|name)["']?\s*=\s*(["']))(.*?)(?<!\\)(?=\2)""")


def remove_secrets(turn: Turn, progress: Progress) -> None:
    _clean_policies(turn.staged)
    _clean_feed(turn.staged, progress)
    _clean_rejects(turn.staged, progress)
    _clean_ledgers(turn.staged)


def _clean_policies(store: Store) -> None:
    """Remove secrets from the names in policies, so that the policies still match the cleaned names."""
    if text := store.policy_text():
        cleaned = _PATTERN_IN_POLICY.sub(lambda found: found[1] + name_without_secrets(found[3]), text)
        if cleaned == text:
            return
        try:
            parse_policies(cleaned)
        except InvalidInput:
            log.warning("A secret could not be taken out of the policies: remove it, and apply them again")
        else:
            # The higher version makes these replace the copy that is kept outside Redis.
            store.write(
                ("HSET", store.meta_key, "policies", cleaned), ("HINCRBY", store.meta_key, "policies_version", 1)
            )


def _feed_has_a_secret(store: Store) -> bool:
    start = b"-"
    while entries := store.command("XRANGE", store.key("feed"), start, "+", "COUNT", _FEED_ENTRIES):
        if any(_clean_lines(fields[b"lines"]) != fields[b"lines"] for _, fields in entries):
            return True
        start = b"(" + entries[-1][0]
    return False


def _clean_feed(store: Store, progress: Progress) -> None:
    """Copy the feed without its secrets, since a stream cannot be edited. Ids are kept, so cursors stay valid."""
    former, feed = store.key("former-feed"), store.key("feed")
    if not store.command("EXISTS", former) and _feed_has_a_secret(store):
        store.write(("RENAME", feed, former))
    done, total = 0, store.command("XLEN", former)
    while entries := store.command("XRANGE", former, "-", "+", "COUNT", _FEED_ENTRIES):
        progress.report("cleaning the feed", done, total)
        copies = [
            ("XADD", feed, id_, "n", fields[b"n"], "lines", _clean_lines(fields[b"lines"])) for id_, fields in entries
        ]
        store.write(*copies, ("XTRIM", former, "MINID", entries[-1][0]), ("XDEL", former, entries[-1][0]))
        done += len(entries)
    store.write(("DEL", former))


def _clean_rejects(store: Store, progress: Progress) -> None:
    """Move each payload, redacted, to a key that expires. The tries of one bad event become one reject."""
    order, records, payloads = (store.key(name) for name in ("rejects", "reject-records", "reject-payloads"))
    total = store.command("HLEN", payloads)
    for done, old in enumerate(reversed(rejects.newest(store, rejects.KEPT) if total else [])):
        progress.report("cleaning rejects", done, total)
        payload = store.command("HGET", payloads, old.id)
        if payload is None or len(payload) != old.size:  # The payload has been moved, or was too large to keep.
            continue
        payload = redacted_reject(payload)
        new = replace(old, id=rejects.reject_id(old.reason, payload))
        store.write(
            ("ZADD", order, "GT", int(store.command("ZSCORE", order, old.id)), new.id),
            ("HSET", records, new.id, msgpack.encode(new)),
            ("HINCRBY", store.key("reject-counts"), new.id, 1),
            ("SET", rejects.payload_key(store, new.id), payload, "EX", rejects.PAYLOAD_SECONDS),
            ("ZREM", order, old.id),
            ("HDEL", records, old.id),
            ("HDEL", payloads, old.id),
        )
    store.write(("DEL", payloads))


def _clean_ledgers(store: Store) -> None:
    """Remove secrets from the ledgers, which quote the error of each open incident.

    Raising a ledger's revision makes `notify` rewrite its copy outside Redis too.
    """
    for key in ledger_keys(store):
        ledger = store.command("HGETALL", key)
        ledger.pop(REVISION.encode(), None)
        cleaned = {clean_name(name.decode()).encode(): _clean_json(record) for name, record in ledger.items()}
        if cleaned != ledger:
            written = [("HSET", key, *member) for member in cleaned.items()]
            store.write(("HDEL", key, *ledger), *written, ("HINCRBY", key, REVISION, 1))


def _clean_lines(lines: bytes) -> bytes:
    return b"\n".join(map(_clean_json, lines.split(b"\n"))) if may_hold_a_secret(lines) else lines


def _clean_json(text: bytes) -> bytes:
    value = json.decode(text)
    return text if (cleaned := _clean_value(value)) == value else json.encode(cleaned)


def _clean_value(value: Any, is_name: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _clean_value(inner, key in ("namespace", "name")) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_clean_value, value))
    return without_secrets(value, is_name=is_name) if isinstance(value, str) else value
