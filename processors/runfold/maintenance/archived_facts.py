"""Facts that no archived event gives: what a store knew before it had this archive, and what deleted events left."""

import secrets
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from msgspec import Raw, msgpack

from runfold.engine.tables import FactTable
from runfold.names import SEPARATOR, escape
from runfold.stages.registry import FACT_TABLES
from runfold.storage.records import unpacker
from runfold.storage.redis import attachment
from runfold.storage.redis.committing import Merged
from runfold.storage.redis.generations import scan
from runfold.storage.redis.reads import tier_of
from runfold.storage.redis.store import Store
from runfold.storage.sql.database import Database, Session
from runfold.storage.sql.topics import LOCK as LOCK

TABLES = (
    # `owner` is a digest of the table and the first part of the key, so that one lookup finds all of a run's inventory.
    "CREATE TABLE IF NOT EXISTS carried_facts (id BYTES PRIMARY KEY, owner BYTES NOT NULL, body BYTES NOT NULL)",
    "CREATE INDEX IF NOT EXISTS carried_facts_by_owner ON carried_facts (owner)",
)

_IDENTITY = "identity"
_PAGE = 500
_decode_row = msgpack.Decoder(tuple[str, str, Raw]).decode


def identity(database: Database) -> str | None:
    """Return the archive's identity, or None until it has adopted a store. Positions belong to one identity."""
    with database.reading() as session:
        found = session.get(_IDENTITY)
    return None if found is None else found.decode()


def adopt(store: Store, database: Database) -> str:
    """Copy all of the store's facts to the archive, and return the archive's new identity."""
    if store.sees_cold:
        store.cold.check(tier_of(store))
    with database.writing(LOCK) as session:
        session.set(_IDENTITY, None)  # With no identity, the copy starts again after a crash.
    attachment.attach(store, database)
    for table in FACT_TABLES.values():
        for page in filter(None, scan(store, table)):
            with database.writing(LOCK, *TABLES) as session:
                carry(session, {table: page})
    with database.writing(LOCK) as session:
        session.set(_IDENTITY, new := secrets.token_hex(8).encode())
    return new.decode()


def carry(session: Session, facts: Merged) -> None:
    for table, of_table in facts.items():
        merged, ids = dict(of_table), {key: _digest(table, key) for key in of_table}
        for (body,) in session.run_on_keys("SELECT body FROM carried_facts WHERE id IN (?)", list(ids.values())):
            _, key, fact = _fact_in(body)
            merged[key] = table.merge(fact, merged[key])
        session.run_on_keys("DELETE FROM carried_facts WHERE id IN (?)", list(ids.values()))
        rows = [
            (ids[key], _digest(table, key.partition(SEPARATOR)[0]), msgpack.encode((table.name, key, fact)))
            for key, fact in merged.items()
        ]
        session.insert("carried_facts", rows)


def delete_owned(session: Session, tables: Iterable[FactTable[Any]], run_ids: Iterable[str]) -> None:
    """Delete the facts whose keys start with one of these ids."""
    owners = [_digest(table, escape(run_id)) for run_id in run_ids for table in tables]
    session.run_on_keys("DELETE FROM carried_facts WHERE owner IN (?)", owners)


def pages(database: Database) -> Iterator[Merged]:
    after = b""
    while True:
        with database.reading(*TABLES) as session:
            rows = session.run("SELECT id, body FROM carried_facts WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE)
        if not rows:
            return
        after = rows[-1][0]
        page: dict[FactTable[Any], dict[str, Any]] = {}
        for table, key, fact in (_fact_in(body) for _, body in rows):
            page.setdefault(table, {})[key] = fact
        yield page


def _fact_in(body: bytes) -> tuple[FactTable[Any], str, Any]:
    name, key, content = _decode_row(body)
    return FACT_TABLES[name], key, unpacker(FACT_TABLES[name])(bytes(content))


def _digest(table: FactTable[Any], key: str) -> bytes:
    return blake2b(f"{table.name} {key}".encode(), digest_size=16).digest()
